"""Allocates each value a place in the arena, which is reused after the value's last reader.

a = f(x); b = g(a); c = h(b); y = k(c)   ->   a at 0, b at 4096, c at 0
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from rushlight._backends.native.launch import ALIGNMENT, Location, aligned
from rushlight._compiler import ir, tuning
from rushlight._compiler.ir import Node
from rushlight._compiler.passes.fusion import Step
from rushlight._core.symbolic import computed, content, hint, is_symbolic

_ROWS = 16  # a symbolic size is rounded up to so many, which keeps every block aligned


class _Heap:
    """Hands out the smallest block that fits, and of those the last freed, which may still be in
    the cache. Freed neighbours merge.
    """

    def __init__(self) -> None:
        self.end = 0
        self._sizes: dict[int, int] = {}  # of the free blocks, by their offsets
        self._offsets: dict[int, int] = {}  # by their ends

    def take(self, size: int) -> int:
        fitting = [offset for offset, held in reversed(self._sizes.items()) if held >= size]
        offset = min(
            fitting, key=self._sizes.__getitem__, default=self._offsets.get(self.end, self.end)
        )
        if (held := self._remove(offset)) > size:
            self.give_back(offset + size, held - size)
        self.end = max(self.end, offset + size)
        return offset

    def give_back(self, offset: int, size: int) -> None:
        end = offset + size + self._remove(offset + size)
        if offset in self._offsets:
            self._remove(offset := self._offsets[offset])
        self._sizes[offset], self._offsets[end] = end - offset, offset

    def _remove(self, offset: int) -> int:
        if size := self._sizes.pop(offset, 0):
            del self._offsets[offset + size]
        return size


def _in_units(nbytes: int) -> tuple[int, int]:
    """A unit and a constant number of them, which together hold at least so many bytes."""
    if not is_symbolic(nbytes):
        return 1, aligned(nbytes)
    count, least = content(nbytes), ALIGNMENT // _ROWS
    return (nbytes // count + _ROWS - 1) // _ROWS * _ROWS, count + -count % least


def _shared_units(sizes: Iterable[tuple[int, int]]) -> dict[int, int]:
    """For each unit, that of its heap. Where there are many, as when a tensor grows at every step
    of a loop, those of about one size count in the largest, or no space would ever be reused.
    """
    units = dict.fromkeys(unit for unit, _ in sizes if is_symbolic(unit))
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for unit in units if len(units) > tuning.MAX_HEAPS else ():
        groups[hint(unit).bit_length()].append(unit)
    largest = {key: computed(max, 0, *group, lowest=0) for key, group in groups.items()}
    return {unit: largest[key] for key, group in groups.items() for unit in group}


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
    """Give a location in `slot` to every written node that has none. Returns the bytes needed.

    Values whose sizes are multiples of one expression share a heap, which counts in units of it.
    So each offset is an expression too, and one layout serves for all sizes.
    """
    dies: dict[Node, int] = {}
    for index, step in enumerate(steps):
        for node in (*step.writes, *(ref.node for ref in step.reads if ref.node in owner)):
            dies[owner[node]] = index
    sizes = {node: _in_units(node.nbytes) for node in dies if node not in locations}
    shared = _shared_units(sizes.values())
    heaps: defaultdict[int, _Heap] = defaultdict(_Heap)
    blocks: dict[Node, tuple[int, int, int]] = {}  # a unit, and in it an offset and a size
    freed: defaultdict[int, list[Node]] = defaultdict(list)
    for index, step in enumerate(steps):
        for node in step.writes:
            if owner[node] is node and node not in locations:
                unit, size = sizes[node]
                heap = heaps[unit := shared.get(unit, unit)]
                blocks[node] = unit, heap.take(size) if size else 0, size
                freed[dies[node]].append(node)
        for unit, offset, size in map(blocks.__getitem__, freed.pop(index, ())):
            if size:
                heaps[unit].give_back(offset, size)
    starts = {}
    for unit, heap in heaps.items():
        starts[unit], start = start, start + unit * heap.end
    for node, (unit, offset, _) in blocks.items():
        locations[node] = Location(slot, starts[unit] + unit * offset)
    locations.update({node: locations[owner[node]] for step in steps for node in step.writes})
    return start
