"""Decides where each value lives. Space is reused as soon as a value has had its last reader."""

from __future__ import annotations

from collections.abc import Mapping

from rushlight._backends.native.launch import Location, aligned
from rushlight._compiler import ir
from rushlight._compiler.ir import Node
from rushlight._compiler.passes.fusion import Step


class _Heap:
    """Hands out the block that was freed last, which is the likeliest to be in the cache."""

    def __init__(self, start: int) -> None:
        self.end = start
        self._free: list[tuple[int, int]] = []  # offset and size

    def take(self, size: int) -> int:
        fitting = [(held, -at) for at, (_, held) in enumerate(self._free) if held >= size]
        if not fitting:
            self.end += size
            return self.end - size
        offset, held = self._free.pop(-min(fitting)[1])
        if held > size:
            self._free.append((offset + size, held - size))
        return offset

    def give_back(self, offset: int, size: int) -> None:
        self._free.append((offset, size))


def last_reads(steps: list[Step]) -> dict[Node, int]:
    return {ref.node: index for index, step in enumerate(steps) for ref in step.reads}


def owners(steps: list[Step], kept: set[Node]) -> dict[Node, Node]:
    """For each written node, the first of the chain of nodes that overwrite one another."""
    last, owner = last_reads(steps), {}
    for index, step in enumerate(steps):
        for node in step.writes:
            owner[node] = node
            base = ir.base_of(node) if node in step.nodes else None
            if base and base.is_whole and base.node in owner and base.node not in kept:
                is_only_read = sum(ref.node is base.node for ref in step.reads) == 1
                if is_only_read and last[base.node] == index:
                    owner[node] = owner[base.node]
    return owner


def can_overwrite(argument: Node, first: Node, step: Step) -> bool:
    """Whether the step that makes `first` may write it over an argument that it also reads."""
    reads = [ref for ref in step.reads if ref.node is argument]
    if isinstance(step.op, ir.Map):
        return all(
            ref.dtype is first.dtype and ref.is_contiguous and not ref.offset for ref in reads
        )
    base = ir.base_of(first) if first in step.nodes else None
    return not reads or (reads == [base] and reads[0].is_contiguous and not reads[0].offset)


def allocate(
    steps: list[Step],
    owner: Mapping[Node, Node],
    locations: dict[Node, Location],
    slot: int,
    start: int = 0,
) -> int:
    """Give a location in `slot` to every written node that has none. Returns the bytes needed."""
    dies: dict[Node, int] = {}
    for index, step in enumerate(steps):
        for node in (*step.writes, *(ref.node for ref in step.reads if ref.node in owner)):
            dies[owner[node]] = index
    heap = _Heap(start)
    freed: dict[int, list[Node]] = {}
    for index, step in enumerate(steps):
        for node in step.writes:
            if owner[node] not in locations:
                locations[node] = Location(slot, heap.take(aligned(node.nbytes)))
                freed.setdefault(dies[node], []).append(node)
            locations[node] = locations[owner[node]]
        for node in freed.pop(index, ()):
            if node.nbytes:
                heap.give_back(locations[node].offset, aligned(node.nbytes))
    return heap.end
