"""Has a region fetch the memory of its next tile while it computes this one.

    load; product; store   ->   load; prefetch; product; prefetch; store

A tile is too short a stretch of an array for the processor to see the next coming. A few lines
before each kernel arrive while it runs, which hides some of the wait for main memory.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.cpu.loops import STOP, CpuKernel
from rushlight._backends.native.launch import ALIGNMENT, ARENA, LOCAL, Function, Launch, Location
from rushlight._compiler.ir import Node
from rushlight._compiler.ir.kernel import Do, Hint, place_of
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.passes.regions import Export, Load, Region
from rushlight._core import dtypes
from rushlight._core.scalars import Operation
from rushlight._core.symbolic import hint, is_symbolic

_prefetch = Operation("prefetch")


class _Stream(NamedTuple):
    """An array that a region goes through, row by row."""

    start: Location
    row_bytes: int


@functools.cache
def _function() -> Function:
    kernel = CpuKernel({}, is_parallel=False)
    start = kernel.pointer(Location(ARENA, 0), dtypes.uint8)
    row_bytes, nbytes = kernel.parameter(0), kernel.parameter(0)
    with kernel.loop(nbytes, step=ALIGNMENT, hint=Hint.ROLLED) as at:
        kernel.add(Do(_prefetch(start + STOP * row_bytes + at)))
    return kernel.launch().function


def _streams(step: Step, locations: Mapping[Node, Location]) -> Iterator[tuple[Node, _Stream]]:
    op, first = step.op, step.reads[0] if step.reads else None
    if isinstance(op, Export):
        assert first is not None
        yield op.whole, _Stream(locations[op.whole], first.shape[0] * first.dtype.itemsize)
    elif isinstance(op, Load) and not op.choices:
        assert first is not None
        if first.is_contiguous and not is_symbolic(*first.shape[1:]):
            yield (
                first.node,
                _Stream(place_of(first, locations), first.strides[0] * first.dtype.itemsize),
            )
    for node in (*(ref.node for ref in step.reads), *step.writes):
        slot, offset = locations.get(node, (0, 0))
        if slot < LOCAL:
            yield node, _Stream(Location(ARENA, offset), LOCAL - slot)


def prefetches(
    region: Region, steps: Sequence[Step], works: Sequence[int], locations: Mapping[Node, Location]
) -> list[list[Launch]]:
    """What goes before each of a region's steps, in proportion to its work."""
    found = dict(pair for step in steps for pair in _streams(step, locations))
    streams = [each for each in found.values() if each.row_bytes * region.lanes >= 4 * ALIGNMENT]
    row_bytes = sum(each.row_bytes for each in streams)
    if row_bytes * hint(region.rows) < tuning.MIN_PREFETCHED_BYTES:
        return [[] for _ in steps]
    lines, made, done = row_bytes * region.lanes // ALIGNMENT, [], 0
    for work in works:
        count = min(-(-lines * work // sum(works)), tuning.MAX_PREFETCHED_LINES)
        calls, wanted = [], count * ALIGNMENT
        while wanted and streams:
            (slot, offset), step = streams[0]
            nbytes = min(wanted, step * region.lanes - done)
            calls.append(Launch(_function(), [slot, offset + done, step, nbytes], label="prefetch"))
            wanted, done = wanted - nbytes, done + nbytes
            if done == step * region.lanes:
                streams, done = streams[1:], 0
        made.append(calls)
    return made
