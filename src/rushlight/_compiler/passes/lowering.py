"""Turns a recorded graph into the compiler's own.

Each recorded value becomes a reference whose elements, taken in order, are that value's memory. So
a clone, a fill or a broadcast is only a reference, until a reader needs it laid out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Set
from typing import Any

from rushlight._backends.cpu.printer import ARITHMETIC
from rushlight._compiler import ir
from rushlight._compiler.ir import Ref, graph
from rushlight._compiler.ir.builder import Builder, place
from rushlight._compiler.ir.graph import Number, Window
from rushlight.core import dtypes, geometry
from rushlight.core.primitive import Plan, Primitive
from rushlight.core.spec import Spec
from rushlight.primitives import convolution, copies, indexing, matmul, pooling, reductions, views
from rushlight.primitives.families import Pointwise

_MAX_BATCH_DIMS = 4


def in_memory_order(ref: Ref, spec: Spec) -> Ref:
    """A result with the shape of `spec`, arranged as `spec` lays it out."""
    if spec.is_contiguous:
        return ref
    return ref.permuted(sorted(range(spec.ndim), key=lambda dim: -spec.strides[dim]))


class Lowering(Builder):
    arithmetic: Set[dtypes.dtype] = ARITHMETIC.keys()

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[graph.Value, Ref] = {}

    def lower(self, recorded: graph.Graph) -> ir.Program:
        values = self.values
        for value in recorded.values:
            values[value] = self.convert(value)
        commits = {values[old].node: values[new] for old, new in recorded.commits.items()}
        return self.program([values[value] for value, _ in recorded.outputs], commits)

    def rule_for(self, primitive: Primitive) -> Callable[..., Ref | None] | None:
        return _pointwise if isinstance(primitive, Pointwise) else RULES.get(primitive)

    def convert(self, value: graph.Value) -> Ref:
        match value:
            case graph.Input(index, nbytes):
                return self.append(ir.Argument(index), (), (nbytes,), dtypes.uint8).whole()
            case graph.Constant(array, spec):
                return self.node(ir.Data(array.tobytes()), (), spec.shape, spec.dtype).whole()
            case graph.Store(target, source):
                self.label = "copy"
                return self._store(target, source)
            case graph.Call(plan, operands):
                self.label = plan.primitive.name
                specs = [plan.spec, *(each for each in plan.operands if isinstance(each, Spec))]
                rule, result = self.rule_for(plan.primitive), None
                if rule is not None and all(spec.numel for spec in specs):
                    is_plain = all(spec.dtype in self.arithmetic for spec in specs)
                    is_copy = plan.primitive in _MOVES and len({spec.dtype for spec in specs}) == 1
                    if is_plain or (is_copy and not any(isinstance(x, Number) for x in operands)):
                        refs = [self.read(x) if isinstance(x, Window) else x for x in operands]
                        result = rule(self, plan, *refs, *plan.params)
                return result or self._eager(plan, operands)

    def number(self, value: Any, dtype: dtypes.dtype) -> Ref:
        if not isinstance(value, Number):
            return super().number(value, dtype)
        # No loop should have to round a double for each element.
        held = dtype if dtype is dtypes.float32 else dtypes.float64
        table = self.values[value.tables[held is dtypes.float32]]
        ref = Ref(table.node, value.position, (), (), held)
        is_integer = not (dtype.is_floating_point or dtype is dtypes.bool_)
        return self.cast(self.cast(ref, dtypes.int64) if is_integer else ref, dtype)

    def read(self, window: Window, exact: bool = False) -> Ref:
        """With `exact`, the reference has the strides that the window was recorded with."""
        assert window.value is not None
        inner, spec = self.values[window.value], window.spec
        size = spec.dtype.itemsize
        if not inner.is_contiguous or inner.offset * inner.dtype.itemsize % size:
            if inner.dtype is spec.dtype and not exact:
                ref = ir.compose(inner, window.offset // size, spec.shape, spec.strides)
                if ref is not None:
                    return ref
            inner = self.copy(inner).whole()
        offset = (inner.offset * inner.dtype.itemsize + window.offset) // size
        strides = tuple(stride // size for stride in spec.byte_strides)
        return Ref(inner.node, offset, spec.shape, strides, spec.dtype)

    def _eager(self, plan: Plan, operands: tuple[Any, ...]) -> Ref:
        def is_input(operand: Any) -> bool:
            is_filled = isinstance(operand, Window) and operand.value is not None
            return is_filled or isinstance(operand, Number)

        inputs = [
            self.read(x, exact=True) if isinstance(x, Window) else self.number(x, dtypes.float64)
            for x in filter(is_input, operands)
        ]
        op = ir.Eager(plan, tuple(... if is_input(each) else each for each in operands))
        return self.append(op, inputs, (plan.spec.numel,), plan.spec.dtype).whole()

    def _store(self, target: Window, source: Window) -> Ref:
        assert target.value is not None and source.value is not None
        spec, old = target.spec, self.values[target.value]
        if source.spec.dtype is spec.dtype or {source.spec.dtype, spec.dtype} <= self.arithmetic:
            new = self.cast(self.read(source), spec.dtype)
        else:
            cast = self._eager(copies.convert.plan((source.spec, spec.fresh())), (source,))
            new = cast.node.whole(spec.shape)
        nbytes, size = math.prod(old.shape) * old.dtype.itemsize, spec.dtype.itemsize
        if spec.is_dense and spec.span == nbytes:
            return in_memory_order(new, spec)
        where = place(target.offset // size, spec.shape, spec.strides, spec.dtype)
        if nbytes % size:  # an input that tensors of different dtypes share
            new, where = _as_bytes(self.copy(new).whole(spec.shape)), _as_bytes(where)
        if old.dtype is not new.dtype:
            flat = spec.fresh((nbytes // new.dtype.itemsize,), new.dtype)
            old = self.read(Window(target.value, 0, flat))
        return self.overwrite(old, where, new)


def _as_bytes(ref: Ref) -> Ref:
    size = ref.dtype.itemsize
    strides = (*(stride * size for stride in ref.strides), 1)
    return Ref(ref.node, ref.offset * size, (*ref.shape, size), strides, dtypes.uint8)


# A rule takes references for tensors, then the parameters. It returns the result in memory order,
# or None to leave the primitive to its eager kernel.


def _pointwise(b: Builder, plan: Plan, *operands: Any) -> Ref | None:
    primitive, spec = plan.primitive, plan.spec
    assert isinstance(primitive, Pointwise)
    common = primitive.common_dtype(plan)
    if primitive.c is None or common not in ARITHMETIC or common._kind not in primitive.c_kinds:
        return None
    refs = [each if isinstance(each, Ref) else b.number(each, common) for each in operands]
    inputs = [in_memory_order(ref.expanded(spec.shape), spec) for ref in refs]
    return b.map(ir.Map(primitive.c, common, primitive.conditions), inputs, spec.dtype)


def _copy(b: Builder, plan: Plan, source: Any) -> Ref:
    spec = plan.spec
    ref = source if isinstance(source, Ref) else b.number(source, spec.dtype)
    return b.cast(in_memory_order(ref.expanded(spec.shape), spec), spec.dtype)


def _arange(b: Builder, plan: Plan, count: int, device: Any) -> Ref:
    return b.node(ir.Data(plan.kernel().tobytes()), (), (count,), plan.spec.dtype).whole()


def _flip(b: Builder, plan: Plan, x: Ref, dims: tuple[int, ...]) -> Ref:
    last = sum((x.shape[dim] - 1) * x.strides[dim] for dim in dims)
    strides = tuple(-stride if dim in dims else stride for dim, stride in enumerate(x.strides))
    return in_memory_order(x._replace(offset=x.offset + last, strides=strides), plan.spec)


def _cat(b: Builder, plan: Plan, *arguments: Any) -> Ref:
    *parts, dim = arguments
    spec, pieces, start = plan.spec, [], 0
    for part in parts:
        pieces.append(
            (part, place(start * spec.strides[dim], part.shape, spec.strides, spec.dtype))
        )
        start += part.shape[dim]
    return b.assemble(pieces, spec.numel, has_base=False)


def _view_scatter(b: Builder, plan: Plan, x: Ref, source: Ref, view: Primitive, params: Any) -> Ref:
    spec = plan.spec
    window = views.scatter_window(spec, view, params)
    target = place(window.shift // spec.dtype.itemsize, source.shape, window.spec.strides, x.dtype)
    return b.overwrite(in_memory_order(x, spec), target, b.cast(source, x.dtype))


def _reduction(kind: str) -> Callable[..., Ref]:
    return lambda b, plan, x, dims, keepdim: b.reduce(kind, x, dims, plan.spec.dtype)


def _matmul(b: Builder, plan: Plan, x: Ref, y: Ref) -> Ref | None:
    is_supported = x.dtype.is_floating_point and len(x.shape) - 2 <= _MAX_BATCH_DIMS
    return b.product(x, y) if is_supported else None


def _contiguous(b: Builder, ref: Ref) -> Ref:
    return ref if ref.is_contiguous else b.copy(ref).whole(ref.shape)


def _convolution(b: Builder, plan: Plan, first: Ref, second: Ref, *_: Any) -> Ref | None:
    spec, x_strides = plan.spec, first.strides
    if plan.primitive is convolution.to_input:
        first, x_strides = _contiguous(b, first), spec.strides
    job = convolution.native_job(plan, x_strides)
    if job is None:
        return None
    return b.node(ir.Fixed(job), [first, _contiguous(b, second)], spec.shape, spec.dtype).whole()


def _argmax_pool(b: Builder, plan: Plan, x: Ref, *_: Any) -> Ref | None:
    if (planned := pooling.native_job(plan)) is None:
        return None
    job, table = planned
    taps = b.node(ir.Data(table.tobytes()), (), table.shape, dtypes.int32).whole()
    return b.node(ir.Fixed(job), [_contiguous(b, x), taps], plan.spec.shape, dtypes.int64).whole()


def _check(b: Builder, plan: Plan, condition: Ref, *_: Any) -> Ref:
    b.node(ir.Check(), ir.coalesce([condition])[0], (), dtypes.bool_)
    return b.number(True, dtypes.bool_)


Indexed = tuple[Ref, list[Ref], tuple[tuple[int, int], ...]]


def _subscripted(x: Ref, indices: list[Ref], dim: int) -> Indexed:
    """`x` held at position 0 of the indexed axes, the indices in that shape, and those axes."""
    picked, end = geometry.broadcast(*(index.shape for index in indices)), dim + len(indices)
    shape = (*x.shape[:dim], *picked, *x.shape[end:])
    held = x.laid(shape, (*x.strides[:dim], *[0] * len(picked), *x.strides[end:]))
    before, after = [0] * dim, [0] * (len(x.shape) - end)
    spread = [
        each.laid(shape, (*before, *each.expanded(picked).strides, *after)) for each in indices
    ]
    return held, spread, tuple(zip(x.shape[dim:end], x.strides[dim:end], strict=True))


def _elementwise(x: Ref, index: Ref, dim: int) -> Indexed:
    held = x.laid(index.shape, geometry.replaced(x.strides, dim, 0))
    return held, [index], ((x.shape[dim], x.strides[dim]),)


def _gathered(b: Builder, indexed: Indexed, wraps: bool) -> Ref:
    held, indices, axes = indexed
    refs, _ = ir.coalesce([held, *indices])
    return b.node(ir.Gather(axes, wraps), refs, refs[0].shape, held.dtype).whole()


def _scattered(
    b: Builder, plan: Plan, x: Ref, indexed: Indexed, source: Ref, wraps: bool, accumulate: bool
) -> Ref:
    held, indices, axes = indexed
    (target, *refs), _ = ir.coalesce([held, source.expanded(held.shape), *indices])
    inputs = [*ir.coalesce([in_memory_order(x, plan.spec)])[0], *refs]
    op = ir.Scatter(target, axes, wraps, accumulate)
    return b.node(op, inputs, (plan.spec.numel,), x.dtype).whole()


def _result_place(plan: Plan) -> Ref:
    return place(0, plan.spec.shape, plan.spec.strides, plan.spec.dtype)


def _index(b: Builder, plan: Plan, x: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps = rest
    return _gathered(b, _subscripted(x, indices, dim), wraps)


def _index_put(b: Builder, plan: Plan, x: Ref, values: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps, accumulate = rest
    indexed = _subscripted(_result_place(plan), indices, dim)
    return _scattered(b, plan, x, indexed, values, wraps, accumulate)


def _scatter(
    b: Builder, plan: Plan, x: Ref, index: Ref, source: Ref, dim: int, accumulate: bool
) -> Ref:
    indexed = _elementwise(_result_place(plan), index, dim)
    return _scattered(b, plan, x, indexed, source, False, accumulate)


# These only move bits, so within one dtype they need no arithmetic on it.
_MOVES: dict[Primitive, Callable[..., Ref | None]] = {
    copies.full: lambda b, plan, value, spec: _copy(b, plan, value),
    copies.full_like: lambda b, plan, x, value, spec: _copy(b, plan, value),
    copies.convert: lambda b, plan, x, spec: _copy(b, plan, x),
    copies.copy: lambda b, plan, x, source: _copy(b, plan, source),
    copies.cat: _cat,
    copies.flip: _flip,
    views.view_scatter: _view_scatter,
}
RULES: dict[Primitive, Callable[..., Ref | None]] = {
    **_MOVES,
    copies.arange: _arange,
    copies.check_values: _check,
    reductions.sum_: _reduction("sum"),
    reductions.amax: _reduction("max"),
    reductions.amin: _reduction("min"),
    matmul.matmul: _matmul,
    convolution.convolution: _convolution,
    convolution.to_input: _convolution,
    convolution.to_weight: _convolution,
    pooling.argmax_pool: _argmax_pool,
    indexing.index: _index,
    indexing.index_put: _index_put,
    indexing.gather: lambda b, plan, x, index, dim: _gathered(
        b, _elementwise(x, index, dim), False
    ),
    indexing.scatter: _scatter,
}
