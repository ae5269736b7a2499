"""Turns a recorded graph into the compiler's own.

Each recorded value becomes a reference whose elements, taken in order, are that value's memory. So
a clone, a fill or a broadcast is only a reference, until a reader needs it laid out.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Set
from typing import Any, NamedTuple

from rushlight._compiler import ir
from rushlight._compiler.ir import Ref, graph
from rushlight._compiler.ir.builder import Builder, formula, place
from rushlight._compiler.ir.graph import Number, Window
from rushlight._compiler.passes.decomposition import decomposed, is_filled
from rushlight._core import dtypes, geometry
from rushlight._core.patterns import has_symbols
from rushlight._core.primitive import Plan, Primitive, Rule
from rushlight._core.scalars import Formula
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbolic, hint, is_symbolic, split
from rushlight._primitives import (
    connections,
    convolution,
    copies,
    indexing,
    matmul,
    pointwise,
    pooling,
    reductions,
    views,
)
from rushlight._primitives.families import Pointwise

_MAX_BATCH_DIMS = 4
# The dtypes that generated code computes in on every device.
_ARITHMETIC = frozenset((
    dtypes.bool_, dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64,
    dtypes.float32, dtypes.float64,
))  # fmt: skip
_IS_WITHIN = Formula(lambda index, low, end: (index >= low) & (index < end), 3)


class Slot(NamedTuple):
    """A place in the table of the numbers that change from run to run."""

    source: Number | Symbolic
    dtype: dtypes.dtype
    offset: int  # in bytes


def in_memory_order(ref: Ref, spec: Spec) -> Ref:
    """A result with the shape of `spec`, arranged as `spec` lays it out."""
    if spec.is_contiguous:
        return ref
    return ref.permuted(sorted(range(spec.ndim), key=lambda dim: -hint(spec.strides[dim])))


class Lowering(Builder):
    """After the graph's own inputs comes one more, the table of `slots`."""

    arithmetic: Set[dtypes.dtype] = _ARITHMETIC

    def __init__(self, recorded: graph.Graph) -> None:
        super().__init__()
        self.recorded = recorded
        self.values: dict[graph.Value, Ref] = {}
        self.slots: dict[tuple[Number | Symbolic, dtypes.dtype], Slot] = {}
        self._table = self.append(ir.Argument(recorded.input_count), (), (0,), dtypes.uint8)

    def lower(self) -> ir.Program:
        values, recorded = self.values, self.recorded
        in_place = self._scatters_into_views()
        for value in recorded.values:
            if isinstance(value, graph.Store) and value.source.value in in_place:
                values[value] = self._scatter_into(value.target, value.source.value)
            elif value not in in_place:
                values[value] = self.convert(value)
        commits = {values[old].node: values[new] for old, new in recorded.commits.items()}
        self._check_ahead({x for old, new in commits.items() for x in ir.patches(old, new.node)})
        return self.program([values[value] for value, _ in recorded.outputs], commits)

    def _scatters_into_views(self) -> set[graph.Value | None]:
        """The scatters whose only use is to be written back to a view that they were given."""
        values = self.recorded.values
        uses = Counter(window.value for value in values for window in graph.windows_of(value))
        uses.update(value for value, _ in self.recorded.outputs)
        found: set[graph.Value | None] = set()
        callers: set[graph.Value | None] = {x for x in values if isinstance(x, graph.Input)}
        for store in (value for value in values if isinstance(value, graph.Store)):
            call, spec = store.source.value, store.target.spec
            if store.target.value in callers:
                callers.add(store)
            elif isinstance(call, graph.Call) and call.plan.primitive is copies.copy_where:
                continue  # no other thread can see it, and a map fuses
            if (
                isinstance(call, graph.Call)
                and call.plan.primitive in _SCATTERS
                and uses[call] == 1
            ):
                is_ours = self.rule_for(call.plan.primitive) is RULES[call.plan.primitive]
                is_plain = is_ours and is_filled(call.plan) and spec.dtype in self.arithmetic
                if is_plain and call.operands[0] == store.target:
                    found.add(call)
        return found

    def _scatter_into(self, target: Window, call: graph.Value | None) -> Ref:
        assert isinstance(call, graph.Call) and target.value is not None
        spec, old, plan = target.spec, self.values[target.value], call.plan
        self.label, size = plan.primitive.name, spec.dtype.itemsize
        count, rest = split(math.prod(old.shape) * old.dtype.itemsize, size)
        if is_symbolic(rest) or rest:  # an input that tensors of different dtypes share
            self.values[call] = self.convert(call)
            return self._store(target, Window(call, 0, plan.spec))
        whole = self.read(Window(target.value, 0, spec.fresh((count,))))
        where = place(target.offset // size, spec.shape, spec.strides, spec.dtype)
        refs = map(self.read, call.operands[1:])
        return _SCATTERS[plan.primitive](self, whole, where, *refs, *plan.params)

    def _check_ahead(self, patches: set[ir.Node]) -> None:
        """Move the checks of indices out of partial writes, and out of what follows from them.

        Such a write is made straight in the caller's memory only if nothing after it can fail.
        """
        following = set(patches)
        for node in self.nodes.copy() if patches else ():
            if node not in patches and following.isdisjoint(ref.node for ref in node.inputs):
                continue
            following.add(node)
            if not isinstance(op := node.op, (ir.Gather, ir.Scatter)):
                continue
            self.label = node.label
            for index, (size, _) in zip(ir.indexed_operands(node, op)[2], op.axes, strict=True):
                ends = (self.number(end, dtypes.int64) for end in (-size * op.wraps, size))
                inputs = [index, *(end.expanded(index.shape) for end in ends)]
                fits = self.map(ir.Map(_IS_WITHIN, dtypes.int64), inputs, dtypes.bool_)
                self.node(ir.Check(), [fits.node.whole()], (), dtypes.bool_)
            node.op = dataclasses.replace(op, is_checked=True)

    def rule_for(self, primitive: Primitive) -> Callable[..., Ref | None] | None:
        return _pointwise if isinstance(primitive, Pointwise) else RULES.get(primitive)

    def decomposition_of(self, call: graph.Call) -> Rule | None:
        has_numbers = any(isinstance(each, Number) for each in call.operands)
        return None if has_numbers else call.plan.primitive.decompose

    def convert(self, value: graph.Value) -> Ref:
        match value:
            case graph.Input(index, nbytes):
                return self.append(ir.Argument(index), (), (nbytes,), dtypes.uint8).whole()
            case graph.Constant(array, spec):
                return self.node(ir.Data(array.tobytes()), (), spec.shape, spec.dtype).whole()
            case graph.Store(target, source):
                self.label = "copy"
                return self._store(target, source)
            case graph.SizeRead(source, size):
                self.label, expected = "check", self.number(size, dtypes.int64)
                is_equal = ir.Map(formula(pointwise.eq), dtypes.int64)
                return _check(
                    self, None, self.map(is_equal, [self.read(source), expected], dtypes.bool_)
                )
        if (rule := self.decomposition_of(value)) and is_filled(value.plan):
            return self._decomposed(value, rule)
        self.label = value.plan.primitive.name
        return self._by_rule(value.plan, value.operands) or self._eager(value.plan, value.operands)

    def _decomposed(self, call: graph.Call, rule: Rule) -> Ref:
        symbols = self.recorded.symbols
        with symbols.guarding_inequality(True) if symbols else contextlib.nullcontext():
            parts = decomposed(call.plan, call.operands, rule)
        for part in parts:
            self.values[part] = self.convert(part)
        return self.values[parts[-1]]

    def _by_rule(self, plan: Plan, operands: tuple[Any, ...]) -> Ref | None:
        rule = self.rule_for(plan.primitive)
        if rule is None or not is_filled(plan):
            return None
        kinds = {each.dtype for each in (plan.spec, *plan.operands) if isinstance(each, Spec)}
        if not kinds <= self.arithmetic:
            is_fixed = not any(isinstance(each, (Number, Symbolic)) for each in operands)
            if not (is_fixed and plan.primitive in _MOVES and len(kinds) == 1):
                return None
        refs = [self.read(each) if isinstance(each, Window) else each for each in operands]
        return rule(self, plan, *refs, *plan.params)

    def number(self, value: Any, dtype: dtypes.dtype) -> Ref:
        if not isinstance(value, (Number, Symbolic)):
            return super().number(value, dtype)
        ref = self.slot(value, dtype)
        is_truncated = ref.dtype is dtypes.float64 and dtype._kind == "i"
        return self.cast(self.cast(ref, dtypes.int64) if is_truncated else ref, dtype)

    def slot(self, source: Number | Symbolic, wanted: dtypes.dtype) -> Ref:
        """The table has the wanted dtype where it can, so that no loop has to round a double."""
        kind = source.kind if isinstance(source, Number) else type(source.hint)
        if kind is complex:
            dtype = dtypes.complex128
        elif kind is not float and not wanted._differentiable:
            dtype = dtypes.int64
        else:
            dtype = wanted if wanted is dtypes.float32 else dtypes.float64
        if (source, dtype) not in self.slots:
            offset = self._table.numel + -self._table.numel % dtype.itemsize
            self.slots[source, dtype] = Slot(source, dtype, offset)
            self._table.shape = (offset + dtype.itemsize,)
        return Ref(self._table, self.slots[source, dtype].offset // dtype.itemsize, (), (), dtype)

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
            return isinstance(operand, Window) and operand.value is not None

        inputs = [self.read(each, exact=True) for each in filter(is_input, operands)]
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
        if new.node is old.node:  # so that the write can be made in place
            new = self.copy(new, shared=False).whole(new.shape)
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
    common, own = plan.common, primitive.formula
    if own is None or common not in _ARITHMETIC or common._kind not in primitive.scalar_kinds:
        return None
    refs = [each if isinstance(each, Ref) else b.number(each, common) for each in operands]
    inputs = [in_memory_order(ref.expanded(spec.shape), spec) for ref in refs]
    op = ir.Map(
        own, common, primitive.conditions, adds_derivatives=primitive is pointwise.add_derivatives
    )
    return b.map(op, inputs, spec.dtype)


def _copy(b: Builder, plan: Plan, source: Any) -> Ref:
    spec = plan.spec
    ref = source if isinstance(source, Ref) else b.number(source, spec.dtype)
    return b.cast(in_memory_order(ref.expanded(spec.shape), spec), spec.dtype)


def _copy_where(b: Builder, plan: Plan, x: Ref, mask: Ref, source: Ref) -> Ref:
    inputs = [in_memory_order(ref.expanded(x.shape), plan.spec) for ref in (mask, source, x)]
    return b.map(ir.Map(formula(pointwise.where), x.dtype, 1), inputs, x.dtype)


def _arange(b: Builder, plan: Plan, count: int, device: Any) -> Ref:
    return b.node(ir.Iota(), (), (count,), plan.spec.dtype).whole()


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
    if (
        has_symbols(plan.params)
        or is_symbolic(*x.shape[2:])
        or (planned := pooling.native_job(plan)) is None
    ):
        return None
    job, table = planned
    taps = b.node(ir.Data(table.tobytes()), (), table.shape, dtypes.int32).whole()
    return b.node(ir.Fixed(job), [_contiguous(b, x), taps], plan.spec.shape, dtypes.int64).whole()


def _check(b: Builder, plan: Plan | None, condition: Ref, *_: Any) -> Ref:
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
    b: Builder, base: Ref, indexed: Indexed, source: Ref, wraps: bool, accumulate: bool
) -> Ref:
    held, indices, axes = indexed
    (target, *refs), _ = ir.coalesce([held, source.expanded(held.shape), *indices])
    op, inputs = ir.Scatter(target, axes, wraps, accumulate), [*ir.coalesce([base])[0], *refs]
    return b.node(op, inputs, (math.prod(base.shape),), base.dtype).whole()


def _index(b: Builder, plan: Plan, x: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps = rest
    return _gathered(b, _subscripted(x, indices, dim), wraps)


# A scatter's rule takes all the memory that it makes anew, and the place in that of its tensor.


def _index_put(b: Builder, base: Ref, where: Ref, values: Ref, *rest: Any) -> Ref:
    *indices, dim, wraps, accumulate = rest
    return _scattered(b, base, _subscripted(where, indices, dim), values, wraps, accumulate)


def _scatter(
    b: Builder, base: Ref, where: Ref, index: Ref, source: Ref, dim: int, accumulate: bool
) -> Ref:
    return _scattered(b, base, _elementwise(where, index, dim), source, False, accumulate)


def _masked(b: Builder, base: Ref, where: Ref, mask: Ref, source: Ref) -> Ref:
    (target, *refs), _ = ir.coalesce([where, source, mask.expanded(where.shape)])
    op = ir.Scatter(target, (), False, False, is_checked=True, is_masked=True)
    return b.node(
        op, [*ir.coalesce([base])[0], *refs], (math.prod(base.shape),), base.dtype
    ).whole()


def _into_a_copy(b: Builder, plan: Plan, x: Ref, *rest: Any) -> Ref:
    where = place(0, plan.spec.shape, plan.spec.strides, plan.spec.dtype)
    return _SCATTERS[plan.primitive](b, in_memory_order(x, plan.spec), where, *rest)


_SCATTERS: dict[Primitive, Callable[..., Ref]] = {
    indexing.index_put: _index_put,
    indexing.scatter: _scatter,
    copies.copy_where: _masked,
}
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
    connections.connect: lambda b, plan, value, x: _copy(b, plan, value),
    connections.connect_to_empty: lambda b, plan, value, x: _copy(b, plan, value),
    copies.copy_where: _copy_where,
    reductions.sum_: _reduction("sum"),
    reductions.amax: _reduction("max"),
    reductions.amin: _reduction("min"),
    matmul.matmul: _matmul,
    convolution.convolution: _convolution,
    convolution.to_input: _convolution,
    convolution.to_weight: _convolution,
    pooling.argmax_pool: _argmax_pool,
    indexing.index: _index,
    indexing.index_put: _into_a_copy,
    indexing.gather: lambda b, plan, x, index, dim: _gathered(
        b, _elementwise(x, index, dim), False
    ),
    indexing.scatter: _into_a_copy,
}
