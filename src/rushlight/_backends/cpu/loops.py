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
from rushlight._compiler.passes.row_blocks import RowBlocks
from rushlight._core import dtypes
from rushlight._core.geometry import Shape
from rushlight._core.scalars import INDEX, Expression, Type, Variable, cast, minimum
from rushlight._core.symbolic import at_least, computed, hint, is_same, is_symbolic

START, STOP = Variable(INDEX, "start"), Variable(INDEX, "stop")


def _grain(count: int, work: int) -> int:
    grain = grain_for(count, work)
    return grain + (-grain % tuning.TASK_ALIGNMENT if grain > tuning.TASK_ALIGNMENT else 0)


class CpuKernel(Kernel):
    """A kernel for the pool. If it `is_parallel`, `start` and `stop` bound its outer loop.

    Among `blocks` they are the rows of one, and a value in the thread's memory has only those.
    """

    def __init__(
        self, locations: Mapping[Node, Location], is_parallel: bool, blocks: RowBlocks | None = None
    ) -> None:
        super().__init__(locations)
        self.is_parallel, self.blocks = is_parallel, blocks
        self.count = 1  # the length of that loop
        self.work = 1  # roughly, operations in all
        self.fuses_multiply_add = False

    def bounds(self, size: int, is_outer: bool) -> tuple[Expression, Expression]:
        """The end and the start of a loop."""
        if not (is_outer and self.is_parallel):
            return self.size(size), self.size(0)
        if self.blocks:
            each = self.size(size // self.blocks.rows)
            return self.let(STOP * each), self.let(START * each)
        self.count = size
        return STOP, START

    def outer_size(self, value: int) -> Expression:
        """A parameter for what the inner loop need not know, so that more calls share the code."""
        if type(value) is not int or value <= tuning.MAX_LITERAL_OUTER:
            return self.size(value)
        known = [variable for variable, each in self.sizes if type(each) is int and each == value]
        return known[0] if known else self.parameter(value)

    def stride(self, value: int) -> Expression:
        return (
            self.outer_size(value) if hint(value) > tuning.MAX_LITERAL_STRIDE else self.size(value)
        )

    def pointer(self, place: Ref | Location, element: Type | None = None) -> Variable:
        pointer = super().pointer(place, element)
        if self.blocks and isinstance(place, Ref) and self.locations[place.node].slot == LOCAL:
            return self.let(pointer - START * self.size(place.node.numel // self.blocks.rows))
        return pointer

    @contextlib.contextmanager
    def loops(
        self, shape: Sequence[int], is_outer: bool = False, hint: Hint = Hint.NONE
    ) -> Iterator[list[Expression]]:
        """A loop for each dimension. `is_outer` says that they begin the whole nest."""
        with contextlib.ExitStack() as stack:
            positions: list[Expression] = []
            for dim, size in enumerate(shape):
                stop, start = self.bounds(size, is_outer and not dim)
                is_plain = hint is Hint.NONE or (hint is Hint.INDEPENDENT and dim < len(shape) - 1)
                if is_plain and not (is_outer and not dim and self.is_parallel):
                    stop = self.outer_size(size)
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
        self.blocks: RowBlocks | None = None  # whose steps are being launched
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
        blocks = self.blocks and (self.blocks.rows, self.blocks.block)
        key = what, is_parallel, blocks, *spaces, *[each[2:] for each in operands]
        if key not in self._known:
            write(kernel := CpuKernel(self.locations, is_parallel, self.blocks))
            self._known[key] = kernel.launch(), [first[place] for _, place in kernel.pointers]
        model, used = self._known[key]
        words = [word for at in used for word in places[at]]
        return Launch(
            model.function, words + model.arguments[len(words) :], model.count, model.grain
        )

    def fused(
        self, step: Step, is_parallel: bool, write: Callable[[CpuKernel, Step], None]
    ) -> Launch:
        numbers = {node: at for at, node in enumerate(step.nodes)}
        wiring = [
            (node.op, node.dtype, node in step.writes, *[numbers.get(x.node) for x in node.inputs])
            for node in step.nodes
        ]
        sources = [numbers.setdefault(ref.node, len(numbers)) for ref in step.reads]
        operands = [*step.reads, *[node.whole() for node in step.writes]]
        what = *wiring, *sources, step.shape, *[ref[2:] for ref in step.nodes[-1].inputs[:2]]
        return self.launch(what, operands, is_parallel, lambda x: write(x, step))


def in_order_of_use(nodes: Sequence[Node]) -> list[list[Ref]]:
    """Each node's inputs. Where they may be swapped, loops that do the same get the same text."""
    rank: dict[Node | Ref, int] = {}
    inputs = []

    def key(ref: Ref) -> tuple[int, Shape]:
        return rank.get(ref.node, rank.get(ref, len(rank))), tuple(map(hint, ref.strides))

    for node in nodes:
        commutes = ir.formula_of(node) in COMMUTATIVE
        inputs.append(refs := sorted(node.inputs, key=key) if commutes else node.inputs)
        for ref in refs:
            rank.setdefault(ref, len(rank))
        rank.setdefault(node, len(rank))
    return inputs


def elementwise(kernel: CpuKernel, step: Step) -> None:
    inputs = in_order_of_use(step.nodes)
    loads, refs = fused_operands(step, inputs)
    shape, pointers = refs[0].shape, [kernel.pointer(ref) for ref in refs]
    is_unrolled = len(shape) > 1 and is_short(shape[-1]) and not is_short(shape[-2])
    is_unrolled = is_unrolled and shape[-1] * arithmetic_of(step.nodes) <= tuning.MAX_UNROLLED_WORK
    rank = len(shape) - is_unrolled
    values: dict[Ref | Node, Expression] = {}
    positions: list[Expression] = []

    def load(depth: int, positions: list[Expression]) -> None:
        for name, ref, pointer in zip(loads, refs, pointers, strict=False):
            if _depth(ref) == depth:
                values[name] = kernel.let(pointer[kernel.offset(positions, ref.strides)])

    is_striped = rank > 1 and not is_unrolled and any(map(_is_transposed, refs))
    with contextlib.ExitStack() as stack:
        for depth in range(rank + 1):
            load(depth, positions)
            kind = Hint.INDEPENDENT if depth == rank - 1 else Hint.NONE
            if is_striped and depth == rank - 2:
                first = stack.enter_context(kernel.loop(shape[-1], step=tuning.STRIPE))
                end = kernel.let(minimum(first + tuning.STRIPE, kernel.size(shape[-1])))
            if is_striped and depth == rank - 1:
                positions.append(stack.enter_context(kernel.loop(end, first, hint=kind)))
                continue
            positions += stack.enter_context(kernel.loops(shape[depth:rank][:1], not depth, kind))
        for place in (
            [[*positions, kernel.size(at)] for at in range(shape[-1])]
            if is_unrolled
            else [positions]
        ):
            load(rank + 1, place)
            results = evaluate_fused(kernel, step, inputs, values.copy())
            for at, value in enumerate(results, len(loads)):
                kernel.assign(pointers[at][kernel.offset(place, refs[at].strides)], value)
    kernel.work = (1 + arithmetic_of(step.nodes) + len(refs)) * math.prod(shape)


def _is_transposed(ref: Ref) -> bool:
    """Whether a row touches so many cache lines that the next row would no longer find them."""
    (*_, down, across), length = map(hint, ref.strides), hint(ref.shape[-1])
    return down == 1 and min(across, length) >= tuning.MIN_STRIPED


def is_short(size: int) -> bool:
    return not is_symbolic(size) and size <= tuning.MAX_UNROLLED


def arithmetic_of(nodes: Sequence[Node]) -> int:
    """Roughly, the operations for each element."""
    costly = sum(isinstance(x.op, ir.Map) and x.op.formula.is_costly for x in nodes)
    return len(nodes) + (tuning.COSTLY_FUNCTION_WORK - 1) * costly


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


def fused_scatter(kernel: CpuKernel, step: Step) -> None:
    """A scatter's writes, with the maps and gathers that make what it writes."""
    *terms, last = step.nodes
    assert isinstance(last.op, ir.Scatter)
    target, source, _ = ir.indexed_operands(last, last.op)
    ops = {x: x.op for x in step.nodes if isinstance(x.op, (ir.Gather, ir.Scatter))}
    indices = (ref for x, op in ops.items() for ref in ir.indexed_operands(x, op)[2])
    depth = max(_depth(ref.refined(step.shape)) for ref in indices)
    kernel.is_parallel &= _slices_are_apart(last.op) and is_same(step.shape[0], target.shape[0])
    pointers: dict[Ref, Expression] = {ref: kernel.pointer(ref) for ref in step.reads}
    pointers[target] = kernel.pointer(last.whole()) + kernel.size(target.offset)
    values: dict[Node, Expression] = {}

    def element(ref: Ref, pointer: Expression, positions: list[Expression]) -> Expression:
        return pointer[kernel.offset(positions, ref.refined(step.shape).strides)]

    with kernel.loops(step.shape[:depth], is_outer=True) as outer:
        starts = {}
        for node, op in ops.items():
            moving, _, own = ir.indexed_operands(node, op)
            chosen = [element(ref, pointers[ref], outer) for ref in own]
            starts[node] = (
                moving,
                kernel.let(pointers[moving] + kernel.shift(chosen, op.axes, op.wraps)),
            )
        with kernel.loops(step.shape[depth:], not depth, Hint.INDEPENDENT) as inner:
            for node in terms:
                if isinstance(node.op, ir.Map):
                    operands = [
                        values[x.node]
                        if x.node in values
                        else element(x, pointers[x], outer + inner)
                        for x in node.inputs
                    ]
                    values[node] = kernel.apply(node.op, operands, node.dtype)
                else:
                    values[node] = kernel.let(element(*starts[node], outer + inner))
            there, here = element(*starts[last], outer + inner), values[source.node]
            kernel.assign(there, there + cast(here, there.type) if last.op.accumulate else here)
    kernel.work = (4 + len(terms)) * math.prod(step.shape)


def check(kernel: CpuKernel, node: Node) -> None:
    failed = kernel.let(0, dtypes.bool_)
    with kernel.elements(*node.inputs) as (value,):
        kernel.assign(failed, failed | (value == 0))
    kernel.fail_if(failed)
