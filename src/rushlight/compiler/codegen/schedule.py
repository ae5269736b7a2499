"""Turns the compiler's graph into a list of kernel calls with all their addresses."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from rushlight.compiler.codegen import ir, loops, memory, tile_kernels, tiling
from rushlight.compiler.codegen.builder import COPY
from rushlight.compiler.codegen.fusion import Step, fuse
from rushlight.compiler.codegen.ir import Node, Ref
from rushlight.compiler.codegen.loops import Kernel
from rushlight.compiler.codegen.memory import ARENA, CONSTANTS, FIRST_ARGUMENT, LOCAL, Location
from rushlight.core import dtypes

_WORK_PER_TASK = 100_000  # operations; less than this is not worth waking a thread for
_MAX_TASKS = 256
_TASK_ALIGNMENT = 32  # iterations, so that threads do not share cache lines
_PRODUCT_BLOCK = 132, 256  # rows and columns of one task, as in native/c/product.h
_PRODUCT_SCRATCH = 2**19


@dataclass(frozen=True)
class Function:
    """A generated C function, or by `name` one of the runtime's."""

    body: str = ""
    fuses_multiply_add: bool = False
    name: str = ""


@dataclass
class Launch:
    """One call, which threads split into runs of `grain` out of `count` iterations."""

    function: Function
    arguments: list[int | Function]
    count: int = 1
    grain: int = 1


@dataclass
class EagerCall:
    op: ir.Eager
    inputs: list[Location]
    result: Location


@dataclass
class Schedule:
    launches: list[Launch | EagerCall] = field(default_factory=list)
    constants: bytearray = field(default_factory=bytearray)
    arena_bytes: int = 0
    scratch_bytes: int = 0  # for each thread


def schedule(program: ir.Program, argument_count: int, vector_bytes: int) -> Schedule:
    return _Scheduler(vector_bytes).run(program, argument_count)


class _Scheduler:
    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.result = Schedule()
        self.locations: dict[Node, Location] = {}
        self._totals: dict[Node, int] = {}  # of the region being rendered

    def run(self, program: ir.Program, argument_count: int) -> Schedule:
        for node in program.nodes:
            if isinstance(node.op, ir.Argument):
                self.locations[node] = Location(FIRST_ARGUMENT + node.op.index, 0)
            elif isinstance(node.op, ir.Data):
                constants = self.result.constants
                constants += bytes(-len(constants) % node.dtype.itemsize)
                self.locations[node] = Location(CONSTANTS, len(constants))
                constants += node.op.content
        results = set(program.results)
        steps = fuse(tiling.tile(program, self.vector_bytes), results)
        owner = memory.owners(steps, results)
        for slot, node in enumerate(program.outputs, FIRST_ARGUMENT + argument_count):
            self.locations[owner[node]] = Location(slot, 0)
        self._place_commits(program, steps, owner)
        self.result.arena_bytes = memory.allocate(steps, owner, self.locations, ARENA)
        for step in steps:
            self.result.launches += self._launches(step)
        return self.result

    def _place_commits(
        self, program: ir.Program, steps: list[Step], owner: dict[Node, Node]
    ) -> None:
        """Write an argument's new value in place where that is safe, and else copy it at the end.

        Nothing of the caller's changes until no step can fail, so a failed replay leaves no trace.
        """
        fallible = [at for at, step in enumerate(steps) if any(map(ir.can_fail, step.nodes))]
        last_fallible, last_read = max(fallible, default=-1), memory.last_reads(steps)
        made_at = {node: at for at, step in enumerate(steps) for node in step.writes}
        for argument, node in program.commits.items():
            first = owner[node]
            at = made_at[first]
            is_late_enough = at > last_fallible and at >= last_read.get(argument, 0)
            if is_late_enough and memory.can_overwrite(argument, first, steps[at]):
                self.locations[first] = self.locations[argument]
            else:
                source = node.whole((node.numel,))
                copy = Node(ir.Map(COPY, node.dtype), [source], source.shape, node.dtype)
                owner[copy], self.locations[copy] = copy, self.locations[argument]
                steps.append(Step([copy], copy.shape, len(steps), [source], [copy]))

    def _at(self, ref: Ref) -> Location:
        slot, offset = self.locations[ref.node]
        return Location(slot, offset + ref.offset * ref.dtype.itemsize)

    def _launches(self, step: Step) -> Iterator[Launch | EagerCall]:
        node = step.nodes[-1]
        if isinstance(node.op, ir.Eager):
            yield EagerCall(node.op, [self._at(ref) for ref in node.inputs], self.locations[node])
        elif isinstance(node.op, ir.Product):
            yield self._product(node)
        elif isinstance(node.op, tiling.Region):
            yield self._region(node.op)
        else:
            for kernel in self._kernels(step, is_shared_out=True):
                tasks = max(1, min(kernel.work // _WORK_PER_TASK, _MAX_TASKS))
                grain = -(-kernel.count // tasks)
                grain += -grain % _TASK_ALIGNMENT if grain > _TASK_ALIGNMENT else 0
                yield Launch(_function(kernel), [*kernel.addresses], kernel.count, grain)

    def _kernels(self, step: Step, is_shared_out: bool) -> Iterator[Kernel]:
        node = step.nodes[-1]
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
        for source, target in pieces:
            loops.render_copy(kernel := Kernel(self.locations, is_shared_out), source, target)
            yield kernel
        kernel = Kernel(self.locations, is_shared_out)
        match op:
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
            case tiling.Load():
                tile_kernels.render_load(kernel, node)
            case tiling.Export():
                tile_kernels.render_export(kernel, node)
            case tiling.TileProduct():
                tile_kernels.render_product(kernel, node, self.vector_bytes)
            case tiling.Accumulate():
                total = Location(LOCAL, self._totals[op.total] * self.vector_bytes)
                tile_kernels.render_accumulate(kernel, node, total, self.vector_bytes)
        yield kernel

    def _product(self, node: Node) -> Launch:
        left, right = node.inputs
        *batch, rows, columns = node.shape
        sizes = [rows, columns, left.shape[-1], *left.strides[-2:], *right.strides[-2:], len(batch)]
        for dim, size in enumerate(batch):
            sizes += [size, left.strides[dim], right.strides[dim]]
        count = math.prod(batch) * -(-rows // _PRODUCT_BLOCK[0]) * -(-columns // _PRODUCT_BLOCK[1])
        work = node.numel * left.shape[-1] // 2
        grain = -(-count // max(1, min(work // _WORK_PER_TASK, _MAX_TASKS)))
        self.result.scratch_bytes = max(self.result.scratch_bytes, _PRODUCT_SCRATCH)
        function = Function(name=f"rl_product_{node.dtype._name}")
        addresses = [*self._at(left), *self._at(right), *self.locations[node]]
        return Launch(function, [*addresses, *sizes], count, grain)

    def _region(self, region: tiling.Region) -> Launch:
        """The arguments are laid out as `rl_tiles` in native/c/tiles.c reads them."""
        assert region.partials is not None
        self._totals = region.totals
        steps = fuse(region.body, ())
        start = memory.aligned(region.partials.shape[1] * self.vector_bytes)
        scratch = memory.allocate(steps, memory.owners(steps, set()), self.locations, LOCAL, start)
        self.result.scratch_bytes = max(self.result.scratch_bytes, scratch)
        kernels = [kernel for step in steps for kernel in self._kernels(step, is_shared_out=False)]
        arguments: list[int | Function] = [*self.locations[region.partials]]
        arguments += [region.rows, region.lanes, region.chunks]
        arguments += [
            region.accumulated(dtypes.float32),
            region.accumulated(dtypes.float64),
            len(kernels),
        ]
        for kernel in kernels:
            arguments += [_function(kernel), len(kernel.addresses), *kernel.addresses]
        work = region.rows * sum(max(node.numel, 1) for node in region.body) // region.lanes * 8
        grain = 1 if work > 2 * _WORK_PER_TASK else region.chunks
        return Launch(Function(name="rl_tiles"), arguments, region.chunks, grain)


def _function(kernel: Kernel) -> Function:
    return Function("\n".join(kernel.lines), kernel.fuses_multiply_add)
