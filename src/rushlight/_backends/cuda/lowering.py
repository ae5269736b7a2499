"""Lowering for a GPU. It has the CPU's rules, for more dtypes, and a few of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._backends.cuda.decompositions import DECOMPOSITIONS
from rushlight._backends.cuda.kernels import TYPES
from rushlight._backends.cuda.operations import Generate
from rushlight._compiler import ir
from rushlight._compiler.capture.recorder import is_decomposed, is_filled
from rushlight._compiler.ir import Ref, graph
from rushlight._compiler.passes import lowering
from rushlight._compiler.passes.decomposition import sketch
from rushlight._compiler.passes.lowering import in_memory_order
from rushlight.core import dtypes, hardware
from rushlight.core.primitive import Plan, Primitive
from rushlight.core.spec import Spec
from rushlight.primitives import (
    convolution,
    copies,
    digits,
    indexing,
    matmul,
    pairs,
    pointwise,
    pooling,
    random,
    special,
    spectra,
)
from rushlight.primitives.families import Pointwise, Promote

# Beside the primitives' own C, by the kind of dtype.
_INTEGER_FORMS: dict[Primitive, str] = {
    pointwise.floor_divide: "rl_quotient({0}, {1}) - rl_rounds_up({0}, {1})",
    pointwise.trunc_divide: "rl_quotient({0}, {1})",
    pointwise.remainder: "rl_rest({0}, {1}) + rl_rounds_up({0}, {1}) * {1}",
    pointwise.fmod: "rl_rest({0}, {1})",
    pointwise.pow_: "rl_whole_power({0}, {1})",
    digits.signbit: "{0} < 0",
    **dict.fromkeys((pointwise.floor, pointwise.ceil, pointwise.trunc, pointwise.round_), ir.COPY),
}
_FLOATING_FORMS: dict[Primitive, str] = {
    digits.signbit: "rl_copysign(({T})1, {0}) < 0",
    pointwise.modulus: "rl_abs({0})",
    special.lgamma: "rl_lgamma({0})",
}
_COMPLEX_ARITHMETIC = (
    pointwise.add, pointwise.addcdiv, pointwise.addcmul, pointwise.cube, pointwise.div,
    pointwise.eq, pointwise.lerp, pointwise.logical_not, pointwise.mul, pointwise.ne, pointwise.neg,
    pointwise.reciprocal, pointwise.square, pointwise.sub, pointwise.where, spectra.divide_nonzero,
)  # fmt: skip
_COMPLEX_FORMS: dict[Primitive, str] = {
    **{each: str(each.c) for each in _COMPLEX_ARITHMETIC},
    pointwise.isinf: "rl_abs({0}.re) == RL_INFINITY || rl_abs({0}.im) == RL_INFINITY",
    pointwise.modulus: "rl_abs({0})",
}
_FORMS = {"b": _INTEGER_FORMS, "i": _INTEGER_FORMS, "f": _FLOATING_FORMS, "c": _COMPLEX_FORMS}

_UNIT = "rl_unit(noise.first, {0})"
# An expression of a draw's settings, and the dtype of those, if it does not follow the result's.
_DRAWS: dict[Primitive, tuple[str, dtypes.dtype | None]] = {
    random.uniform: (f"{_UNIT} * ({{1}} - {{0}}) + {{0}}", None),
    random.normal: ("rl_normal(noise, {0}, {1})", None),
    random.log_normal: ("rl_exp(rl_normal(noise, {0}, {1}))", dtypes.float64),
    random.exponential: (f"-rl_log1p(-{_UNIT}) / {{0}}", dtypes.float64),
    random.cauchy: (f"{{0}} + {{1}} * rl_tan(3.141592653589793 * ({_UNIT} - 0.5))", dtypes.float64),
    random.geometric: (f"rl_floor(rl_log1p(-{_UNIT}) / rl_log1p(-{{0}})) + 1", dtypes.float64),
    random.integers: ("{0} + noise.first % ((uint64_t){1} - {0})", dtypes.int64),
    random.any_integers: ("noise.first % (uint64_t){0}", dtypes.int64),
}


class Scalar(NamedTuple):
    """A Python number that is an input, so that one program serves for every value."""

    value: graph.Input
    dtype: dtypes.dtype


def specs_of(plan: Plan) -> list[Spec]:
    return [plan.spec, *(each for each in plan.operands if isinstance(each, Spec))]


class Lowering(lowering.Lowering):
    """After the graph's own inputs comes one more, with a key from each of `generators`."""

    arithmetic = TYPES.keys()

    def __init__(self, recorded: graph.Graph) -> None:
        super().__init__()
        self.generators: list[Any] = []
        self._keys = self.append(ir.Argument(recorded.input_count), (), (0,), dtypes.uint8)
        # Keys are drawn ahead of the run, which is out of order if a later call draws by itself.
        self.draws_ahead = all(map(_can_draw_ahead, recorded.values))

    def convert(self, value: graph.Value) -> Ref:
        if not isinstance(value, graph.Call) or not is_filled(value.plan):
            return super().convert(value)
        plan, rule = value.plan, DECOMPOSITIONS.get(value.plan.primitive)
        is_wanted = rule is not None and plan.spec.device in hardware.devices
        if not is_wanted and (plan.primitive in _RULES or not is_decomposed(plan)):
            return super().convert(value)
        for each in sketch(plan, value.operands, rule):
            self.values[each] = self.convert(each)
        return self.values[each]

    def rule_for(self, primitive: Primitive) -> Callable[..., Ref | None] | None:
        return _pointwise if isinstance(primitive, Pointwise) else _RULES.get(primitive)

    def number(self, value: Any, dtype: dtypes.dtype) -> Ref:
        """A scalar stays in its own dtype, since the loop that reads it will cast it."""
        if isinstance(value, Scalar):
            return Ref(self.values[value.value].node, 0, (), (), value.dtype)
        return super().number(value, dtype)

    def key(self, generator: Any) -> Ref:
        self.generators.append(generator)
        self._keys.shape = (8 * len(self.generators),)
        return Ref(self._keys, len(self.generators) - 1, (), (), dtypes.int64)


def _can_draw_ahead(value: graph.Value) -> bool:
    if not isinstance(value, graph.Call) or not value.plan.primitive.is_random:
        return True
    plan = value.plan
    if plan.spec.device not in hardware.devices:  # another generator's
        return True
    fits = all(-(2**63) <= each < 2**63 for each in value.operands if isinstance(each, int))
    is_known = plan.primitive in _DRAWS or plan.primitive is random.permutation
    return (is_known and fits) or not plan.spec.numel


def _pointwise(b: Lowering, plan: Plan, *operands: Any) -> Ref | None:
    primitive, spec, common = plan.primitive, plan.spec, plan.common
    assert isinstance(primitive, Pointwise)
    own = primitive.c if common._kind in primitive.c_kinds else None
    expression, wide = own or _FORMS[common._kind].get(primitive), dtypes.for_arithmetic(common)
    if expression is None:
        return None
    refs = []
    for position, each in enumerate(operands):
        # A scalar keeps its digits in half-precision arithmetic, but is compared as a half.
        is_scalar = not getattr(each, "shape", ())
        first = wide if is_scalar and primitive.promote is not Promote.TO_BOOL else common
        ref = each if isinstance(each, Ref) else b.number(each, first)
        refs.append(ref if first is wide or position < primitive.conditions else b.cast(ref, first))
    if primitive.can_fail and common._kind == "i":
        is_nonzero = b.map(ir.Map("{0} != 0", common), refs[1:], dtypes.bool_)
        b.node(ir.Check(), ir.coalesce([is_nonzero])[0], (), dtypes.bool_)
    inputs = [in_memory_order(ref.expanded(spec.shape), spec) for ref in refs]
    return b.map(ir.Map(expression, wide, primitive.conditions), inputs, spec.dtype)


def _mapping(expression: str) -> Callable[..., Ref]:
    def rule(b: Lowering, plan: Plan, *operands: Ref) -> Ref:
        inputs = [in_memory_order(ref.expanded(plan.spec.shape), plan.spec) for ref in operands]
        op = ir.Map(expression, dtypes.for_arithmetic(operands[0].dtype))
        return b.map(op, inputs, plan.spec.dtype)

    return rule


def _conjugate(b: Lowering, plan: Plan, x: Ref) -> Ref:
    return _mapping("rl_conjugate({0})" if x.dtype.is_complex else ir.COPY)(b, plan, x)


def _matmul(b: Lowering, plan: Plan, x: Ref, y: Ref) -> Ref:
    wide = dtypes.for_arithmetic(x.dtype)
    return b.cast(b.product(b.cast(x, wide), b.cast(y, wide)), x.dtype)


def _arange(b: Lowering, plan: Plan, count: int, device: Any) -> Ref:
    return b.node(Generate("i", dtypes.int64), (), (count,), dtypes.int64).whole()


def _draw(b: Lowering, plan: Plan, generator: Any, *arguments: Any) -> Ref | None:
    spec, (expression, dtype) = plan.spec, _DRAWS[plan.primitive]
    if spec.device not in hardware.devices or not b.draws_ahead:
        return None
    dtype = dtype or dtypes.for_arithmetic(spec.dtype)
    settings = [x if isinstance(x, Ref) else b.number(x, dtype) for x in arguments[:-1]]
    op = Generate(expression, dtype, is_draw=True)
    values = b.node(op, [b.key(generator), *settings], (spec.numel,), spec.dtype).whole()
    if plan.primitive is not random.uniform:
        return values
    # Rounding may reach the upper bound, which is excluded.
    ends = [b.cast(each, spec.dtype).expanded(values.shape) for each in settings]
    return b.map(ir.Map("{0} == {2} ? {1} : {0}", dtype), [values, *ends], spec.dtype)


def _scatter(rule: Callable[..., Ref | None]) -> Callable[..., Ref | None]:
    """Threads write in no fixed order. They add atomically, which only the wider dtypes can."""

    def scatter(b: Lowering, plan: Plan, x: Ref, *arguments: Any) -> Ref | None:
        dtype, accumulates = x.dtype, plan.params[-1]
        is_exact = accumulates and not dtype._differentiable
        if hardware.is_deterministic and not is_exact and plan.spec.device in hardware.devices:
            return None
        if not accumulates or dtype.itemsize >= 4 or dtype is dtypes.bool_:
            return rule(b, plan, x, *arguments)
        wide = dtypes.float32 if dtype.is_floating_point else dtypes.int32
        position = 0 if plan.primitive is indexing.index_put else 1
        widened = [b.cast(x, wide) if at == position else x for at, x in enumerate(arguments)]
        total = rule(b, plan, b.cast(x, wide), *widened)
        return total and b.cast(total, dtype)

    return scatter


_ONLY_IN_C = (
    convolution.convolution,
    convolution.to_input,
    convolution.to_weight,
    pooling.argmax_pool,
)
_RULES: dict[Primitive, Callable[..., Ref | None]] = {
    **{each: rule for each, rule in lowering.RULES.items() if each not in _ONLY_IN_C},
    **dict.fromkeys(_DRAWS, _draw),
    copies.arange: _arange,
    copies.conj: _conjugate,
    indexing.index_put: _scatter(lowering.RULES[indexing.index_put]),
    indexing.scatter: _scatter(lowering.RULES[indexing.scatter]),
    matmul.matmul: _matmul,
    pairs.complex_: _mapping("rl_complex<{T}>({0}, {1})"),
}
