"""Lowers a graph for a GPU, with the CPU's rules for more dtypes, and a few of its own.

normal(generator, 0.0, 1.0)  ->  Draw(normal, key, 0.0, 1.0), with a new key on each run
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._backends import tuning
from rushlight._backends.arrays.generator import Generator
from rushlight._backends.cuda.decompositions import DECOMPOSITIONS
from rushlight._backends.cuda.loops import Draw
from rushlight._backends.cuda.preparation import Gemm, is_for_cublas
from rushlight._backends.cuda.printer import DTYPES
from rushlight._compiler import ir
from rushlight._compiler.ir import Ref, graph
from rushlight._compiler.passes import lowering
from rushlight._core import dtypes, hardware, scalars
from rushlight._core.primitive import Plan, Primitive, Rule
from rushlight._core.scalars import Expression, Formula, Machine, Operation
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbolic, hint
from rushlight._primitives import (
    complex_numbers,
    copies,
    floating_point,
    indexing,
    matmul,
    pointwise,
    random,
    safe_division,
    special,
)
from rushlight._primitives.families import Pointwise, Scalar

_Number = lowering.Scalar
_quotient, _rest, _whole_power = map(Operation, ("quotient", "rest", "whole_power"))
_rounds_up = Operation("rounds_up", result=dtypes.bool_)
_lgamma, _conjugated = Operation("lgamma", is_costly=True), Operation("conjugate")
_bits = Operation("bits", result=Machine.WORD)


def _real(name: str, z: Expression) -> Expression:
    """A real function of a complex number."""
    assert isinstance(z.type, dtypes.dtype)
    return Operation(name, result=z.type.to_real())(z)


def _pair(real: Expression, imaginary: Expression) -> Expression:
    assert isinstance(real.type, dtypes.dtype)
    return Operation("pair", result=real.type.to_complex())(real, imaginary)


def _has_infinite_part(z: Expression) -> Expression:
    real, imaginary = (scalars.abs_(_real(part, z)) == math.inf for part in ("real", "imaginary"))
    return real | imaginary


def _formulas(table: dict[Pointwise, Scalar]) -> dict[Primitive, Formula | None]:
    return {each: Formula(table[each], len(each.operand_names)) for each in table}


_ROUNDINGS = pointwise.floor, pointwise.ceil, pointwise.trunc, pointwise.round_
# Beside the primitives' own formulas, by the kind of dtype.
_INTEGER_FORMULAS = _formulas({
    pointwise.floor_divide: lambda x, y: _quotient(x, y) - _rounds_up(x, y),
    pointwise.trunc_divide: _quotient,
    pointwise.remainder: lambda x, y: _rest(x, y) + y * _rounds_up(x, y),
    pointwise.fmod: _rest,
    pointwise.pow_: _whole_power,
    floating_point.signbit: lambda x: x < 0,
}) | dict.fromkeys(_ROUNDINGS, ir.COPY)  # fmt: skip
_FLOATING_FORMULAS = _formulas({
    floating_point.signbit: lambda x: scalars.copysign(1, x) < 0,
    pointwise.modulus: scalars.abs_,
    special.lgamma: _lgamma,
})  # fmt: skip
_COMPLEX_ARITHMETIC = (
    pointwise.add, pointwise.addcdiv, pointwise.addcmul, pointwise.cube, pointwise.div,
    pointwise.eq, pointwise.lerp, pointwise.logical_not, pointwise.mul, pointwise.ne, pointwise.neg,
    pointwise.reciprocal, pointwise.square, pointwise.sub, pointwise.where,
    pointwise.add_derivatives, pointwise.first_power, pointwise.square_in_a_formula,
    pointwise.fill_by_constant, safe_division.change_quotient, safe_division.gradient_quotient,
)  # fmt: skip
_COMPLEX_FORMULAS = _formulas({
    pointwise.isinf: _has_infinite_part,
    pointwise.modulus: lambda z: _real("abs", z),
}) | {each: each.formula for each in _COMPLEX_ARITHMETIC}  # fmt: skip
_FORMULAS = {
    "b": _INTEGER_FORMULAS,
    "i": _INTEGER_FORMULAS,
    "f": _FLOATING_FORMULAS,
    "c": _COMPLEX_FORMULAS,
}
_IS_NONZERO, _CONJUGATE = Formula(lambda x: x != 0, 1), Formula(_conjugated, 1)
_PAIR = Formula(_pair, 2)
_BELOW_HIGH = Formula(lambda x, low, high: scalars.select(x == high, low, x), 3)


def _unit(noise: Expression, like: Expression) -> Expression:
    return Operation("unit", result=like.type)(_bits(noise), like)


def _normal(noise: Expression, mean: Expression, deviation: Expression) -> Expression:
    return Operation("normal", result=mean.type)(noise, mean, deviation)


def _cauchy(noise: Expression, median: Expression, sigma: Expression) -> Expression:
    return median + sigma * scalars.tan(math.pi * (_unit(noise, median) - 0.5))


def _geometric(noise: Expression, chance: Expression) -> Expression:
    return scalars.floor(scalars.log1p(-_unit(noise, chance)) / scalars.log1p(-chance)) + 1


def _below(noise: Expression, span: Expression) -> Expression:
    return scalars.cast(_bits(noise) % scalars.cast(span, Machine.WORD), dtypes.int64)


# A formula of noise and a draw's settings, and the dtype of those, unless it follows the result's.
_DRAWS: dict[Primitive, tuple[Scalar, dtypes.dtype | None]] = {
    random.uniform: (lambda noise, low, high: _unit(noise, low) * (high - low) + low, None),
    random.normal: (_normal, None),
    random.log_normal: (lambda *operands: scalars.exp(_normal(*operands)), dtypes.float64),
    random.exponential: (
        lambda noise, rate: -scalars.log1p(-_unit(noise, rate)) / rate,
        dtypes.float64,
    ),
    random.cauchy: (_cauchy, dtypes.float64),
    random.geometric: (_geometric, dtypes.float64),
    random.integers: (lambda noise, low, high: low + _below(noise, high - low), dtypes.int64),
    random.any_integers: (_below, dtypes.int64),
}


def specs_of(plan: Plan) -> list[Spec]:
    return [plan.spec, *(each for each in plan.operands if isinstance(each, Spec))]


class GpuLowering(lowering.Lowering):
    """After the table of numbers comes an input with a key from each of `generators`."""

    arithmetic = DTYPES

    def __init__(self, recorded: graph.Graph) -> None:
        super().__init__(recorded)
        self.generators: list[Generator] = []
        self._keys = self.append(ir.Argument(recorded.input_count + 1), (), (0,), dtypes.uint8)
        # Keys are drawn ahead of the run, which is out of order if a later call draws by itself.
        self.draws_ahead = all(map(_can_draw_ahead, recorded.values))

    def decomposition_of(self, call: graph.Call) -> Rule | None:
        primitive = call.plan.primitive
        if primitive in DECOMPOSITIONS and call.plan.spec.device in hardware.devices:
            return DECOMPOSITIONS[primitive]
        return None if primitive in _RULES or primitive.lower else super().decomposition_of(call)

    def rule_for(self, primitive: Primitive) -> Callable[..., Ref | None] | None:
        if isinstance(primitive, Pointwise):
            return _pointwise
        return _RULES.get(primitive, None if primitive in DECOMPOSITIONS else primitive.lower)

    def number(self, value: _Number, dtype: dtypes.dtype) -> Ref:
        """A scalar. One that changes keeps its table's dtype: the loop that reads it casts it."""
        if isinstance(value, (graph.Number, Symbolic)):
            return self.slot(value, dtype)
        return super().number(value, dtype)

    def scan(self, ref: Ref, dim: int, kind: str = "sum") -> None:
        """CuPy's is parallel."""

    def key(self, generator: Generator) -> Ref:
        self.generators.append(generator)
        self._keys.shape = (8 * len(self.generators),)
        return Ref(self._keys, len(self.generators) - 1, (), (), dtypes.int64)


def _can_draw_ahead(value: graph.Value) -> bool:
    if not isinstance(value, graph.Call) or not value.plan.primitive.is_random:
        return True
    plan = value.plan
    if plan.spec.device not in hardware.devices:  # another generator's
        return True
    fits = all(-(2**63) <= hint(each) < 2**63 for each in value.operands if isinstance(each, int))
    is_known = plan.primitive in _DRAWS or plan.primitive is random.permutation
    return (is_known and fits) or not plan.spec.numel


def _pointwise(b: GpuLowering, plan: Plan, *operands: Ref | _Number) -> Ref | None:
    primitive, spec, common = plan.primitive, plan.spec, plan.common
    assert isinstance(primitive, Pointwise)
    own = primitive.formula if common._kind in primitive.scalar_kinds else None
    formula = own or _FORMULAS[common._kind].get(primitive)
    if formula is None:
        return None
    op, refs = lowering.pointwise_map(b, plan, formula, operands)
    if primitive.can_fail and common._kind == "i":
        b.check(b.map(ir.Map(_IS_NONZERO, common), refs[1:], dtypes.bool_))
    return b.broadcast_map(op, refs, spec)


def _conjugate(b: GpuLowering, plan: Plan, x: Ref) -> Ref:
    op = ir.Map(_CONJUGATE if x.dtype.is_complex else ir.COPY, dtypes.for_arithmetic(x.dtype))
    return b.broadcast_map(op, [x], plan.spec)


def _complex(b: GpuLowering, plan: Plan, *parts: Ref) -> Ref:
    return b.broadcast_map(ir.Map(_PAIR, dtypes.for_arithmetic(parts[0].dtype)), parts, plan.spec)


def _matmul(b: GpuLowering, plan: Plan, x: Ref, y: Ref) -> Ref:
    wide = dtypes.for_arithmetic(x.dtype)
    if x.dtype in copies.HALVES and is_for_cublas((x, y), tuning.MIN_HALF_CUBLAS):
        return b.node(Gemm(), [x, y], (*x.shape[:-1], y.shape[-1]), x.dtype).whole()
    return b.cast(b.product(b.cast(x, wide), b.cast(y, wide)), x.dtype)


def _draw(b: GpuLowering, plan: Plan, source: Generator, *arguments: Ref | _Number) -> Ref | None:
    spec, (formula, dtype) = plan.spec, _DRAWS[plan.primitive]
    if spec.device not in hardware.devices or not b.draws_ahead:
        return None
    dtype = dtype or dtypes.for_arithmetic(spec.dtype)
    settings = [x if isinstance(x, Ref) else b.number(x, dtype) for x in arguments[:-1]]
    op = Draw(formula, dtype)
    values = b.node(op, [b.key(source), *settings], (spec.numel,), spec.dtype).whole()
    if plan.primitive is not random.uniform:
        return values
    # Rounding may reach the upper bound, which is excluded.
    ends = [b.cast(each, spec.dtype).expanded(values.shape) for each in settings]
    return b.map(ir.Map(_BELOW_HIGH, dtype), [values, *ends], spec.dtype)


def _scatter(b: GpuLowering, plan: Plan, x: Ref, *arguments: Any) -> Ref | None:
    """A scatter's own rule, adapted to threads, which write in any order and add wide dtypes."""
    dtype, accumulates, rule = x.dtype, plan.params[-1], plan.primitive.lower
    assert rule is not None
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


_RULES: dict[Primitive, Callable[..., Ref | None]] = {
    **dict.fromkeys(_DRAWS, _draw),
    copies.conj: _conjugate,
    indexing.index_put: _scatter,
    indexing.scatter: _scatter,
    matmul.matmul: _matmul,
    complex_numbers.complex_: _complex,
}
