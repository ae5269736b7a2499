"""Less common functions of each element, most of them written in others."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import pointwise, return_types
from rushlight._ops._lifting import of_tensors
from rushlight._ops._support import Operand, cast, into, into_each, require_one_device, spec_of
from rushlight._ops.creation import ones_like
from rushlight._ops.queries import result_type
from rushlight._primitives import digits, transcendental
from rushlight._primitives.connections import with_connected_gradient
from rushlight._primitives.families import require_kind

__all__ = [
    "angle", "conj_physical", "deg2rad", "float_power", "frac", "frexp", "gcd", "heaviside",
    "isneginf", "isposinf", "isreal", "lcm", "ldexp", "logaddexp2", "polar", "positive", "rad2deg",
    "rsub", "signbit",
]  # fmt: skip

gcd = of_tensors(digits.gcd, "The greatest common divisor of each pair of integers.")
lcm = of_tensors(digits.lcm, "The least common multiple of each pair of integers.")
ldexp = of_tensors(digits.ldexp, "`input * 2**other`, the inverse of `frexp`.", "ldexp")
logaddexp2 = of_tensors(transcendental.logaddexp2, "`log2(2**input + 2**other)`, without overflow.")


def _require_real(name: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if spec_of(tensor).dtype.is_complex:
            raise RuntimeError(f"{name} needs a real tensor, not {tensor.dtype}")


def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The argument of each element, in radians: for a real one, 0 or pi."""
    if spec_of(input).dtype.is_complex:
        return into(out, pointwise.atan2(input.imag, input.real))
    return call(digits.real_angle, input, into=out)


def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex numbers with these absolute values and arguments."""
    dtype = spec_of(abs).dtype
    if spec_of(angle).dtype is not dtype or dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"polar needs two tensors of float32, or two of float64, not {dtype} and {angle.dtype}"
        )
    require_one_device("polar", abs=abs, angle=angle)
    abs, angle = with_connected_gradient(abs, angle), with_connected_gradient(angle, abs)
    return pointwise.complex(abs * angle.cos(), abs * angle.sin(), out=out)


def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugate. A real tensor is returned as it is."""
    return into(out, pointwise.conj(input))


def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Angles in degrees, as radians."""
    _require_real("deg2rad", input)
    return pointwise.mul(input, math.pi / 180, out=out)


def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Angles in radians, as degrees."""
    _require_real("rad2deg", input)
    return pointwise.mul(input, 180 / math.pi, out=out)


def float_power(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`pow` in double precision, whatever the operands' dtypes."""
    dtype = dtypes.complex128 if result_type(input, exponent).is_complex else dtypes.float64
    if out is not None and spec_of(out).dtype is not dtype:
        raise RuntimeError(f"float_power gives {dtype} here, which {out.dtype} cannot hold")
    base, power = (cast(x, dtype) if isinstance(x, Tensor) else x for x in (input, exponent))
    return pointwise.pow(base, power, out=out)


def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """What follows the point in each element, with the element's sign."""
    require_kind("frac", spec_of(input).dtype, "f")
    return pointwise.sub(input, input.trunc(), out=out)


def frexp(input: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> return_types.frexp:
    """Mantissas of size 0.5 up to 1, and int32 exponents: `input = mantissa * 2**exponent`."""
    dtype = spec_of(input).dtype
    if not dtype.is_floating_point:
        raise RuntimeError(f"frexp needs a floating tensor, not {dtype}")
    exponent = call(digits.binary_exponent, input)
    return return_types.frexp(*into_each(out, (ldexp(input, -exponent), exponent)))


def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """0 for a negative element, 1 for a positive one, and `values` where it is 0."""
    _require_real("heaviside", input, values)
    for other in (values, out):
        if other is not None and spec_of(other).dtype is not input.dtype:
            raise RuntimeError(f"heaviside needs one dtype, not {input.dtype} and {other.dtype}")
    return call(digits.heaviside, input, values, into=out)


def _require_test(name: str, input: Tensor, out: Tensor | None) -> None:
    _require_real(name, input)
    if out is not None and spec_of(out).dtype is not dtypes.bool_:
        raise RuntimeError(f"{name} needs a boolean out, not {out.dtype}")


def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are minus infinity."""
    _require_test("isneginf", input, out)
    return pointwise.eq(input, -math.inf, out=out)


def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements are plus infinity."""
    _require_test("isposinf", input, out)
    return pointwise.eq(input, math.inf, out=out)


def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Which elements have their sign bit set, as -0.0 has."""
    _require_test("signbit", input, out)
    return call(digits.signbit, input, into=out)


def isreal(input: Tensor) -> Tensor:
    """Which elements have an imaginary part of 0."""
    if spec_of(input).dtype.is_complex:
        return input.imag == 0
    return ones_like(input, dtype=dtypes.bool_)


def positive(input: Tensor) -> Tensor:
    """The tensor itself, as `+input` is."""
    if spec_of(input).dtype is dtypes.bool_:
        raise RuntimeError("positive does not take a boolean tensor")
    return input


def rsub(input: Tensor, other: Operand, *, alpha: Operand = 1) -> Tensor:
    """`other - alpha * input`."""
    spec_of(input)
    return pointwise.sub(other, input, alpha=alpha)
