"""Schedules a program for a GPU, as few launches that each run many loops side by side.

a = tanh(x @ w); b = exp(y); c = sum(a) + b  ->  kernel_0: a region for a, and a loop for b; ...
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends import tuning
from rushlight._backends.cuda import loops
from rushlight._backends.cuda.launches import GpuLaunch, TiledLoops, launch_of
from rushlight._backends.cuda.loops import Draw, GpuLoop
from rushlight._backends.cuda.preparation import Gemm, matrices_of, prepared
from rushlight._backends.cuda.reductions import Contraction, Partial
from rushlight._backends.cuda.regions import GpuRegion
from rushlight._backends.cuda.stages import Capacity, Part, in_stages
from rushlight._backends.native.launch import LOCAL, Location
from rushlight._compiler import ir
from rushlight._compiler.ir import Node
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight._compiler.passes.schedule import Scheduler, step_can_fail
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.patterns import Substitution
from rushlight._core.symbolic import hint


class GemmCall(NamedTuple):
    places: tuple[Location, ...]  # of the two operands and the result
    layouts: tuple[tuple[bool, int, int], ...]  # of the operands, as `matrices_of` gives them
    sizes: Shape  # the number of products, and their rows, columns and depth
    dtype: dtypes.dtype

    def with_sizes(self, values: Substitution) -> GemmCall:
        number = values.number
        return GemmCall(
            tuple(Location(slot, number(offset)) for slot, offset in self.places),
            tuple((x, number(y), number(z)) for x, y, z in self.layouts),
            tuple(map(number, self.sizes)),
            self.dtype,
        )


@dataclass(eq=False)
class _Wave(ir.Op):
    """Steps that may run side by side."""

    steps: list[Step]
    is_guarded: bool = False  # whether it writes to arguments, and so must not follow a failure


class GpuScheduler(Scheduler[GpuLaunch | GemmCall]):
    """Unless the program `is_replayed`, each loop is a kernel that serves every size."""

    def __init__(self, capacity: Capacity, is_replayed: bool) -> None:
        super().__init__()
        self._capacity, self._is_replayed = capacity, is_replayed

    def steps_of(self, program: ir.Program) -> list[Step]:
        results = set(program.results)
        steps = fuse(prepared(program, self._is_replayed), results)
        parts = in_stages(steps, program, self._capacity, joins=self._is_replayed)
        maker = {node: part for part in parts for step in part.steps for node in step.writes}
        reads = ((x.node, part) for part in parts for step in part.steps for x in step.reads)
        needed = results | {node for node, part in reads if maker.get(node) is not part}
        ordered = []
        for stage, group in itertools.groupby(parts, lambda part: part.stage):
            for part, blocks in self._shares(list(group)):
                is_region = len(part.steps) > 1
                step = GpuRegion(part, blocks, needed, self._capacity).step if is_region else None
                ordered.append(step or part.steps[0])
                ordered[-1].position = stage
        return sorted(ordered, key=lambda step: (step.position, isinstance(step.op, ir.Eager)))

    def _shares(self, parts: list[Part]) -> Iterator[tuple[Part, int]]:
        """Divide the multiprocessors among the regions of a stage, so that all end together."""
        regions = [part for part in parts if len(part.steps) > 1 and hint(part.rows or 1) > 1]
        count, work = self._capacity.multiprocessors, sum(part.work for part in regions)
        shares = {part: max(int(count * part.work / work), 1) for part in regions}
        if regions and (excess := sum(shares.values()) - count) > 0:
            largest = max(regions, key=shares.__getitem__)
            shares[largest] = max(shares[largest] - excess, shares[largest] // 2, 1)
        return ((part, shares.get(part, 1)) for part in parts)

    def concurrent(self, steps: list[Step], memory_of: Mapping[Node, Node]) -> list[Step]:
        waves: list[_Wave] = []
        stage, can_fail, read, written = 0, False, set[Node](), set[Node]()
        for step in steps:
            reads = {memory_of.get(ref.node, ref.node) for ref in step.reads}
            writes = {memory_of[node] for node in step.writes}
            commits = any(isinstance(node.op, ir.Argument) for node in writes)
            is_alone = not self._is_replayed or isinstance(step.op, ir.Eager)
            clashes = reads & written or writes & (read | written) or (commits and can_fail)
            if not waves or is_alone or clashes or step.position > stage:
                waves.append(_Wave([]))
                can_fail, read, written = False, set(), set()
            waves[-1].steps.append(step)
            waves[-1].is_guarded |= commits and self.result.can_fail
            stage, can_fail = (
                -1 if is_alone else max(stage, step.position),
                can_fail or step_can_fail(step),
            )
            read |= reads
            written |= writes
        return [x.steps[0] if isinstance(x.steps[0].op, ir.Eager) else _as_step(x) for x in waves]

    def launches(self, step: Step) -> list[GpuLaunch | GemmCall]:
        wave = step.op
        assert isinstance(wave, _Wave)
        regions = [self._tiled(x.op) for x in wave.steps if isinstance(x.op, GpuRegion)]
        new = lambda: GpuLoop(self.locations, is_generic=not self._is_replayed)
        plain = (x for x in wave.steps if not isinstance(x.op, (GpuRegion, Gemm)))
        first, *rest = _side_by_side([self._loops(each, new) for each in plain]) or [[]]
        groups: list[Sequence[GpuLoop | TiledLoops]] = [[*first, *regions], *rest]
        filling = self._capacity.multiprocessors * tuning.GPU_RESIDENT
        if regions and sum(hint(loop.items) for loop in first) > tuning.GPU_MAX_WAVES * filling:
            groups[:1] = [regions, first]  # a region's blocks leave no room for others
        if not self._is_replayed:
            groups = [[loop] for group in groups for loop in group]
        return [
            *(launch_of(group, self._capacity, wave.is_guarded) for group in groups if group),
            *(self._gemm(x.nodes[-1]) for x in wave.steps if isinstance(x.op, Gemm)),
        ]

    def _gemm(self, node: Node) -> GemmCall:
        layouts = tuple(filter(None, map(matrices_of, node.inputs)))
        rows, columns = node.shape[-2:]
        sizes = node.numel // (rows * columns), rows, columns, node.inputs[0].shape[-1]
        return GemmCall(
            (*map(self.at, node.inputs), self.locations[node]), layouts, sizes, node.dtype
        )

    def _tiled(self, region: GpuRegion) -> TiledLoops:
        for node, offset in region.tile.shared.items():
            self.locations.setdefault(node, Location(LOCAL, offset))
        new = lambda: GpuLoop(self.locations, region.tile)
        phases = [
            phase
            for steps in region.phases
            for phase in _side_by_side([self._loops(x, new, region) for x in steps])
        ]
        sums = self.locations[region.partials], region.sum_bytes
        return TiledLoops(phases, region.tile, region.blocks, region.shared_bytes, *sums)

    def _loops(
        self, step: Step, new: Callable[[], GpuLoop], region: GpuRegion | None = None
    ) -> list[list[GpuLoop]]:
        """The loops of a step, in groups that must run one after the other."""
        node, op = step.nodes[-1], step.op
        copies = [new() for _ in self.pieces_of(node)]
        for loop, piece in zip(copies, self.pieces_of(node), strict=True):
            loops.copy(loop, *piece)
        if isinstance(op, ir.Assemble):
            # Pieces lie apart, unless they are written over a base one by one.
            apart = len(op.targets) - op.has_base if op.adds_zero or not op.has_base else 1
            return [*([loop] for loop in copies[:-apart]), copies[-apart:]]
        loop = new()
        match op:
            case ir.Map() if isinstance(step.nodes[0].op, ir.Map):
                loops.elementwise(loop, step)
            case ir.Gather() | ir.Scatter():
                loops.indexed(loop, node, op)
            case ir.Check():
                loops.check(loop, node)
            case ir.Iota():
                loops.iota(loop, node)
            case Draw():
                loops.draw(loop, node, op)
            case Partial():
                Contraction(step).write(loop, op.division)
            case _:
                self._contract(loop, step, region)
        return [[each] for each in (*copies, loop)]

    def _contract(self, loop: GpuLoop, step: Step, region: GpuRegion | None) -> None:
        node = step.nodes[-1]
        is_sum = region is not None and node in region.sums
        each = Contraction(step, is_across=is_sum)
        if region:
            division = each.division(1, tuning.GPU_REGION_BLOCK, loop.most((*each.shape, 1)[0]))
        else:
            division = each.division(
                self._capacity.multiprocessors, tuning.GPU_RESIDENT, splits=False
            )
        each.write(loop, division, adds=is_sum)


def _side_by_side(steps: list[list[list[GpuLoop]]]) -> list[list[GpuLoop]]:
    """The first loops of all the steps, then the second ones, and so on."""
    return [[*itertools.chain(*each)] for each in itertools.zip_longest(*steps, fillvalue=[])]


def _as_step(wave: _Wave) -> Step:
    reads = [ref for step in wave.steps for ref in step.reads]
    writes = [node for step in wave.steps for node in step.writes]
    return Step([Node(wave, reads, (0,), dtypes.uint8)], (0,), 0, reads, writes)
