"""Turns a graph of recorded calls into a program of loops, by each primitive's `lower` rule.

    y = flip(x); z = sum(y * y)   ->   t = Map(mul, x[::-1], x[::-1]); z = Reduce(sum, t)

Each recorded value becomes a reference whose elements, taken in order, are that value's memory. So
a clone, a fill or a broadcast is only a reference, until a reader needs it laid out.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple, TypeGuard, cast

from rushlight._compiler import ir
from rushlight._compiler.ir import Ref, graph
from rushlight._compiler.ir.builder import formula
from rushlight._compiler.ir.graph import Number, Window
from rushlight._compiler.passes import complex_parts
from rushlight._compiler.passes.decomposition import decomposed, is_filled
from rushlight._compiler.passes.maxima import MaximaBuilder
from rushlight._core import dtypes
from rushlight._core.primitive import Operand, Plan, Primitive, Rule
from rushlight._core.scalars import Formula
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbolic, is_symbolic, split
from rushlight._primitives import copies, pointwise
from rushlight._primitives.families import Pointwise, Promote

Scalar = complex | Number | Symbolic  # an operand that is no tensor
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


class Lowering(MaximaBuilder):
    """Lowers one graph. After the graph's own inputs comes one more, the table of `slots`."""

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
            if isinstance(call, graph.Call) and call.plan.primitive.lower_into and uses[call] == 1:
                is_ours = self.rule_for(call.plan.primitive) is call.plan.primitive.lower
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
        where = self.place(target.offset // size, spec.shape, spec.strides, spec.dtype)
        refs = map(self.read, call.operands[1:])
        assert plan.primitive.lower_into is not None
        return plan.primitive.lower_into(self, whole, where, *refs, *plan.params)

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
        return _pointwise if isinstance(primitive, Pointwise) else primitive.lower

    def decomposition_of(self, call: graph.Call) -> Rule | None:
        has_numbers = any(isinstance(each, Number) for each in call.operands)
        primitive = call.plan.primitive
        return (
            None if has_numbers or not primitive.decomposes_if(call.plan) else primitive.decompose
        )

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
                return self.check(self.map(is_equal, [self.read(source), expected], dtypes.bool_))
        if (rule := self.decomposition_of(value)) and is_filled(value.plan):
            return self._decomposed(value, rule)
        self.label = value.plan.primitive.name
        plan, operands = value.plan, value.operands
        lowered = self._by_rule(plan, operands) or self._by_parts(plan, operands)
        return lowered or self._eager(plan, operands)

    def _by_parts(self, plan: Plan, operands: tuple[Operand, ...]) -> Ref | None:
        dtype = plan.spec.dtype
        is_known = dtype.is_complex and plan.primitive in complex_parts.PRIMITIVES
        if not (is_known and is_filled(plan)) or dtype in self.arithmetic:
            return None
        refs = [
            self.read(x)
            if isinstance(x, Window)
            else self.number(cast(Scalar, x), dtype if kind is complex else dtype.to_real())
            for x, kind in zip(operands, plan.operands, strict=True)
        ]
        return complex_parts.lowered(self, plan, refs)

    def _decomposed(self, call: graph.Call, rule: Rule) -> Ref:
        symbols = self.recorded.symbols
        with symbols.guarding_inequality(True) if symbols else contextlib.nullcontext():
            parts = decomposed(call.plan, call.operands, rule)
        for part in parts:
            self.values[part] = self.convert(part)
        return self.values[parts[-1]]

    def _by_rule(self, plan: Plan, operands: tuple[Operand, ...]) -> Ref | None:
        rule = self.rule_for(plan.primitive)
        if rule is None or not is_filled(plan):
            return None
        kinds = {each.dtype for each in (plan.spec, *plan.operands) if isinstance(each, Spec)}
        takes_halves = plan.primitive.only_moves or isinstance(plan.primitive, Pointwise)
        if not kinds <= self.arithmetic | (copies.HALVES if takes_halves else set()):
            is_fixed = not any(isinstance(each, (Number, Symbolic)) for each in operands)
            if not (is_fixed and plan.primitive.only_moves and len(kinds) == 1):
                return None
        refs = [self.read(each) if isinstance(each, Window) else each for each in operands]
        return rule(self, plan, *refs, *plan.params)

    def number(self, value: Scalar, dtype: dtypes.dtype) -> Ref:
        if not isinstance(value, (Number, Symbolic)):
            return super().number(value, dtype)
        ref = self.slot(value, dtype)
        is_truncated = ref.dtype is dtypes.float64 and dtype._kind == "i"
        return self.cast(self.cast(ref, dtypes.int64) if is_truncated else ref, dtype)

    def slot(self, source: Number | Symbolic, wanted: dtypes.dtype) -> Ref:
        """A run-time number. It has the wanted dtype if it can, so that no loop rounds a double."""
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

    def _eager(self, plan: Plan, operands: tuple[Operand, ...]) -> Ref:
        def is_input(operand: object) -> TypeGuard[Window]:
            return isinstance(operand, Window) and operand.value is not None

        inputs = [self.read(each, exact=True) for each in filter(is_input, operands)]
        op = ir.Eager(plan, tuple(... if is_input(each) else each for each in operands))
        return self.append(op, inputs, (plan.spec.numel,), plan.spec.dtype).whole()

    def _store(self, target: Window, source: Window) -> Ref:
        assert target.value is not None and source.value is not None
        spec, old = target.spec, self.values[target.value]
        if (
            source.spec.dtype is spec.dtype
            or {source.spec.dtype, spec.dtype} <= self.arithmetic | copies.HALVES
        ):
            new = self.cast(self.read(source), spec.dtype)
        else:
            cast = self._eager(copies.convert.plan((source.spec, spec.fresh())), (source,))
            new = cast.node.whole(spec.shape)
        nbytes, size = math.prod(old.shape) * old.dtype.itemsize, spec.dtype.itemsize
        if spec.is_dense and spec.span == nbytes:
            return new.in_order_of(spec)
        where = self.place(target.offset // size, spec.shape, spec.strides, spec.dtype)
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


def _pointwise(b: Lowering, plan: Plan, *operands: Ref | Scalar) -> Ref | None:
    """The lowering of the whole family, from a primitive's `scalar` formula."""
    primitive, common = plan.primitive, plan.common
    assert isinstance(primitive, Pointwise)
    own = primitive.formula
    if own is None or common.is_complex or common._kind not in primitive.scalar_kinds:
        return None
    return b.broadcast_map(*pointwise_map(b, plan, own, operands), plan.spec)


def pointwise_map(
    b: Lowering, plan: Plan, own: Formula, operands: Sequence[Ref | Scalar]
) -> tuple[ir.Map, list[Ref]]:
    """A pointwise call's map and its inputs. Half precision is computed in float32."""
    primitive, common, refs = plan.primitive, plan.common, []
    assert isinstance(primitive, Pointwise)
    wide = dtypes.for_arithmetic(common)
    for position, each in enumerate(operands):
        # A scalar keeps its digits in half-precision arithmetic, but is compared as a half.
        is_scalar = not getattr(each, "shape", ())
        first = wide if is_scalar and primitive.promote is not Promote.TO_BOOL else common
        ref = each if isinstance(each, Ref) else b.number(each, first)
        refs.append(ref if first is wide or position < primitive.conditions else b.cast(ref, first))
    is_sum = primitive is pointwise.add_derivatives
    return ir.Map(own, wide, primitive.conditions, adds_derivatives=is_sum), refs
