"""Schedules a program for the CPU, as launches of C kernels with all their addresses.

tanh(x @ w) + b  ->  rl_product(x, w, arena + 0); kernel_0(arena + 0, b, output)
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from rushlight._backends.cpu import loops, reductions
from rushlight._backends.cpu.loops import CpuKernel
from rushlight._backends.cpu.prefetching import prefetches
from rushlight._backends.cpu.symbolic_jobs import JobPlanner
from rushlight._backends.cpu.tile_kernels import tile_launch
from rushlight._backends.cpu.transposition import as_transposition, transposed_copy
from rushlight._backends.native import products
from rushlight._backends.native.launch import (
    ALIGNMENT,
    ARENA,
    LOCAL,
    Function,
    Launch,
    Location,
    aligned,
    grain_for,
)
from rushlight._backends.tuning import ROW_ACCUMULATORS
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.passes import memory, regions, tiling
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight._compiler.passes.lone_products import set_lone_products_apart
from rushlight._compiler.passes.parallelize import (
    ParallelTasks,
    are_mostly_tasks,
    with_parallel_tasks,
)
from rushlight._compiler.passes.regions import Region
from rushlight._compiler.passes.row_blocks import RowBlocks, in_row_blocks
from rushlight._compiler.passes.sample_tiles import tile_samples
from rushlight._compiler.passes.schedule import Schedule, Scheduler
from rushlight._core.symbolic import computed, written

_TILE_OPS = (
    regions.Load,
    regions.Export,
    regions.TileProduct,
    regions.LaneProduct,
    regions.Accumulate,
)


def schedule(program: ir.Program, argument_count: int, vector_bytes: int) -> Schedule[Launch]:
    return CpuScheduler(vector_bytes).run(program, argument_count)


class CpuScheduler(Scheduler[Launch]):
    def __init__(self, vector_bytes: int) -> None:
        super().__init__()
        self.vector_bytes, self._jobs = vector_bytes, JobPlanner()
        self._cache = loops.KernelCache(self.locations)

    def steps_of(self, program: ir.Program) -> list[Step]:
        results = set(program.results)
        steps = with_parallel_tasks(fuse(program.nodes, results), results)
        if are_mostly_tasks(steps):
            return steps
        tile_samples(program)
        apart = set_lone_products_apart(program)
        tiled = tiling.tile(program, self.vector_bytes, apart)
        scatters = {x for x in tiled if isinstance(x.op, ir.Scatter) and not x.op.is_masked}
        tiled = reductions.with_tiny_products_as_sums(tiled)
        scatters -= program.partial_writes  # which are made last, and so need their terms whole
        steps = fuse(tiled, results, scatters=scatters)
        steps = in_row_blocks(steps, results, set(program.commits.values()), apart)
        return with_parallel_tasks(steps, results)

    def launches(self, step: Step, is_parallel: bool = True) -> list[Launch]:
        node = step.nodes[-1]
        op = node.op
        if isinstance(op, Region):
            return [self._region(op)]
        if isinstance(op, RowBlocks):
            return [self._row_blocks(op, set(step.writes))]
        if isinstance(op, ParallelTasks):
            return [self._tasks(op, set(step.writes))]
        if isinstance(op, ir.Product):
            left, right = node.inputs
            sizes = node.dtype.itemsize, node.shape, left.shape[-1]
            job = products.Product(*sizes, left.strides, right.strides, is_parallel)
            if blocks := self._cache.blocks:
                shape = node.shape[0] // blocks.rows * blocks.block, node.shape[1]
                job = job._replace(shape=shape, is_parallel=False, is_one_task=True)
            op = ir.LibraryCall(job)
        if isinstance(op, ir.LibraryCall):
            places = [*map(self.at, step.reads), self.locations[node]]
            return _labelled(self._jobs.launches(op.job, places), step)
        return _labelled(list(self._generated(step, is_parallel)), step)

    def _generated(self, step: Step, is_parallel: bool) -> Iterator[Launch]:
        node, cache = step.nodes[-1], self._cache
        is_copy = len(step.nodes) == 1 and ir.formula_of(node) is ir.COPY
        if is_copy and (packed := self._packed(node.inputs[0], node.whole(), is_parallel)):
            yield packed
            return
        for source, target, adds_zero in self.pieces_of(node):
            if not adds_zero and (packed := self._packed(source, target, is_parallel)):
                yield packed
                continue
            write = functools.partial(loops.copy, source=source, target=target, adds_zero=adds_zero)
            yield cache.launch((loops.copy, adds_zero), [source, target], is_parallel, write)
        op, operands = node.op, [*node.inputs, node.whole()]
        if isinstance(op, ir.Map):
            yield cache.fused(step, is_parallel, loops.elementwise)
        elif isinstance(op, ir.Reduce):
            yield cache.fused(step, is_parallel, reductions.reduction)
        elif len(step.nodes) > 1:
            yield cache.fused(step, is_parallel, loops.fused_scatter)
        elif not isinstance(op, ir.Assemble):
            if isinstance(op, ir.Scatter):
                operands.append(ir.indexed_operands(node, op)[0])
            yield cache.launch(op, operands, is_parallel, functools.partial(_write, node=node))

    def _packed(self, source: Ref, target: Ref, is_parallel: bool) -> Launch | None:
        if self._cache.blocks or not (pair := as_transposition(source, target)):
            return None
        write = lambda kernel: transposed_copy(kernel, *pair)
        return self._cache.launch(transposed_copy, pair, is_parallel, write)

    def _tasks(self, tasks: ParallelTasks, kept: set[Node]) -> Launch:
        """One launch for all of them, with arguments as `rl_tasks` in tiles.c reads them."""
        lists, starts, words = [], [], len(tasks.lists)
        nodes = [step.nodes[-1] for steps in tasks.lists for step in steps]
        scratch = start = products.MAX_SCRATCH * any(isinstance(n.op, ir.Product) for n in nodes)
        for steps in tasks.lists:
            owner = memory.owners(steps, kept) | {node: node for node in kept}
            scratch = max(scratch, memory.allocate(steps, owner, self.locations, LOCAL, start))
            calls = [call for step in steps for call in self.launches(step, False)]
            for call in calls:
                call.arguments.insert(0, call.count)
            lists.append(calls)
            starts.append(words)
            words += 1 + sum(3 + len(call.arguments) for call in calls)
        label = f"{len(lists)} parallel tasks"
        function = Function(name="rl_tasks")
        return Launch(function, [*starts, *lists], len(lists), scratch_bytes=scratch, label=label)

    def _row_blocks(self, blocks: RowBlocks, kept: set[Node]) -> Launch:
        """One launch for all of them, as for a region that has no sums."""
        made = (node for step in blocks.steps for node in step.writes if node not in kept)
        parts = {
            x: Node(ir.Op(), [], (blocks.block, x.numel // blocks.rows), x.dtype) for x in made
        }
        on_parts = [
            Step(
                [],
                (),
                0,
                [parts[ref.node].whole() for ref in step.reads if ref.node in parts],
                [parts[node] for node in step.writes if node in parts],
            )
            for step in blocks.steps
        ]
        owner = {part: part for part in parts.values()}
        factors = [step.nodes[-1] for step in blocks.steps if isinstance(step.op, ir.Product)]
        packed = [products.packing_bytes(x.shape[1], x.dtype.itemsize) for x in factors]
        first = aligned(max([ALIGNMENT, *packed]))
        scratch = memory.allocate(on_parts, owner, self.locations, LOCAL, first)
        work = 4 * sum(math.prod(step.shape) for step in blocks.steps)
        work += sum(x.numel * x.inputs[1].shape[0] // 4 for x in factors)
        self.locations.update({node: self.locations[part] for node, part in parts.items()})
        self._cache.blocks = blocks
        calls = [call for step in blocks.steps for call in self.launches(step)]
        self._cache.blocks = None
        sizes = 0, blocks.rows, blocks.block, blocks.count
        return Launch(
            Function(name="rl_tiles"),
            [*Location(ARENA, 0), *sizes, *[0] * 4, calls],
            blocks.count,
            computed(grain_for, blocks.count, work),
            scratch_bytes=scratch,
            label=f"{written(blocks.rows)} rows, in blocks",
            is_by_samples=bool(factors),
        )

    def _region(self, region: Region) -> Launch:
        """One launch for all its tiles, with arguments as `rl_tiles` in tiles.c reads them."""
        kept = set(region.kept.values())
        steps = fuse(region.needed(), kept, most_sums=ROW_ACCUMULATORS)
        owner = memory.owners(steps, kept)
        for array, tile in region.kept.items():
            slot = LOCAL - tile.nbytes // region.lanes
            self.locations[owner[tile]] = Location(slot, self.locations[array].offset)
        scratch = memory.allocate(steps, owner, self.locations, LOCAL, aligned(region.local_bytes))
        calls: list[Launch] = []
        works = [sum(map(_work, step.nodes)) for step in steps]
        for step, ahead in zip(
            steps, prefetches(region, steps, works, self.locations), strict=True
        ):
            calls += ahead
            if isinstance(step.op, _TILE_OPS):
                made = [tile_launch(step.nodes[0], region, self._cache, self.vector_bytes)]
            else:
                made = list(self._generated(step, is_parallel=False))
            calls += _labelled(made, step)
        sizes = region.partials.shape[1], region.rows, region.lanes
        return Launch(
            Function(name="rl_tiles"),
            [*self.locations[region.partials], *sizes, region.chunks, *region.spread, calls],
            region.chunks,
            computed(grain_for, region.chunks, region.tiles * sum(map(_work, region.body))),
            scratch_bytes=scratch,
            label=f"{written(region.rows)} rows, {region.lanes} at a time",
        )


def _write(kernel: CpuKernel, node: Node) -> None:
    match node.op:
        case ir.Iota():
            loops.iota(kernel, node)
        case ir.Scan():
            reductions.scan(kernel, node, node.op)
        case ir.Gather() | ir.Scatter():
            loops.indexed(kernel, node, node.op)
        case ir.Check():
            loops.check(kernel, node)


def _work(node: Node) -> int:
    """Roughly, the operations of a node of a region's body."""
    if isinstance(node.op, regions.TileProduct):
        return node.numel * node.inputs[0].shape[0] // 4
    if isinstance(node.op, regions.LaneProduct):
        return node.numel * node.inputs[0].shape[-2] // 4
    if isinstance(node.op, regions.Accumulate):
        return node.numel * node.inputs[0].shape[-1] // 4
    return 2 * node.numel


def _labelled(launches: list[Launch], step: Step) -> list[Launch]:
    for launch in launches:
        launch.label = step.label
    return launches
