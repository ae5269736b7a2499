"""Arithmetic, and the mathematical and special functions of each element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

from rushlight._core import dtypes, marks
from rushlight._core.devices import CPU
from rushlight._core.dispatch import by_default, call, call_beside
from rushlight._core.primitive import Primitive
from rushlight._core.spec import make_spec
from rushlight._core.tensor import Tensor
from rushlight._ops import return_types
from rushlight._ops._support import (
    Number,
    Operand,
    as_factor,
    cast,
    into,
    named,
    named_result,
    require_one_device,
    rounded_once,
    scaled,
    spec_of,
)
from rushlight._ops.properties import result_type
from rushlight._ops.views import broadcast_tensors, conj
from rushlight._primitives import (
    bessel,
    copies,
    floating_point,
    pointwise,
    special,
    transcendental,
    views,
)
from rushlight._primitives.copies import HALVES, widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.pointwise_helpers import select

__operators__ = marks.Operators.FOLDED

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "addcdiv", "addcmul", "angle", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clamp", "clamp_max", "clamp_min", "clip", "conj_physical", "copysign",
    "cos", "cosh", "deg2rad", "digamma", "div", "divide", "erf", "erfc", "erfinv", "exp", "exp2",
    "expm1", "fix", "float_power", "floor", "floor_divide", "fmod", "frac", "frexp", "gcd",
    "heaviside", "hypot", "i0", "igamma", "igammac", "lcm", "ldexp", "lerp", "lgamma", "log",
    "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logit", "mul", "multiply", "mvlgamma", "nan_to_num", "neg", "negative",
    "nextafter", "polygamma", "positive", "pow", "rad2deg", "reciprocal", "relu", "remainder",
    "round", "rsqrt", "rsub", "sgn", "sigmoid", "sign", "signbit", "sin", "sinc", "sinh", "sqrt",
    "square", "sub", "subtract", "tan", "tanh", "true_divide", "trunc", "where", "xlogy",
]  # fmt: skip


# Making the function for an operator that is one primitive


class _Function(Protocol):
    """Tells a type checker that, like any function, it binds to a tensor as a method."""

    def __get__(self, instance: Any, owner: Any = None) -> Callable[..., Tensor]: ...


class Unary(_Function, Protocol):
    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...


class Binary(_Function, Protocol):
    def __call__(self, input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor: ...


def unary(primitive: Primitive, doc: str, name: str = "") -> Unary:
    @by_default(primitive)
    def operator(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return call(primitive, input, into=out)

    return named(operator, name or primitive.name, doc)


def binary(primitive: Primitive, doc: str, name: str = "") -> Binary:
    @by_default(primitive)
    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        return call(primitive, input, other, into=out)

    return named(operator, name or primitive.name, doc)


def tensor_first(primitive: Primitive, doc: str) -> Binary:
    """As `binary`, but only the second operand may be a number."""

    @by_default(primitive)
    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(f"{primitive.name} needs a tensor first, not {type(input).__name__}")
        return call(primitive, input, other, into=out)

    return named(operator, primitive.name, doc)


def arithmetic(primitive: Primitive, doc: str) -> Binary:
    """As `binary`, but both operands may be numbers."""

    @by_default(primitive)
    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            input = _tensor_if_two_numbers(input, other)
        return call(primitive, input, other, into=out)

    return named(operator, primitive.name, doc)


def _tensor_if_two_numbers(first: Any, second: Any) -> Any:
    """The first operand, made a tensor if both are numbers."""
    if not (isinstance(first, dtypes.NUMBER_TYPES) and isinstance(second, dtypes.NUMBER_TYPES)):
        return first
    return call(copies.full, first, make_spec((), dtypes.of_number(first.__class__), CPU))


def tensors_only(primitive: Primitive, doc: str, name: str = "") -> Binary:
    """As `binary`, but neither operand may be a number."""

    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
            given = f"{type(input).__name__} and {type(other).__name__}"
            raise TypeError(f"{name or primitive.name} needs two tensors, not {given}")
        return call(primitive, input, other, into=out)

    return named(operator, name or primitive.name, doc)


def _logical(primitive: Primitive, name: str, doc: str) -> Binary:
    def operator(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
        if spec_of(input).device is CPU:  # only `other` may be a CPU scalar
            require_one_device(name, input=input, other=other)
        return call(primitive, cast(input, dtypes.bool_), cast(other, dtypes.bool_), into=out)

    return named(operator, name, doc)


# Functions of one operand

reciprocal = unary(pointwise.reciprocal, "One over each element.")
sqrt = unary(pointwise.sqrt, "The square root of each element.")
rsqrt = unary(pointwise.rsqrt, "One over the square root of each element.")
exp = unary(pointwise.exp, "e to the power of each element.")
exp2 = unary(pointwise.exp2, "2 to the power of each element.")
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
asinh = unary(pointwise.asinh, "The inverse hyperbolic sine of each element.")
acosh = unary(pointwise.acosh, "The inverse hyperbolic cosine of each element.")
atanh = unary(pointwise.atanh, "The inverse hyperbolic tangent of each element.")
sigmoid = unary(pointwise.sigmoid, "The logistic function, `1 / (1 + exp(-x))`.")
relu = unary(pointwise.relu, "Each element, or 0 where it is negative.")
sign = unary(pointwise.sign, "1 for a positive element, -1 for a negative one, else 0.")
floor = unary(pointwise.floor, "Each element rounded down.")
ceil = unary(pointwise.ceil, "Each element rounded up.")
trunc = unary(pointwise.trunc, "Each element rounded towards 0.")


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The negative of each element."""
    if isinstance(input, Tensor) and input._spec_.dtype is dtypes.bool_:
        raise RuntimeError("a boolean tensor has no negative; invert it with ~")
    return call(pointwise.neg, input, into=out)


def positive(input: Tensor) -> Tensor:
    """The tensor itself, as `+input` is."""
    if spec_of(input).dtype is dtypes.bool_:
        raise RuntimeError("positive does not take a boolean tensor")
    return input


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square of each element. Booleans give int64."""
    if spec_of(input).dtype is dtypes.bool_:
        input = cast(input, dtypes.int64)
    return call(pointwise.square, input, into=out)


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


def nan_to_num(
    input: Tensor,
    nan: Number | None = 0.0,
    posinf: Number | None = None,
    neginf: Number | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replace NaN, and infinities by default with the largest finite values."""
    dtype = spec_of(input).dtype
    if dtype.is_complex:
        parts = nan_to_num(call(views.view_as_real, input), nan, posinf, neginf)
        return into(out, call(views.view_as_complex, parts.contiguous()))
    if not dtype.is_floating_point:
        return into(out, input.clone())
    limits = dtypes.finfo(dtype)
    result = select(input != input, nan or 0, input)
    result = select(input == math.inf, limits.max if posinf is None else posinf, result)
    return into(out, select(input == -math.inf, limits.min if neginf is None else neginf, result))


def _require_real(name: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if spec_of(tensor).dtype.is_complex:
            raise RuntimeError(f"{name} needs a real tensor, not {tensor.dtype}")


def require_predicate(name: str, input: Tensor, out: Tensor | None) -> None:
    _require_real(name, input)
    if out is not None and spec_of(out).dtype is not dtypes.bool_:
        raise RuntimeError(f"{name} needs a boolean out, not {out.dtype}")


def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements have their sign bit set, as -0.0 has."""
    require_predicate("signbit", input, out)
    return call(floating_point.signbit, input, into=out)


def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The fractional part of each element, with the element's sign."""
    require_kind("frac", spec_of(input).dtype, "f")
    return call(pointwise.frac, input, into=out)


def frexp(input: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> return_types.frexp:
    """Mantissas of size 0.5 up to 1, and int32 exponents: `input = mantissa * 2**exponent`."""
    dtype = spec_of(input).dtype
    if not dtype.is_floating_point:
        raise RuntimeError(f"frexp needs a floating tensor, not {dtype}")
    exponent = call(floating_point.binary_exponent, input)
    return named_result(return_types.frexp, out, ldexp(input, -exponent), exponent)


def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The argument of each element, in radians: for a real one, 0 or pi."""
    if spec_of(input).dtype.is_complex:
        return into(out, atan2(input.imag, input.real))
    return call(pointwise.real_angle, input, into=out)


def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugate. A real tensor is returned as it is."""
    return into(out, conj(input))


def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Angles in degrees, as radians."""
    _require_real("deg2rad", input)
    return mul(input, math.pi / 180, out=out)


def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Angles in radians, as degrees."""
    _require_real("rad2deg", input)
    return mul(input, 180 / math.pi, out=out)


# Functions of several operands

mul = arithmetic(pointwise.mul, "The product of each pair of elements.")
floor_divide = arithmetic(pointwise.floor_divide, "The quotient, rounded down.")
remainder = binary(pointwise.remainder, "The remainder, with the sign of the divisor.")
fmod = tensor_first(pointwise.fmod, "The remainder, with the sign of the dividend.")
atan2 = tensors_only(pointwise.atan2, "The angle of the point (`other`, `input`).")
hypot = tensors_only(pointwise.hypot, "`sqrt(input**2 + other**2)`, without overflow.")
copysign = tensor_first(pointwise.copysign, "The magnitude of `input` with the sign of `other`.")
logaddexp = tensors_only(pointwise.logaddexp, "`log(exp(input) + exp(other))`, without overflow.")
logaddexp2 = tensors_only(
    transcendental.logaddexp2, "`log2(2**input + 2**other)`, without overflow."
)
gcd = tensors_only(pointwise.gcd, "The greatest common divisor of each pair of integers.")
lcm = tensors_only(pointwise.lcm, "The least common multiple of each pair of integers.")


def ldexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input * 2**other`, the inverse of `frexp`."""
    if spec_of(input).dtype.is_floating_point and spec_of(other).dtype._kind == "i":
        require_one_device("ldexp", input=input, other=other)
    return call(floating_point.ldexp, input, other, into=out)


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


def _needs_fused_alpha(input: Operand, other: Operand, alpha: Operand) -> bool:
    """Whether to use `addcmul`, so that half precision does not round `alpha * other` first."""
    if not (isinstance(other, Tensor) and other._spec_.dtype in HALVES):
        return False
    is_beside = isinstance(input, Tensor) and input.device == other.device
    return is_beside and isinstance(alpha, (int, float))


@by_default(pointwise.add)
def add(input: Operand, other: Operand, *, alpha: Operand = 1, out: Tensor | None = None) -> Tensor:
    """`input + alpha * other`."""
    if type(alpha) is not int or alpha != 1:
        if _needs_fused_alpha(input, other, alpha):
            return call(pointwise.addcmul, input, other, 1, alpha, into=out)
        other = _scaled(input, other, alpha)
    if not isinstance(input, Tensor):
        input = _tensor_if_two_numbers(input, other)
    return call(pointwise.add, input, other, into=out)


@by_default(pointwise.sub)
def sub(input: Operand, other: Operand, *, alpha: Operand = 1, out: Tensor | None = None) -> Tensor:
    """`input - alpha * other`."""
    if type(alpha) is not int or alpha != 1:
        if _needs_fused_alpha(input, other, alpha):
            return call(pointwise.addcmul, input, other, -1, alpha, into=out)
        other = _scaled(input, other, alpha)
    if not isinstance(input, Tensor):
        input = _tensor_if_two_numbers(input, other)
    return call(pointwise.sub, input, other, into=out)


def rsub(input: Tensor, other: Operand, *, alpha: Operand = 1) -> Tensor:
    """`other - alpha * input`."""
    spec_of(input)
    return sub(other, input, alpha=alpha)


_DIVISIONS = {None: pointwise.div, "floor": pointwise.floor_divide, "trunc": pointwise.trunc_divide}


@by_default(_DIVISIONS[None])
def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """The quotient: exact, or rounded by `"floor"` or `"trunc"`."""
    primitive = _DIVISIONS.get(rounding_mode)
    if primitive is None:
        raise RuntimeError(f"rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}")
    if not isinstance(input, Tensor):
        input = _tensor_if_two_numbers(input, other)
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


def float_power(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`pow` in double precision, whatever the operands' dtypes."""
    dtype = dtypes.complex128 if result_type(input, exponent).is_complex else dtypes.float64
    if out is not None and spec_of(out).dtype is not dtype:
        raise RuntimeError(f"float_power gives {dtype} here, which {out.dtype} cannot hold")
    base, power = (cast(x, dtype) if isinstance(x, Tensor) else x for x in (input, exponent))
    return pow(base, power, out=out)


def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """0 for a negative element, 1 for a positive one, and `values` where it is 0."""
    _require_real("heaviside", input, values)
    for other in (values, out):
        if other is not None and spec_of(other).dtype is not input.dtype:
            raise RuntimeError(f"heaviside needs one dtype, not {input.dtype} and {other.dtype}")
    return call(pointwise.heaviside, input, values, into=out)


def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The floating-point number next to each element, in the direction of `other`."""
    dtype = result_type(input, other)
    operands = broadcast_tensors(cast(input, dtype), cast(other, dtype))
    return into(out, call(floating_point.nextafter, *operands))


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
    """The `value` of `addcmul`. As a tensor it may be on any device, and does not promote."""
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


# Bitwise and logical operators

bitwise_and = binary(pointwise.bitwise_and, "The bits that are set in both.")
bitwise_or = binary(pointwise.bitwise_or, "The bits that are set in either.")
bitwise_xor = binary(pointwise.bitwise_xor, "The bits that are set in exactly one.")
bitwise_left_shift = binary(pointwise.left_shift, "`input << other`.", "bitwise_left_shift")
bitwise_right_shift = binary(pointwise.right_shift, "`input >> other`.", "bitwise_right_shift")
logical_and = _logical(pointwise.bitwise_and, "logical_and", "Where neither is 0.")
logical_or = _logical(pointwise.bitwise_or, "logical_or", "Where at least one is not 0.")
logical_xor = _logical(pointwise.bitwise_xor, "logical_xor", "Where exactly one is not 0.")
logical_not = unary(pointwise.logical_not, "Which elements are 0.")


def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element with its bits inverted."""
    is_boolean = spec_of(input).dtype is dtypes.bool_
    return call(pointwise.logical_not if is_boolean else pointwise.bitwise_not, input, into=out)


# Special functions

erf = unary(pointwise.erf, "The error function of each element.")
erfc = unary(pointwise.erfc, "`1 - erf(x)`, accurate for large `x`.")
lgamma = unary(special.lgamma, "The logarithm of the gamma function's absolute value.")
digamma = unary(special.digamma, "The derivative of `lgamma`.")
erfinv = unary(special.erfinv, "The inverse of the error function.")
sinc = unary(bessel.sinc, "`sin(pi * x) / (pi * x)`, which is 1 at 0.")
xlogy = binary(special.xlogy, "`input * log(other)`, which is 0 where `input` is.", "xlogy")
igamma = tensors_only(
    special.igamma, "The regularised lower incomplete gamma function, of shape `input` at `other`."
)
igammac = tensors_only(special.igammac, "`1 - igamma(input, other)`, accurate in the tail.")


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    if isinstance(n, Tensor):
        raise TypeError("polygamma takes the order first, as an integer, and then the tensor")
    n = operator.index(n)
    if n < 0:
        raise RuntimeError(f"polygamma needs an order of 0 or more, not {n}")
    if n < 2:
        return call(special.trigamma if n else special.digamma, input, into=out)
    return call(special.polygamma, input, n, into=out)


def polygamma_of(self: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    return polygamma(n, self, out=out)


polygamma_of.__name__ = "polygamma"


@rounded_once
def mvlgamma(input: Tensor, p: int, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the multivariate gamma function in `p` dimensions."""
    spec = spec_of(input)
    if operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma needs a dimension p of 1 or more, not {p}")
    if spec.dtype is dtypes.bool_:
        raise RuntimeError("mvlgamma does not take a boolean tensor")
    dtype = dtypes.to_floating(spec.dtype)
    halves = cast(call_beside(input, copies.arange, p, spec.device), dtype) / 2
    total = lgamma(input.unsqueeze(-1) - halves).sum(-1)
    return into(out, total + p * (p - 1) * math.log(math.pi) / 4)


def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first kept that far from 0 and 1."""
    if eps is None or eps < 0:
        return call(special.logit, input, into=out)
    bounded = where(input < eps, eps, where(input > 1 - eps, 1 - eps, input))
    return into(out, call(special.logit, bounded))


def i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return bessel.i(input, 0, out)


# NumPy's names

absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
divide = div
fix = trunc
multiply = mul
negative = neg
subtract = sub
true_divide = div
