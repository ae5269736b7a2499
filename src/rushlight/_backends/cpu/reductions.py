"""Generates the CPU's reductions, with the maps that are fused into them, and its scans.

sum(x * x, 1)  ->  for (i...) { for (j...) t[j % 16] += x[i][j] * x[i][j]; out[i] = sum of t; }
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

from rushlight._backends import tuning
from rushlight._backends.common import evaluate_fused, identity_of
from rushlight._backends.cpu.loops import START, CpuKernel, arithmetic_of, in_order_of_use, is_short
from rushlight._compiler import ir
from rushlight._compiler.ir import Node, Ref
from rushlight._compiler.ir.builder import formula
from rushlight._compiler.ir.kernel import Hint
from rushlight._compiler.passes.fusion import Step
from rushlight._compiler.tuning import MAX_TINY_PRODUCT, MIN_TINY_BATCH
from rushlight._core import dtypes, scalars
from rushlight._core.scalars import Expression
from rushlight._core.symbolic import hint, is_symbolic
from rushlight._primitives import pointwise


def with_tiny_products_as_sums(nodes: list[Node]) -> list[Node]:
    """The library's product takes longer to start on a 3 x 3 matrix than a loop takes to finish."""
    made = []
    for node in nodes:
        if isinstance(node.op, ir.Product) and node.inputs[0].shape[-1] > 1:
            shape = *node.shape, node.inputs[0].shape[-1]
            each, count = math.prod(shape[-3:]), hint(math.prod(shape[:-3]))
            if not is_symbolic(each) and each <= MAX_TINY_PRODUCT and count >= MIN_TINY_BATCH:
                refs, _ = ir.coalesce(ir.factors_of(node))
                multiply = ir.Map(formula(pointwise.mul), node.dtype)
                made.append(Node(multiply, refs, refs[0].shape, node.dtype, node.label))
                (terms,), reduced = ir.coalesce(
                    [made[-1].whole(shape)], [False] * len(node.shape) + [True]
                )
                node.op, node.inputs = ir.Reduce("sum", tuple(reduced)), [terms]
        made.append(node)
    return made


class _Reduction:
    """An outer reduction if the last kept dimension is contiguous, else an inner one."""

    def __init__(self, kernel: CpuKernel, step: Step) -> None:
        *maps, node = step.nodes
        op, (source,) = node.op, node.inputs
        assert isinstance(op, ir.Reduce)
        self.kernel, self.kind, self.total = kernel, op.kind, ir.accumulator(node)
        self.parts, self.part_size = op.parts, math.prod(node.shape[1:])
        self.inputs, stores = in_order_of_use(maps), [x for x in step.writes if x is not node]
        self.maps = Step(maps, step.shape, 0, [], [*stores, source.node])
        used = dict.fromkeys(itertools.chain(*self.inputs) if maps else [source])
        self.loads = [ref for ref in used if ref.node not in maps]
        sizes = [1 if gone else size for size, gone in zip(source.shape, op.reduced, strict=True)]
        refs = [source, node.whole(tuple(sizes)).expanded(source.shape), *self.loads]
        if maps:
            refs = [ref.refined(step.shape) for ref in refs] + [x.whole(step.shape) for x in stores]
        (self.source, *self.refs), _ = ir.coalesce(refs)
        self.pointers: list[Expression] = [kernel.pointer(ref) for ref in self.refs]
        self.shape, strides = self.source.shape, self.refs[0].strides
        self.kept = [dim for dim, stride in enumerate(strides) if stride]
        reduced = (dim for dim, stride in enumerate(strides) if not stride)
        self.reduced = sorted(reduced, key=lambda dim: -abs(hint(self.source.strides[dim])))
        self.positions: list[Expression] = [kernel.size(0)] * len(self.shape)
        self.ranges: dict[int, tuple[Expression, Expression]] = {}  # of the part
        kernel.work = (1 + arithmetic_of(step.nodes) + len(self.loads)) * math.prod(self.shape)

    def write(self) -> None:
        kept = self.kept
        with self._part() as is_part:
            if (
                kept
                and not is_part
                and is_short(math.prod(self.shape[dim] for dim in self.reduced))
            ):
                self._unrolled()
            elif kept and self.source.strides[kept[-1]] in (1, -1):
                with self._loops(kept[:-1], not is_part):
                    self._outer(kept[-1], is_outermost=len(kept) == 1 and not is_part)
            else:
                with self._loops(kept, not is_part):
                    self._inner(self.reduced[-1])

    @contextlib.contextmanager
    def _part(self) -> Iterator[bool]:
        """Narrow the first dimension to a part, if there are parts."""
        kernel = self.kernel
        if self.parts is None:
            yield False
            return
        with kernel.loops([] if kernel.blocks else [self.parts], is_outer=True) as positions:
            if kernel.blocks:
                part = START / kernel.size(kernel.blocks.block)
                stop, start = kernel.bounds(self.shape[0], is_outer=True)
            else:
                (part,), size, count = positions, kernel.size(self.shape[0]), self.parts
                stop, start = (part + 1) * size / count, part * size / count
            self.ranges[0] = kernel.let(stop), kernel.let(start)
            self.pointers[0] = kernel.let(self.pointers[0] + part * kernel.size(self.part_size))
            yield True

    def _range(self, dim: int, is_outermost: bool = False) -> tuple[Expression, Expression]:
        """The end and the start."""
        return self.ranges.get(dim) or self.kernel.bounds(self.shape[dim], is_outermost)

    @contextlib.contextmanager
    def _loops(
        self, dims: Sequence[int], is_outermost: bool = False, last: Hint = Hint.NONE
    ) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for dim in dims:
                bounds = self._range(dim, is_outermost and dim == dims[0])
                loop = self.kernel.loop(*bounds, hint=last if dim == dims[-1] else Hint.NONE)
                self.positions[dim] = stack.enter_context(loop)
            yield

    @contextlib.contextmanager
    def _block(self, dim: int, first: Expression, length: Expression | int) -> Iterator[Expression]:
        with self.kernel.vector_loop(length) as lane:
            self.positions[dim] = first + lane
            yield lane

    def _element(self, at: int) -> Expression:
        """Of the result, then of each load, and then of each store."""
        return self.pointers[at][self.kernel.offset(self.positions, self.refs[at].strides)]

    def _term(self) -> Expression:
        kernel = self.kernel
        loaded: list[Expression] = [
            kernel.let(self._element(1 + at)) for at in range(len(self.loads))
        ]
        if not self.maps.nodes:
            return kernel.let(loaded[0], self.total)
        values = dict[Ref | Node, Expression](zip(self.loads, loaded, strict=True))
        *stored, term = evaluate_fused(kernel, self.maps, self.inputs, values)
        for at, value in enumerate(stored, 1 + len(loaded)):
            kernel.assign(self._element(at), value)
        return kernel.let(term, self.total)

    def _add(self, total: Expression, value: Expression) -> None:
        self.kernel.assign(total, ir.COMBINE[self.kind](total, value))

    def _unrolled(self) -> None:
        with self._loops(self.kept, True, Hint.INDEPENDENT):
            total = self.kernel.let(identity_of(self.kind, self.total), self.total)
            for place in itertools.product(*(range(self.shape[dim]) for dim in self.reduced)):
                for dim, at in zip(self.reduced, place, strict=True):
                    self.positions[dim] = self.kernel.size(at)
                self._add(total, self._term())
            self.kernel.assign(self._element(0), total)

    def _outer(self, inner: int, is_outermost: bool) -> None:
        kernel, size = self.kernel, self.shape[inner]
        most = tuning.OUTER_ACCUMULATORS if is_outermost else tuning.ROW_ACCUMULATORS
        is_one_block = not is_symbolic(size) and size <= most
        width = size if is_one_block else most
        stop, start = self._range(inner, is_outermost and not is_one_block)
        with kernel.loop(stop, start, width) as block:
            totals = kernel.array(self.total, width)
            length = width if is_one_block else kernel.let(scalars.minimum(stop - block, width))
            with self._block(inner, block, length) as lane:
                kernel.assign(totals[lane], identity_of(self.kind, self.total))
            with self._loops(self.reduced), self._block(inner, block, length) as lane:
                self._add(totals[lane], self._term())
            with self._block(inner, block, length) as lane:
                kernel.assign(self._element(0), totals[lane])

    def _inner(self, inner: int) -> None:
        kernel, size = self.kernel, self.shape[inner]
        is_literal = not is_symbolic(size) and inner not in self.ranges
        width = max(lanes for least, lanes in tuning.INNER_ACCUMULATORS if hint(size) >= least)
        while is_literal and width > size:
            width //= 2
        (stop, start), totals = self._range(inner), kernel.array(self.total, width)
        with kernel.loop(width) as lane:
            kernel.assign(totals[lane], identity_of(self.kind, self.total))
        rest = size % width if is_literal else kernel.let((stop - start) % width)
        with self._loops(self.reduced[:-1]):
            with (
                kernel.loop(stop - rest, start, width) as at,
                self._block(inner, at, width) as lane,
            ):
                self._add(totals[lane], self._term())
            if isinstance(rest, Expression) or rest:
                with self._block(inner, stop - rest, rest) as lane:
                    self._add(totals[lane], self._term())
        while width := width // 2:
            with kernel.vector_loop(width) as lane:
                self._add(totals[lane], totals[lane + width])
        kernel.assign(self._element(0), totals[0])


def reduction(kernel: CpuKernel, step: Step) -> None:
    _Reduction(kernel, step).write()


def scan(kernel: CpuKernel, node: Node, op: ir.Scan) -> None:
    """The dimensions after the scanned one are vectors, a block at a time."""
    (source,), dim = node.inputs, op.dim
    result, shape = node.whole(source.shape), source.shape
    is_sum = op.kind == "sum"
    total = dtypes.float64 if is_sum and node.dtype.is_floating_point else node.dtype
    read, written, is_last = kernel.pointer(source), kernel.pointer(result), dim == len(shape) - 1
    outer = [at for at in range(len(shape) - 1) if at != dim]
    width, kernel.work = 1 if is_last else tuning.OUTER_ACCUMULATORS, 4 * node.numel
    with kernel.loops([shape[at] for at in outer], is_outer=True) as places:
        stop, start = kernel.bounds(1 if is_last else shape[-1], is_outer=not outer)
        with kernel.loop(stop, start, width) as block:
            totals = kernel.array(total, width)
            length = 1 if is_last else kernel.let(scalars.minimum(stop - block, width))
            with kernel.vector_loop(length) as lane:
                kernel.assign(totals[lane], -0.0 if is_sum else identity_of(op.kind, total))
            with kernel.loop(shape[dim]) as time, kernel.vector_loop(length) as lane:
                positions = [*places[:dim], time, *places[dim:], block + lane]
                term = kernel.let(read[kernel.offset(positions, source.strides)], total)
                kernel.assign(totals[lane], ir.COMBINE[op.kind](totals[lane], term))
                kernel.assign(written[kernel.offset(positions, result.strides)], totals[lane])
