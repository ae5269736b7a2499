"""Operators that work on each element by itself."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.primitive import Primitive
from rushlight._core.tensor import Tensor
from rushlight._ops._lifting import (
    Binary,
    arithmetic,
    beside_a_tensor,
    binary,
    named,
    of_tensor,
    of_tensors,
    unary,
)
from rushlight._ops._support import (
    Operand,
    as_factor,
    cast,
    into,
    scaled,
    spec_of,
)
from rushlight._ops.complex_parts import (
    complex,
    conj,
    imag,
    is_conj,
    is_neg,
    real,
    resolve_conj,
    resolve_neg,
)
from rushlight._ops.queries import result_type
from rushlight._ops.replacing import masked_fill, nan_to_num
from rushlight._ops.shapes import broadcast_tensors
from rushlight._primitives import pairs, pointwise
from rushlight._primitives.copies import HALVES, widened

__all__ = [
    "abs", "acos", "acosh", "add", "addcdiv", "addcmul", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clamp", "clamp_max", "clamp_min", "clip", "complex", "conj", "copysign",
    "cos", "cosh", "div", "eq", "erf", "erfc", "exp", "exp2", "expm1", "floor", "floor_divide",
    "fmax", "fmin", "fmod", "ge", "gt", "hypot", "imag", "is_conj", "is_neg", "isfinite", "isinf",
    "isnan", "le", "lerp", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "lt", "masked_fill", "maximum", "minimum", "mul",
    "nan_to_num", "ne", "neg", "nextafter", "pow", "real", "reciprocal", "relu", "remainder",
    "resolve_conj", "resolve_neg", "round", "rsqrt", "sgn", "sigmoid", "sign", "sin", "sinh",
    "sqrt", "square", "sub", "tan", "tanh", "trunc", "where",
]  # fmt: skip


def _logical(primitive: Primitive, name: str, doc: str) -> Binary:
    def operator(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
        return call(primitive, cast(input, dtypes.bool_), cast(other, dtypes.bool_), into=out)

    return named(operator, name, doc)


reciprocal = unary(pointwise.reciprocal, "One over each element.")
sqrt = unary(pointwise.sqrt, "The square root of each element.")
rsqrt = unary(pointwise.rsqrt, "One over the square root of each element.")
exp = unary(pointwise.exp, "e to the power of each element.")
expm1 = unary(pointwise.expm1, "`exp(x) - 1`, accurate near 0.")
log = unary(pointwise.log, "The natural logarithm of each element.")
log1p = unary(pointwise.log1p, "`log(1 + x)`, accurate near 0.")
log2 = unary(pointwise.log2, "The base-2 logarithm of each element.")
log10 = unary(pointwise.log10, "The base-10 logarithm of each element.")
sin = unary(pointwise.sin, "The sine of each element.")
cos = unary(pointwise.cos, "The cosine of each element.")
tan = unary(pointwise.tan, "The tangent of each element.")
asin = unary(pointwise.asin, "The inverse sine of each element.")
acos = unary(pointwise.acos, "The inverse cosine of each element.")
atan = unary(pointwise.atan, "The inverse tangent of each element.")
sinh = unary(pointwise.sinh, "The hyperbolic sine of each element.")
cosh = unary(pointwise.cosh, "The hyperbolic cosine of each element.")
tanh = unary(pointwise.tanh, "The hyperbolic tangent of each element.")
sigmoid = unary(pointwise.sigmoid, "The logistic function, `1 / (1 + exp(-x))`.")
erf = unary(pointwise.erf, "The error function of each element.")
erfc = unary(pointwise.erfc, "`1 - erf(x)`, accurate for large `x`.")
exp2 = unary(pointwise.exp2, "2 to the power of each element.")
asinh = unary(pointwise.asinh, "The inverse hyperbolic sine of each element.")
acosh = unary(pointwise.acosh, "The inverse hyperbolic cosine of each element.")
atanh = unary(pointwise.atanh, "The inverse hyperbolic tangent of each element.")
relu = unary(pointwise.relu, "Each element, or 0 where it is negative.")
sign = unary(pointwise.sign, "1 for a positive element, -1 for a negative one, else 0.")
floor = unary(pointwise.floor, "Each element rounded down.")
ceil = unary(pointwise.ceil, "Each element rounded up.")
trunc = unary(pointwise.trunc, "Each element rounded towards 0.")
logical_not = unary(pointwise.logical_not, "Which elements are 0.")
isinf = unary(pointwise.isinf, "Which elements are infinite.")

mul = arithmetic(pointwise.mul, "The product of each pair of elements.")
floor_divide = arithmetic(pointwise.floor_divide, "The quotient, rounded down.")
remainder = binary(pointwise.remainder, "The remainder, with the sign of the divisor.")
fmod = of_tensor(pointwise.fmod, "The remainder, with the sign of the dividend.")
atan2 = of_tensors(pointwise.atan2, "The angle of the point (`other`, `input`).")
hypot = of_tensors(pointwise.hypot, "`sqrt(input**2 + other**2)`, without overflow.")
logaddexp = of_tensors(pointwise.logaddexp, "`log(exp(input) + exp(other))`, without overflow.")
maximum = of_tensors(pointwise.maximum, "The larger of each pair. NaN wins.")
minimum = of_tensors(pointwise.minimum, "The smaller of each pair. NaN wins.")
fmax = of_tensors(pointwise.fmax, "The larger of each pair. NaN loses.")
fmin = of_tensors(pointwise.fmin, "The smaller of each pair. NaN loses.")
copysign = of_tensor(pointwise.copysign, "The magnitude of `input` with the sign of `other`.")
eq = of_tensor(pointwise.eq, "Where the two are equal.")
ne = of_tensor(pointwise.ne, "Where the two differ.")
lt = of_tensor(pointwise.lt, "Where `input < other`.")
le = of_tensor(pointwise.le, "Where `input <= other`.")
gt = of_tensor(pointwise.gt, "Where `input > other`.")
ge = of_tensor(pointwise.ge, "Where `input >= other`.")
bitwise_and = binary(pointwise.bitwise_and, "The bits that are set in both.")
bitwise_or = binary(pointwise.bitwise_or, "The bits that are set in either.")
bitwise_xor = binary(pointwise.bitwise_xor, "The bits that are set in exactly one.")
bitwise_left_shift = binary(pointwise.left_shift, "`input << other`.", "bitwise_left_shift")
bitwise_right_shift = binary(pointwise.right_shift, "`input >> other`.", "bitwise_right_shift")
logical_and = _logical(pointwise.bitwise_and, "logical_and", "Where neither is 0.")
logical_or = _logical(pointwise.bitwise_or, "logical_or", "Where at least one is not 0.")
logical_xor = _logical(pointwise.bitwise_xor, "logical_xor", "Where exactly one is not 0.")


def _scaled(input: Operand, other: Any, alpha: Any) -> Any:
    common = result_type(input, other)
    if result_type(alpha, alpha)._rank > max(common._rank, dtypes.int64._rank):
        raise RuntimeError(f"alpha is of a higher kind than the operands' {common}")
    if common is dtypes.bool_:
        alpha = alpha != 0
    if isinstance(other, Tensor):
        return scaled(cast(other, common), alpha)
    if isinstance(alpha, Tensor) and isinstance(input, Tensor):
        return cast(as_factor(alpha, input) * other, common)
    return other * alpha


def _are_halves(input: Operand, other: Operand, alpha: Operand) -> bool:
    """Whether `alpha * other` would be rounded before it is added, unless `addcmul` does both."""
    if not (isinstance(other, Tensor) and other._spec_.dtype in HALVES):
        return False
    is_beside = isinstance(input, Tensor) and input.device == other.device
    return is_beside and isinstance(alpha, (int, float))


def add(input: Operand, other: Operand, *, alpha: Operand = 1, out: Tensor | None = None) -> Tensor:
    """`input + alpha * other`."""
    if type(alpha) is not int or alpha != 1:
        if _are_halves(input, other, alpha):
            return call(pointwise.addcmul, input, other, 1, alpha, into=out)
        other = _scaled(input, other, alpha)
    if not isinstance(input, Tensor):
        input = beside_a_tensor(input, other)
    return call(pointwise.add, input, other, into=out)


def sub(input: Operand, other: Operand, *, alpha: Operand = 1, out: Tensor | None = None) -> Tensor:
    """`input - alpha * other`."""
    if type(alpha) is not int or alpha != 1:
        if _are_halves(input, other, alpha):
            return call(pointwise.addcmul, input, other, -1, alpha, into=out)
        other = _scaled(input, other, alpha)
    if not isinstance(input, Tensor):
        input = beside_a_tensor(input, other)
    return call(pointwise.sub, input, other, into=out)


_DIVISIONS = {None: pointwise.div, "floor": pointwise.floor_divide, "trunc": pointwise.trunc_divide}


def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """The quotient: exact, or rounded by `"floor"` or `"trunc"`."""
    primitive = _DIVISIONS.get(rounding_mode)
    if primitive is None:
        raise RuntimeError(f"rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}")
    if not isinstance(input, Tensor):
        input = beside_a_tensor(input, other)
    return call(primitive, input, other, into=out)


# The general power is thirty times slower than these.
_SIMPLE_POWERS = {2: pointwise.square, 3: pointwise.cube}
_FLOATING_POWERS = {0.5: pointwise.sqrt, -0.5: pointwise.rsqrt, -1: pointwise.reciprocal}


def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element of `input` to the power of `exponent`."""
    if isinstance(input, Tensor) and isinstance(exponent, (int, float)):
        if input._spec_.dtype._differentiable:
            simple = _SIMPLE_POWERS.get(exponent) or _FLOATING_POWERS.get(exponent)  # type: ignore[arg-type]
            if simple is not None:
                return call(simple, input, into=out)
            if exponent == 1:
                return call(pointwise.first_power, input, 1, into=out)
        elif isinstance(exponent, int) and exponent < 0:
            raise RuntimeError("an integer tensor cannot be raised to a negative integer power")
    return call(pointwise.pow_, input, exponent, into=out)


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The negative of each element."""
    if spec_of(input).dtype is dtypes.bool_:
        raise RuntimeError("a boolean tensor has no negative; invert it with ~")
    return call(pointwise.neg, input, into=out)


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square of each element. Booleans give int64."""
    if spec_of(input).dtype is dtypes.bool_:
        input = cast(input, dtypes.int64)
    return call(pointwise.square, input) if out is None else call(pointwise.square, input, into=out)


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The absolute value of each element."""
    primitive = pointwise.modulus if spec_of(input).dtype.is_complex else pointwise.abs_
    return call(primitive, input, into=out)


def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element over its absolute value, or 0 where it is 0."""
    if not spec_of(input).dtype.is_complex:
        return sign(input, out=out)
    is_zero = input == 0
    return into(out, where(is_zero, 0, input / abs(where(is_zero, 1, input))))


def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The floating-point number next to each element, in the direction of `other`."""
    dtype = result_type(input, other)
    operands = broadcast_tensors(cast(input, dtype), cast(other, dtype))
    return into(out, call(pairs.nextafter, *operands))


def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element rounded to `decimals` places; a half goes to the even side."""
    if not decimals:
        return call(pointwise.round_, input, into=out)
    if spec_of(input).dtype in HALVES:
        return into(out, cast(round(widened(input), decimals=decimals), input.dtype))
    scale = 10.0 ** math.fabs(decimals)
    grow, shrink = (
        (pointwise.mul, pointwise.div) if decimals > 0 else (pointwise.div, pointwise.mul)
    )
    rounded = call(pointwise.round_, call(grow, input, scale))
    return call(shrink, rounded, scale, into=out)


def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element with its bits inverted."""
    is_boolean = spec_of(input).dtype is dtypes.bool_
    return call(pointwise.logical_not if is_boolean else pointwise.bitwise_not, input, into=out)


def isnan(input: Tensor) -> Tensor:
    """Which elements are NaN."""
    return call(pointwise.ne, input, input)


def isfinite(input: Tensor) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return ~(isnan(input) | isinf(input))


def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, raised to `min` if it is below."""
    spec_of(input)
    return call(pointwise.clamp_min, input, min, into=out)


def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, lowered to `max` if it is above."""
    spec_of(input)
    return call(pointwise.clamp_max, input, max, into=out)


def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element, moved into the range from `min` to `max`."""
    if max is not None:
        return clamp_max(input if min is None else clamp_min(input, min), max, out=out)
    if min is None:
        raise RuntimeError("clamp needs at least one of min and max")
    return clamp_min(input, min, out=out)


clip = clamp


def lerp(input: Tensor, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input + weight * (end - input)`."""
    return call(pointwise.lerp, input, end, weight, into=out)


def _factor(value: Operand, input: Tensor, other: Tensor) -> Operand:
    """A tensor that stands for a number may be anywhere, and does not widen the result."""
    if not isinstance(value, Tensor):
        return value
    is_weak = spec_of(input).ndim or spec_of(other).ndim
    return as_factor(value if is_weak else cast(value, result_type(input, other)), input)


def addcmul(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return call(
        pointwise.addcmul, input, tensor1, tensor2, _factor(value, input, tensor1), into=out
    )


def addcdiv(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return call(
        pointwise.addcdiv, input, tensor1, tensor2, _factor(value, input, tensor1), into=out
    )


def where(
    condition: Tensor,
    input: Operand | None = None,
    other: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`input` where `condition` holds and `other` elsewhere; alone, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return call(pointwise.where, condition, input, other, into=out)
