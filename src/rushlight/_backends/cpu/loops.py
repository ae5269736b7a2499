"""Generates the CPU's kernels, as loop nests whose inner loops the C compiler vectorises.

tanh(x * y)  ->  for (i = start; i < stop; i += 1) out[i] = rl_tanh(x[i] * y[i]);
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from rushlight._backends import tuning
from rushlight._backends.common import evaluate_fused, fused_operands
from rushlight._backends.cpu.printer import CPrinter
from rushlight._backends.native.launch import LOCAL, Function, Launch, Location, grain_for
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import COMMUTATIVE
from rushlight._compiler.ir.kernel import Hint, Kernel, place_of
from rushlight._compiler.passes.fusion import Step
from rushlight._core import dtypes, geometry, scalars
from rushlight._core.geometry import Shape
from rushlight._core.scalars import INDEX, Expression, Variable, cast
from rushlight._core.symbolic import at_least, computed, hint, is_symbolic

START, STOP = Variable(INDEX, "start"), Variable(INDEX, "stop")


def _grain(count: int, work: int) -> int:
    grain = grain_for(count, work)
    return grain + (-grain % tuning.TASK_ALIGNMENT if grain > tuning.TASK_ALIGNMENT else 0)


class CpuKernel(Kernel):
    """A kernel for the pool. If it `is_parallel`, `start` and `stop` bound its outer loop."""

    def __init__(self, locations: Mapping[Node, Location], is_parallel: bool) -> None:
        super().__init__(locations)
        self.is_parallel = is_parallel
        self.count = 1  # the length of that loop
        self.work = 1  # roughly, operations in all
        self.fuses_multiply_add = False

    def bounds(self, size: int, is_outer: bool) -> tuple[Expression, Expression]:
        """The end and the start of a loop."""
        if not (is_outer and self.is_parallel):
            return self.size(size), self.size(0)
        self.count = size
        return STOP, START

    @contextlib.contextmanager
    def loops(
        self, shape: Sequence[int], is_outer: bool = False, hint: Hint = Hint.NONE
    ) -> Iterator[list[Expression]]:
        """A loop for each dimension. `is_outer` says that they begin the whole nest."""
        with contextlib.ExitStack() as stack:
            positions: list[Expression] = []
            for dim, size in enumerate(shape):
                stop, start = self.bounds(size, is_outer and not dim)
                kind = Hint.NONE if hint is Hint.INDEPENDENT and dim < len(shape) - 1 else hint
                positions.append(stack.enter_context(self.loop(stop, start, hint=kind)))
            yield positions

    @contextlib.contextmanager
    def elements(self, *refs: Ref) -> Iterator[list[Expression]]:
        """A whole loop nest over references of one shape, and the element of each."""
        pairs = [(self.pointer(ref), ref.strides) for ref in refs]
        with self.loops(refs[0].shape, True, Hint.INDEPENDENT) as positions:
            yield [pointer[self.offset(positions, strides)] for pointer, strides in pairs]

    def launch(self) -> Launch:
        function = Function(CPrinter(self).body(), self.fuses_multiply_add)
        words = [word for _, place in self.pointers for word in place]
        grain = computed(_grain, self.count, self.work)
        return Launch(function, [*words, *(size for _, size in self.sizes)], self.count, grain)


class KernelCache:
    """Makes and prints each distinct kernel once. An unrolled loop repeats a few many times."""

    def __init__(self, locations: Mapping[Node, Location]) -> None:
        self.locations = locations
        self._known: dict[Hashable, tuple[Launch, list[int]]] = {}

    def launch(
        self,
        what: Hashable,
        operands: Sequence[Ref | Location],
        is_parallel: bool,
        write: Callable[[CpuKernel], None],
    ) -> Launch:
        """A launch of what `write` generates, which `what` and the layouts must decide."""
        places = [place_of(x, self.locations) if isinstance(x, Ref) else x for x in operands]
        first: dict[Location, int] = {}
        spaces = [
            (first.setdefault(x, at), max(min(x.slot, 0), LOCAL - 1)) for at, x in enumerate(places)
        ]
        key = what, is_parallel, *spaces, *[each[2:] for each in operands]
        if key not in self._known:
            write(kernel := CpuKernel(self.locations, is_parallel))
            self._known[key] = kernel.launch(), [first[place] for _, place in kernel.pointers]
        model, used = self._known[key]
        words = [word for at in used for word in places[at]]
        return Launch(
            model.function, words + model.arguments[len(words) :], model.count, model.grain
        )

    def elementwise(self, step: Step, is_parallel: bool) -> Launch:
        numbers = {node: at for at, node in enumerate(step.nodes)}
        wiring = [
            (node.op, node.dtype, node in step.writes, *[numbers.get(x.node) for x in node.inputs])
            for node in step.nodes
        ]
        sources = [numbers.setdefault(ref.node, len(numbers)) for ref in step.reads]
        operands = [*step.reads, *[node.whole(step.shape) for node in step.writes]]
        return self.launch(
            (*wiring, *sources), operands, is_parallel, lambda x: elementwise(x, step)
        )


def _in_order_of_use(step: Step) -> list[list[Ref]]:
    """Each node's inputs. Where they may be swapped, loops that do the same get the same text."""
    rank: dict[Node | Ref, int] = {}
    inputs = []

    def key(ref: Ref) -> tuple[int, Shape]:
        return rank.get(ref.node, rank.get(ref, len(rank))), tuple(map(hint, ref.strides))

    for node in step.nodes:
        commutes = ir.formula_of(node) in COMMUTATIVE
        inputs.append(refs := sorted(node.inputs, key=key) if commutes else node.inputs)
        for ref in refs:
            rank.setdefault(ref, len(rank))
        rank.setdefault(node, len(rank))
    return inputs


def elementwise(kernel: CpuKernel, step: Step) -> None:
    inputs = _in_order_of_use(step)
    loads, refs = fused_operands(step, inputs)
    shape, pointers = refs[0].shape, [kernel.pointer(ref) for ref in refs]
    values: dict[Ref | Node, Expression] = {}
    positions: list[Expression] = []
    with contextlib.ExitStack() as stack:
        for depth in range(len(shape) + 1):
            for name, ref, pointer in zip(loads, refs, pointers, strict=False):
                if _depth(ref) == depth:
                    values[name] = kernel.let(pointer[kernel.offset(positions, ref.strides)])
            kind = Hint.INDEPENDENT if depth == len(shape) - 1 else Hint.NONE
            positions += stack.enter_context(kernel.loops(shape[depth:][:1], not depth, kind))
        for at, value in enumerate(evaluate_fused(kernel, step, inputs, values), len(loads)):
            kernel.assign(pointers[at][kernel.offset(positions, refs[at].strides)], value)
    costly = sum(isinstance(x.op, ir.Map) and x.op.formula.is_costly for x in step.nodes)
    arithmetic = len(step.nodes) + (tuning.COSTLY_FUNCTION_WORK - 1) * costly
    kernel.work = (1 + arithmetic + len(refs)) * math.prod(shape)


def _depth(ref: Ref) -> int:
    """How many of the loops it takes to know which element it is."""
    return max((dim + 1 for dim, stride in enumerate(ref.strides) if stride), default=0)


def copy(kernel: CpuKernel, source: Ref, target: Ref, adds_zero: bool) -> None:
    if target.repeats:
        kernel.is_parallel = False
    (source, target), _ = ir.coalesce([source, target])
    with kernel.elements(source, target._replace(dtype=source.dtype)) as (value, written):
        kernel.assign(written, value + 0 if adds_zero else value)
    kernel.work = 2 * math.prod(source.shape)


def iota(kernel: CpuKernel, node: Node) -> None:
    written = kernel.pointer(node.whole())
    with kernel.loops(node.shape, True, Hint.INDEPENDENT) as (position,):
        kernel.assign(written[position], position)
    kernel.work = node.numel


class Reduction:
    """Writes an outer reduction if the last kept dimension is contiguous, else an inner one."""

    def __init__(self, kernel: CpuKernel, node: Node, op: ir.Reduce) -> None:
        (ref,) = node.inputs
        self.kernel, self.ref, self.kind = kernel, ref, op.kind
        self.kept = [dim for dim, gone in enumerate(op.reduced) if not gone]
        reduced = (dim for dim, gone in enumerate(op.reduced) if gone)
        self.reduced = sorted(reduced, key=lambda dim: -abs(hint(ref.strides[dim])))
        sizes = [1 if gone else size for size, gone in zip(ref.shape, op.reduced, strict=True)]
        self.result_strides = geometry.dense_strides(sizes)
        terms = math.prod(ref.shape[dim] for dim in self.reduced)
        is_long = is_symbolic(terms) or terms > tuning.SHORT_SUM or ref.dtype.itemsize > 4
        is_widened = op.kind == "sum" and ref.dtype.is_floating_point and is_long
        self.total = dtypes.float64 if is_widened else node.dtype
        self.source, self.result = kernel.pointer(ref), kernel.pointer(node.whole())
        self.positions: dict[int, Expression] = {}

    def write(self) -> None:
        kept, ref = self.kept, self.ref
        is_outer = bool(kept) and ref.strides[kept[-1]] in (1, -1)
        with self._loops(kept[:-1] if is_outer else kept, True):
            self._outer(kept[-1]) if is_outer else self._inner(self.reduced[-1])
        self.kernel.work = 2 * math.prod(ref.shape)

    @contextlib.contextmanager
    def _loops(self, dims: list[int], is_outer: bool = False) -> Iterator[None]:
        with self.kernel.loops([self.ref.shape[dim] for dim in dims], is_outer) as positions:
            self.positions.update(zip(dims, positions, strict=True))
            yield

    @contextlib.contextmanager
    def _block(self, dim: int, first: Expression, length: Expression | int) -> Iterator[Expression]:
        with self.kernel.loop(length, hint=Hint.INDEPENDENT) as lane:
            self.positions[dim] = first + lane
            yield lane

    def _at(self, pointer: Expression, strides: Shape, dims: list[int]) -> Expression:
        positions = [self.positions[dim] for dim in dims]
        return pointer[self.kernel.offset(positions, [strides[dim] for dim in dims])]

    def _first(self) -> Expression | int:
        return 0 if self.kind == "sum" else self._at(self.source, self.ref.strides, self.kept)

    def _combine(self, total: Expression, value: Expression | None = None) -> None:
        if value is None:
            value = self._at(self.source, self.ref.strides, self.kept + self.reduced)
        operation = ir.COMBINE[self.kind]
        self.kernel.assign(total, operation(total, self.kernel.let(value, self.total)))

    def _store(self, total: Expression) -> None:
        self.kernel.assign(self._at(self.result, self.result_strides, self.kept), total)

    def _outer(self, inner: int) -> None:
        kernel, size = self.kernel, self.ref.shape[inner]
        is_one_block = not is_symbolic(size) and size <= tuning.OUTER_ACCUMULATORS
        width = size if is_one_block else tuning.OUTER_ACCUMULATORS
        stop, start = kernel.bounds(size, is_outer=len(self.kept) == 1 and not is_one_block)
        with kernel.loop(stop, start, width) as block:
            totals = kernel.array(self.total, width)
            length = width if is_one_block else kernel.let(scalars.minimum(stop - block, width))
            with self._block(inner, block, length) as lane:
                kernel.assign(totals[lane], self._first())
            with self._loops(self.reduced), self._block(inner, block, length) as lane:
                self._combine(totals[lane])
            with self._block(inner, block, length) as lane:
                self._store(totals[lane])

    def _inner(self, inner: int) -> None:
        kernel, size = self.kernel, self.ref.shape[inner]
        is_long = is_symbolic(size) or size >= 2 * tuning.INNER_ACCUMULATORS
        width = tuning.INNER_ACCUMULATORS if is_long else 1
        rest, totals = size % width, kernel.array(self.total, width)
        with kernel.loop(width) as lane:
            kernel.assign(totals[lane], self._first())
        with self._loops(self.reduced[:-1]):
            with kernel.loop(size - rest, 0, width) as at, self._block(inner, at, width) as lane:
                self._combine(totals[lane])
            if is_symbolic(rest) or rest:
                with self._block(inner, kernel.size(size - rest), rest) as lane:
                    self._combine(totals[lane])
        while width := width // 2:
            with kernel.loop(width, hint=Hint.INDEPENDENT) as lane:
                self._combine(totals[lane], totals[lane + width])
        self._store(totals[0])


def _slices_are_apart(op: ir.Scatter) -> bool:
    """Whether a scatter writes to other elements at each step of its outer loop."""
    target = op.target
    inner = [*zip(target.shape[1:], target.strides[1:], strict=True), *op.axes]
    reach = sum((size - 1) * abs(stride) for size, stride in inner)
    return bool(target.shape) and at_least(abs(target.strides[0]), reach + 1)


def indexed(kernel: CpuKernel, node: Node, op: ir.Gather | ir.Scatter) -> None:
    """A gather, or the writes of a scatter. An index out of range fails before it is used."""
    moving, fixed, indices = ir.indexed_operands(node, op)
    if isinstance(op, ir.Scatter):
        kernel.is_parallel &= _slices_are_apart(op)  # indices may repeat within one
        if op.is_masked:
            kernel.work = math.prod(moving.shape)
            elements = kernel.elements(moving, fixed, node.inputs[2])
            with elements as (there, here, mask), kernel.when(mask != 0):
                return kernel.assign(there, here)
    moved, plain, *pointers = (kernel.pointer(ref) for ref in (moving, fixed, *indices))
    shape, depth = moving.shape, max(map(_depth, indices))
    with kernel.loops(shape[:depth], is_outer=True) as outer:
        chosen = [
            p[kernel.offset(outer, x.strides)] for p, x in zip(pointers, indices, strict=True)
        ]
        start = kernel.let(moved + kernel.shift(chosen, op.axes, op.wraps))
        with kernel.loops(shape[depth:], not depth, Hint.INDEPENDENT) as inner:
            there = start[kernel.offset(outer + inner, moving.strides)]
            here = plain[kernel.offset(outer + inner, fixed.strides)]
            if isinstance(op, ir.Gather):
                kernel.assign(here, there)
            else:
                kernel.assign(there, there + cast(here, there.type) if op.accumulate else here)
    kernel.work = 4 * math.prod(shape)


def check(kernel: CpuKernel, node: Node) -> None:
    failed = kernel.let(0, dtypes.bool_)
    with kernel.elements(*node.inputs) as (value,):
        kernel.assign(failed, failed | (value == 0))
    kernel.fail_if(failed)
