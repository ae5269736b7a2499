"""Arithmetic, steps and comparisons on each element. It re-exports `transcendental` too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends import tuning
from rushlight._backends.arrays import branchless
from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.dtypes import finfo, float32, float64
from rushlight._core.placement import any_scalar, cpu_scalar
from rushlight._core.primitive import Kernel, Plan, Rule
from rushlight._core.scalars import Expression
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise, Promote, Scalar
from rushlight._primitives.pointwise_helpers import *  # noqa: F403
from rushlight._primitives.pointwise_helpers import (
    REAL,
    TO_BOOL,
    TO_FLOAT,
    early,
    flat,
    floating,
    select,
)
from rushlight._primitives.safe_division import kink, quotient
from rushlight._primitives.transcendental import *  # noqa: F403
from rushlight._primitives.zero_gradients import connected


def _rounding(name: str, ufunc: np.ufunc, scalar: Scalar) -> Pointwise:
    def compute(x: Array) -> Array:
        return ufunc(x) if x.dtype.kind == "f" else x.copy()

    return Pointwise(name, "x", compute, flat, kinds="if", scalar=scalar, scalar_kinds="f")


def _division(name: str, compute: Any, *derivatives: Any, scalar: Scalar) -> Pointwise:
    def checked(x: Array, y: Array) -> Array:
        if y.dtype.kind != "f" and np.broadcast(x, y).size and not y.all():
            raise RuntimeError(f"ZeroDivisionError: {name} divides an integer by zero")
        return compute(x, y)

    return Pointwise(
        name,
        "x, y",
        checked,
        *derivatives,
        kinds="if",
        scalar=scalar,
        scalar_kinds="f",
        can_fail=True,
        is_generated=lambda plan: plan.common.is_floating_point and early(plan),
    )


def _by_short_quotient(formula: Scalar, otherwise: Scalar) -> Scalar:
    """The C library's `fmod` takes a step for each bit. But in float64, a short quotient of float32
    values has an exact whole part. `formula` gets the operands and that quotient.
    """

    def scalar(x: Expression, y: Expression) -> Expression:
        if x.type is not float32:
            return otherwise(x, y)
        top, bottom = scalars.cast(x, float64), scalars.cast(y, float64)
        is_short = (scalars.abs_(top / bottom) < 2**21) & (scalars.abs_(y) < math.inf)
        short = scalars.cast(formula(top, bottom, top / bottom), float32)
        return scalars.select(is_short, short, otherwise(x, y))

    return scalar


_fmod = _by_short_quotient(
    lambda x, y, ratio: scalars.copysign(x - scalars.trunc(ratio) * y, x), scalars.fmod
)
_remainder = _by_short_quotient(
    lambda x, y, ratio: scalars.copysign(x - scalars.floor(ratio) * y, y), scalars.remainder
)
_floor_divide = _by_short_quotient(lambda x, y, ratio: scalars.floor(ratio), scalars.floor_divide)


def _truncated_quotient(x: Array, y: Array) -> Array:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.power(x, y)
    # A negative power of an integer truncates to 0, unless the base is 1 or -1.
    power = np.power(x, np.where(y < 0, y & 1, y))
    return np.where((y < 0) & (np.abs(x) != 1), 0, power)


def _power_base_slope(g: Tensor, x: Tensor, y: Any, is_forward: bool) -> Tensor:
    if not isinstance(y, Tensor):
        return flat(g) if y == 0 else g * (y * x ** (y - 1))
    y = y.to(g.dtype)
    # Only where `1 / x` is not finite: elsewhere the slope at `y == 0` still changes with `y`.
    is_flat = (y == 0) & ~(x.abs() >= finfo(g.dtype).tiny)
    slope = g * (y * x ** select(is_flat, 0, y - 1))
    return select(is_flat, kink(g, y, is_flat, is_forward), slope)


def _power_exponent_slope(g: Tensor, x: Any, y: Tensor, out: Tensor, is_forward: bool) -> Tensor:
    base = x.to(out.dtype) if isinstance(x, Tensor) else out.new_full((), x)
    is_flat = (base == 0) & (y.real >= 0)
    # Up to a power of 1, `x**y * log(x)` is infinitely steep at 0.
    at_zero = kink(g, base, is_flat & (y.real <= 1), is_forward) if isinstance(x, Tensor) else 0
    return select(is_flat, at_zero, g * out * select(is_flat, 1, base).log())


# NumPy would convert a Python 0 anew on every call.
_ZEROS = {np.dtype(code): np.zeros((), code) for code in "Bbhilqfd"}


def _relu(x: Array) -> Array:
    return branchless.at_least(x, _ZEROS[x.dtype])


class _Relu(Pointwise):
    def specialise(self, plan: Plan) -> Kernel:
        """A small tensor goes straight to NumPy."""
        (x,), zero = plan.operands, _ZEROS.get(plan.spec.numpy)
        if x.is_contiguous and x.ndim and x.numel < tuning.MIN_FILLED_SCALAR and zero is not None:
            return lambda array: np.maximum(array, zero)
        return super().specialise(plan)


def _sign(x: Array) -> Array:
    return x.copy() if x.dtype.kind == "b" else np.subtract(x > 0, x < 0, dtype=x.dtype)


def _abs_slope(g: Tensor, x: Tensor, out: Tensor, is_forward: bool) -> Tensor:
    return quotient(g, x.conj(), out, is_forward)


def _lerp(x: Array, y: Array, weight: Array, out: Array | None = None) -> Array:
    """Interpolates from the nearer end, so that weights 0 and 1 are exact."""
    change = y - x
    if weight.ndim:
        is_near = np.abs(weight) < 0.5
        mixed = branchless.where(is_near, x + weight * change, y - change * (1 - weight))
        return mixed if out is None else np.positive(mixed, out)
    if abs(weight.item()) < 0.5:
        change *= weight
        return np.add(x, change, out)
    change *= 1 - weight
    return np.subtract(y, change, out)


def _adding(combine: np.ufunc) -> Callable[..., Array]:
    def compute(x: Array, y: Array, z: Array, value: Array, out: Array | None = None) -> Array:
        term = value * y
        return np.add(x, combine(term, z, term if z.ndim and z.shape == term.shape else None), out)

    return compute


def _is_infinite(x: Expression) -> Expression:
    wide = x if x.type is float32 else scalars.cast(x, float64)
    return scalars.abs_(wide) == math.inf


def _winner_slope(g: Tensor, tied: Any, lost: Any) -> Tensor:
    return select(lost, 0, select(tied, g / 2, g))


def _choice(
    name: str, signature: str, ufunc: np.ufunc, scalar: Scalar, *derivatives: Rule, **traits: Any
) -> Pointwise:
    """A primitive that gives the larger, or the smaller, of two real operands."""
    return Pointwise(
        name, signature, ufunc, *derivatives, kinds=REAL, scalar=scalar, rounds_once=True, **traits
    )


def _extreme(name: str, ufunc: np.ufunc, scalar: Scalar, loses: Rule, wins: Rule) -> Pointwise:
    """`maximum` or `minimum`. Operands that tie get half of the gradient each."""
    by_x = lambda g, x, y: _winner_slope(g, x == y, loses(x, y))
    by_y = lambda g, x, y: _winner_slope(g, x == y, wins(x, y))
    return _choice(name, "x, y", ufunc, scalar, by_x, by_y)


def _extreme_ignoring_nan(name: str, ufunc: np.ufunc, wins: Rule) -> Pointwise:
    """`fmax` or `fmin`. The first operand gets the gradient of a tie."""
    scalar = lambda x, y: scalars.select(wins(x, y) | (y != y), x, y)
    by_x = lambda g, x, y: select(wins(x, y) | y.isnan(), g, 0)
    by_y = lambda g, x, y: select(wins(x, y) | y.isnan(), 0, g)
    return _choice(name, "x, y", ufunc, scalar, by_x, by_y)


# Arithmetic

add = Pointwise(
    "add",
    "x, y",
    np.add,
    lambda g: g,
    lambda g: g,
    scalar=lambda x, y: x + y,
    keeps_zero=operator.and_,
)
# The compiler may reorder these sums, and not those that users write.
add_derivatives = add.variant("add_derivatives")
sub = Pointwise(
    "sub",
    "x, y",
    np.subtract,
    lambda g: g,
    lambda g: -g,
    kinds="ifc",
    scalar=lambda x, y: x - y,
    keeps_zero=operator.and_,
)
mul = Pointwise(
    "mul",
    "x, y",
    np.multiply,
    lambda g, y: g * y,
    lambda g, x: g * x,
    scalar=lambda x, y: x * y,
    keeps_zero=operator.or_,
    rounds_once=True,
)
# A number times `x ** 1`, whose second derivative is zeros where that of a product is None.
first_power = mul.variant("first_power", lambda g, x, y: connected(g * y, x), None)
# These two keep their constant, so that a linear operator's backward pass may run again.
mul_by_constant: Pointwise = Pointwise(
    "mul_by_constant",
    "x, constant",
    np.multiply,
    lambda g, constant: call(mul_by_constant, g, constant),
    None,
    scalar=lambda x, constant: x * constant,
    rounds_once=True,
    saves_constants=True,
)
fill_by_constant: Pointwise = Pointwise(
    "fill_by_constant",
    "mask, value, x",
    branchless.where,
    None,
    None,
    lambda g, mask: call(fill_by_constant, mask, 0, g),
    conditions=1,
    scalar=scalars.select,
    rounds_once=True,
    saves_constants=True,
)
div = Pointwise(
    "div",
    "x, y",
    np.true_divide,
    lambda g, y: g / y,
    lambda g, x, y: -g * (x / y / y),
    promote=TO_FLOAT,
    scalar=lambda x, y: x / y,
    keeps_zero=lambda x, y: x and not y,
)
neg = Pointwise("neg", "x", np.negative, lambda g: -g, kinds="ifc", scalar=operator.neg)
square = Pointwise(
    "square",
    "x",
    np.square,
    lambda g, x: g * call(first_power, x, 2),
    kinds="ifc",
    scalar=lambda x: x * x,
    rounds_once=True,
)
square_in_a_formula = square.variant("square_in_a_formula", lambda g, x: g * (2 * x))
cube = Pointwise(
    "cube",
    "x",
    lambda x: x * x * x,
    lambda g, x: g * (3 * x.square()),
    kinds="fc",
    scalar=lambda x: x * x * x,
)
reciprocal = floating("reciprocal", np.reciprocal, lambda g, out: -g * out * out, lambda x: 1 / x)
pow_ = Pointwise(
    "pow",
    "x, y",
    _power,
    _power_base_slope,
    _power_exponent_slope,
    scalar=scalars.pow_,
    scalar_kinds="f",
)
floor_divide = _division("floor_divide", np.floor_divide, flat, flat, scalar=_floor_divide)
trunc_divide = _division(
    "trunc_divide", _truncated_quotient, flat, flat, scalar=lambda x, y: scalars.trunc(x / y)
)
remainder = _division(
    "remainder",
    np.remainder,
    lambda g: g,
    lambda g, x, y: -g * call(floor_divide, x, y),
    scalar=_remainder,
)
fmod = _division(
    "fmod", np.fmod, lambda g: g, lambda g, x, y: -g * call(trunc_divide, x, y), scalar=_fmod
)
lerp = Pointwise(
    "lerp",
    "x, y, weight",
    _lerp,
    lambda g, weight: g * (1 - weight),
    lambda g, weight: g * weight,
    lambda g, x, y: g * (y - x),
    kinds="fc",
    scalar=scalars.lerp,
    takes_out=True,
    elsewhere={"weight": cpu_scalar},
)
addcmul = Pointwise(
    "addcmul",
    "x, y, z, value",
    _adding(np.multiply),
    lambda g: g,
    lambda g, z, value: g * (value * z),
    lambda g, y, value: g * (value * y),
    lambda g, y, z: g * (y * z),
    kinds="ifc",
    scalar=lambda x, y, z, value: x + value * y * z,
    takes_out=True,
    elsewhere={"z": cpu_scalar, "value": any_scalar},
)
addcdiv = Pointwise(
    "addcdiv",
    "x, y, z, value",
    _adding(np.divide),
    lambda g: g,
    lambda g, z, value: g * (value / z),
    lambda g, y, z, value: -g * (value * y / z / z),
    lambda g, y, z: g * (y / z),
    kinds="fc",
    scalar=lambda x, y, z, value: x + value * y / z,
    takes_out=True,
    elsewhere={"value": any_scalar},
)

# Kinks and steps

abs_ = Pointwise(
    "abs", "x", np.abs, lambda g, x: g * x.sign(), kinds="if", scalar=scalars.abs_, rounds_once=True
)
modulus = Pointwise("modulus", "x", np.abs, _abs_slope, promote=Promote.TO_REAL, kinds="fc")
sign = Pointwise(
    "sign", "x", _sign, flat, kinds=REAL, scalar=lambda x: scalars.cast(x > 0, x.type) - (x < 0)
)
heaviside = Pointwise(
    "heaviside",
    "x, values",
    lambda x, values: np.where(x == 0, values, x > 0),
    flat,
    lambda g, x: select(x == 0, g),
    kinds=REAL,
    scalar=lambda x, values: scalars.select(x == 0, values, x > 0),
)
real_angle = Pointwise(
    "angle",
    "x",
    lambda x: np.where(np.isnan(x), x, np.pi * (x < 0)),
    flat,
    promote=TO_FLOAT,
    kinds="f",
    scalar=lambda x: scalars.select(x < 0, math.pi, scalars.select(x == x, 0, x)),
)
floor = _rounding("floor", np.floor, scalars.floor)
ceil = _rounding("ceil", np.ceil, scalars.ceil)
trunc = _rounding("trunc", np.trunc, scalars.trunc)
round_ = _rounding("round", np.rint, scalars.rint)
frac = Pointwise(
    "frac",
    "x",
    lambda x: x - np.trunc(x),
    lambda g: g,
    kinds="f",
    scalar=lambda x: x - scalars.trunc(x),
)
relu = _Relu(
    "relu",
    "x",
    _relu,
    lambda g, out: connected(select(out <= 0, 0, g), out),
    kinds="if",
    scalar=lambda x: scalars.select(x < 0, 0, x),
    rounds_once=True,
)
maximum = _extreme("maximum", np.maximum, scalars.maximum, loses=operator.lt, wins=operator.gt)
minimum = _extreme("minimum", np.minimum, scalars.minimum, loses=operator.gt, wins=operator.lt)
fmax = _extreme_ignoring_nan("fmax", np.fmax, wins=operator.ge)
fmin = _extreme_ignoring_nan("fmin", np.fmin, wins=operator.le)
copysign = Pointwise(
    "copysign",
    "x, y",
    np.copysign,
    lambda g, x, out: g * (x.sign() * out.sign()),
    flat,
    promote=TO_FLOAT,
    kinds="f",
    scalar=scalars.copysign,
    rounds_once=True,
)
clamp_min = _choice(
    "clamp_min",
    "x, low",
    np.maximum,
    scalars.maximum,
    lambda g, x, low: select(x >= low, g),
    lambda g, x, low: select(x < low, g),
    elsewhere={},
)
clamp_max = _choice(
    "clamp_max",
    "x, high",
    np.minimum,
    scalars.minimum,
    lambda g, x, high: select(x <= high, g),
    lambda g, x, high: select(x > high, g),
    elsewhere={},
)

# Comparisons and integers

eq = Pointwise("eq", "x, y", np.equal, promote=TO_BOOL, scalar=operator.eq)
ne = Pointwise("ne", "x, y", np.not_equal, promote=TO_BOOL, scalar=operator.ne)
lt = Pointwise("lt", "x, y", np.less, promote=TO_BOOL, kinds=REAL, scalar=operator.lt)
le = Pointwise("le", "x, y", np.less_equal, promote=TO_BOOL, kinds=REAL, scalar=operator.le)
gt = Pointwise("gt", "x, y", np.greater, promote=TO_BOOL, kinds=REAL, scalar=operator.gt)
ge = Pointwise("ge", "x, y", np.greater_equal, promote=TO_BOOL, kinds=REAL, scalar=operator.ge)
isinf = Pointwise("isinf", "x", np.isinf, promote=TO_BOOL, scalar=_is_infinite)
logical_not = Pointwise(
    "logical_not", "x", np.logical_not, promote=TO_BOOL, scalar=lambda x: x == 0
)
bitwise_not = Pointwise("bitwise_not", "x", np.invert, kinds="i", scalar=operator.invert)
bitwise_and = Pointwise("bitwise_and", "x, y", np.bitwise_and, kinds="bi", scalar=operator.and_)
bitwise_or = Pointwise("bitwise_or", "x, y", np.bitwise_or, kinds="bi", scalar=operator.or_)
bitwise_xor = Pointwise("bitwise_xor", "x, y", np.bitwise_xor, kinds="bi", scalar=operator.xor)
left_shift = Pointwise("left_shift", "x, y", np.left_shift, kinds="i", scalar=scalars.shift_left)
right_shift = Pointwise(
    "right_shift", "x, y", np.right_shift, kinds="i", scalar=scalars.shift_right
)
gcd = Pointwise("gcd", "x, y", np.gcd, kinds="i", elsewhere={})
lcm = Pointwise("lcm", "x, y", np.lcm, kinds="i", elsewhere={})
