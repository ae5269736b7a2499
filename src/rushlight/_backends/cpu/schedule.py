"""Turns the compiler's graph into a list of kernel calls with all their addresses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rushlight._backends.cpu import loops
from rushlight._backends.cpu.loops import Kernel
from rushlight._backends.cpu.tile_kernels import tile_launch
from rushlight._backends.native import products
from rushlight._backends.native.launch import (
    ARENA,
    CONSTANTS,
    FIRST_ARGUMENT,
    LOCAL,
    Function,
    Launch,
    Location,
    aligned,
    grain_for,
)
from rushlight._compiler import ir
from rushlight._compiler.ir import COPY, Node, Ref
from rushlight._compiler.passes import memory, regions, tiling
from rushlight._compiler.passes.fusion import Step, fuse
from rushlight._compiler.passes.regions import Region
from rushlight._compiler.passes.strands import Strands, are_mostly_strands, gathered

_TILE_OPS = regions.Load, regions.Export, regions.TileProduct, regions.Accumulate


@dataclass
class EagerCall:
    op: ir.Eager
    inputs: list[Location]
    result: Location
    label: str
    nanoseconds: int = 0


@dataclass
class Schedule:
    launches: list[Launch | EagerCall] = field(default_factory=list)
    constants: bytearray = field(default_factory=bytearray)
    arena_bytes: int = 0
    can_fail: bool = False


def schedule(program: ir.Program, argument_count: int, vector_bytes: int) -> Schedule:
    return Scheduler(vector_bytes).run(program, argument_count)


class Scheduler:
    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.result = Schedule()
        self.locations: dict[Node, Location] = {}

    def run(self, program: ir.Program, argument_count: int) -> Schedule:
        for node in program.nodes:
            if isinstance(node.op, ir.Argument):
                self.locations[node] = Location(FIRST_ARGUMENT + node.op.index, 0)
            elif isinstance(node.op, ir.Data):
                constants = self.result.constants
                constants += bytes(-len(constants) % node.dtype.itemsize)
                self.locations[node] = Location(CONSTANTS, len(constants))
                constants += node.op.content
        steps = self.steps_of(program)
        owner = memory.owners(steps, set(program.results))
        for slot, node in enumerate(program.outputs, FIRST_ARGUMENT + argument_count):
            self.locations[owner[node]] = Location(slot, 0)
        self._place_commits(program, steps, owner)
        self.result.arena_bytes = memory.allocate(steps, owner, self.locations, ARENA)
        for step in steps:
            self.result.launches += self._launches(step)
        return self.result

    def steps_of(self, program: ir.Program) -> list[Step]:
        results = set(program.results)
        steps = gathered(fuse(program.nodes, results), results)
        if are_mostly_strands(steps):
            return steps
        return gathered(fuse(tiling.tile(program, self.vector_bytes), results), results)

    def _place_commits(
        self, program: ir.Program, steps: list[Step], owner: dict[Node, Node]
    ) -> None:
        """Write an argument's new value in place where that is safe, and else copy it at the end.

        Nothing of the caller's changes until no step can fail, so a failed replay leaves no trace.
        """
        fallible = [at for at, step in enumerate(steps) if _can_fail(step)]
        last_fallible, last_read = max(fallible, default=-1), memory.last_reads(steps)
        self.result.can_fail = bool(fallible)
        made_at = {node: at for at, step in enumerate(steps) for node in step.writes}
        for argument, node in program.commits.items():
            first = owner[node]
            at = made_at[first]
            is_late_enough = at > last_fallible and at >= last_read.get(argument, 0)
            if is_late_enough and memory.can_overwrite(argument, first, steps[at]):
                self.locations[first] = self.locations[argument]
            else:
                source = node.whole((node.numel,))
                copy = Node(ir.Map(COPY, node.dtype), [source], source.shape, node.dtype, "copy")
                owner[copy], self.locations[copy] = copy, self.locations[argument]
                steps.append(Step([copy], copy.shape, len(steps), [source], [copy]))

    def _at(self, ref: Ref) -> Location:
        return loops.place_of(ref, self.locations)

    def _launches(self, step: Step, is_shared_out: bool = True) -> list[Launch] | list[EagerCall]:
        node = step.nodes[-1]
        op = node.op
        if isinstance(op, Region):
            return [self._region(op)]
        if isinstance(op, Strands):
            return [self._strands(op, set(step.writes))]
        places = [self._at(ref) for ref in step.reads]
        if isinstance(op, ir.Eager):
            return [EagerCall(op, places, self.locations[node], step.label)]
        if isinstance(op, ir.Product):
            left, right = node.inputs
            sizes = node.dtype.itemsize, node.shape, left.shape[-1]
            op = ir.Fixed(products.Product(*sizes, left.strides, right.strides, is_shared_out))
        if isinstance(op, ir.Fixed):
            return _labelled(op.job.launches(*places, self.locations[node]), step)
        return _labelled([each.launch() for each in self._kernels(step, is_shared_out)], step)

    def pieces_of(self, node: Node) -> list[tuple[Ref, Ref, bool]]:
        """The copies that a node begins with: a source, a target, and whether it adds zero."""
        op, base = node.op, ir.base_of(node)
        pieces: list[tuple[Ref, Ref]] = []
        if isinstance(op, ir.Assemble):
            pieces = [
                (source, target._replace(node=node))
                for source, target in zip(node.inputs, op.targets, strict=True)
            ]
        elif base is not None:
            pieces = [(base, node.whole(base.shape))]
        if base is not None and self._at(base) == self.locations[node]:
            del pieces[0]
        return [(*piece, isinstance(op, ir.Assemble) and op.adds_zero) for piece in pieces]

    def _kernels(self, step: Step, is_shared_out: bool) -> Iterator[Kernel]:
        node = step.nodes[-1]
        for piece in self.pieces_of(node):
            loops.render_copy(kernel := Kernel(self.locations, is_shared_out), *piece)
            yield kernel
        kernel = Kernel(self.locations, is_shared_out)
        match node.op:
            case ir.Assemble():
                return
            case ir.Map():
                loops.render_maps(kernel, step)
            case ir.Reduce():
                loops.render_reduce(kernel, node)
            case ir.Gather() | ir.Scatter():
                loops.render_indexed(kernel, node)
            case ir.Check():
                loops.render_check(kernel, node)
        yield kernel

    def _strands(self, strands: Strands, kept: set[Node]) -> Launch:
        """The arguments are laid out as `rl_strands` in native/c/tiles.c reads them."""
        lists, starts, words = [], [], len(strands.lists)
        nodes = [step.nodes[-1] for steps in strands.lists for step in steps]
        scratch = start = products.MAX_SCRATCH * any(isinstance(n.op, ir.Product) for n in nodes)
        for steps in strands.lists:
            owner = memory.owners(steps, kept) | {node: node for node in kept}
            scratch = max(scratch, memory.allocate(steps, owner, self.locations, LOCAL, start))
            calls: list[Any] = [call for step in steps for call in self._launches(step, False)]
            for call in calls:
                call.arguments.insert(0, call.count)
            lists.append(calls)
            starts.append(words)
            words += 1 + sum(3 + len(call.arguments) for call in calls)
        label = f"{len(lists)} independent strands"
        function = Function(name="rl_strands")
        return Launch(function, [*starts, *lists], len(lists), scratch_bytes=scratch, label=label)

    def _region(self, region: Region) -> Launch:
        """The arguments are laid out as `rl_tiles` in native/c/tiles.c reads them."""
        kept = set(region.kept.values())
        steps = fuse(region.needed(), kept)
        owner = memory.owners(steps, kept)
        for array, tile in region.kept.items():
            slot = LOCAL - tile.nbytes // region.lanes
            self.locations[owner[tile]] = Location(slot, self.locations[array].offset)
        scratch = memory.allocate(steps, owner, self.locations, LOCAL, aligned(region.local_bytes))
        calls: list[Launch] = []
        for step in steps:
            if isinstance(step.op, _TILE_OPS):
                made = [tile_launch(step.nodes[0], region, self.locations, self.vector_bytes)]
            else:
                made = [each.launch() for each in self._kernels(step, is_shared_out=False)]
            calls += _labelled(made, step)
        sizes = region.partials.shape[1], region.rows, region.lanes
        return Launch(
            Function(name="rl_tiles"),
            [*self.locations[region.partials], *sizes, region.chunks, *region.spread, calls],
            region.chunks,
            grain_for(region.chunks, region.tiles * sum(map(_work, region.body))),
            scratch_bytes=scratch,
            label=f"{region.rows} rows, {region.lanes} at a time",
        )


def _can_fail(step: Step) -> bool:
    return step.op.can_fail if isinstance(step.op, Region) else any(map(ir.can_fail, step.nodes))


def _work(node: Node) -> int:
    """Roughly, the operations of a node of a region's body."""
    if isinstance(node.op, regions.TileProduct):
        return node.numel * node.inputs[0].shape[0] // 4
    if isinstance(node.op, regions.Accumulate):
        return node.numel * node.inputs[0].shape[-1] // 4
    return 2 * node.numel


def _labelled(launches: list[Launch], step: Step) -> list[Launch]:
    for launch in launches:
        launch.label = step.label
    return launches
