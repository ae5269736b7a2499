"""Roots, exponentials, logarithms and trigonometry. `pointwise` re-exports them."""

from __future__ import annotations

import math

import numpy as np

from rushlight._backends.arrays import error_function
from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import (
    TO_FLOAT,
    early,
    floating,
    from_table,
    promoted,
    select,
    squared,
)
from rushlight._primitives.safe_division import quotient

_erf, _erfc = from_table(error_function.erf, "erf"), from_table(error_function.erfc, "erfc")


def over_one_plus_exp(numerator: Array | int, exponent: Array) -> Array:
    """`numerator / (1 + exp(exponent))`, in the memory of `exponent`."""
    work = np.asarray(exponent)
    np.exp(work, work)
    work += 1
    return np.divide(numerator, work, work)


def _sigmoid(x: Array) -> Array:
    return over_one_plus_exp(1, -x)


def _erf_slope(g: Tensor, x: Tensor) -> Tensor:
    return g * (2 / math.sqrt(math.pi) * (-squared(x)).exp())


def _angle_slope(g: Tensor, x: Tensor, y: Tensor, is_forward: bool) -> Tensor:
    """`x / (x**2 + y**2)`, without the squares, which would overflow. It is 0 at the origin."""
    radius = call(hypot, promoted(x, g), promoted(y, g))
    return quotient(g / select(radius == 0, 1, radius), x, radius, is_forward)


def _asinh_slope(g: Tensor, x: Tensor) -> Tensor:
    if x.is_complex():
        return g * ((1 + 1j * x).rsqrt() * (1 - 1j * x).rsqrt())
    return g / call(hypot, x, 1)


def log_of_sum(x: Array, y: Array) -> Array:
    """`log(exp(x) + exp(y))`, on the branch of the operand with the larger real part."""
    if x.dtype.kind != "c":
        return np.logaddexp(x, y)
    is_first = x.real > y.real
    high, low = np.where(is_first, x, y), np.where(is_first, y, x)
    return np.where(low.real == -np.inf, high, high + np.log1p(np.exp(low - high)))


def _gap(x: scalars.Expression, y: scalars.Expression) -> scalars.Expression:
    """The smaller less the larger, which is 0 also for equal infinities."""
    return scalars.select(x == y, 0, -scalars.abs_(x - y))


exp = floating("exp", np.exp, lambda g, out: g * out, scalars.exp)
expm1 = floating("expm1", np.expm1, lambda g, out: g * (out + 1), scalars.expm1)
log = floating("log", np.log, lambda g, x: g / x, scalars.log)
log1p = floating("log1p", np.log1p, lambda g, x: g / (1 + x), scalars.log1p)
log2 = floating("log2", np.log2, lambda g, x: g / (x * math.log(2)), scalars.log2)
log10 = floating("log10", np.log10, lambda g, x: g / (x * math.log(10)), scalars.log10)
sqrt = floating("sqrt", np.sqrt, lambda g, out: g / (2 * out), scalars.sqrt)
rsqrt = floating(
    "rsqrt",
    lambda x: 1 / np.sqrt(x),
    lambda g, out: g * out * (-0.5 * squared(out)),  # the cube may not fit, though the result does
    lambda x: 1 / scalars.sqrt(x),
)
sin = floating("sin", np.sin, lambda g, x: g * x.cos(), scalars.sin)
cos = floating("cos", np.cos, lambda g, x: g * -x.sin(), scalars.cos)
tan = floating("tan", np.tan, lambda g, out: g * (1 + squared(out)), scalars.tan)
asin = floating("asin", np.arcsin, lambda g, x: g * (1 - squared(x)).rsqrt(), scalars.asin)
acos = floating("acos", np.arccos, lambda g, x: g * -(1 - squared(x)).rsqrt(), scalars.acos)
atan = floating("atan", np.arctan, lambda g, x: g / (1 + squared(x)), scalars.atan)
sinh = floating("sinh", np.sinh, lambda g, x: g * x.cosh(), scalars.sinh)
cosh = floating("cosh", np.cosh, lambda g, x: g * x.sinh(), scalars.cosh)
tanh = floating("tanh", np.tanh, lambda g, out: g * (1 - squared(out)), scalars.tanh)
sigmoid = floating(
    "sigmoid", _sigmoid, lambda g, out: g * (out * (1 - out)), lambda x: 1 / (1 + scalars.exp(-x))
)
erf = floating("erf", _erf, _erf_slope, scalars.erf, "f")
erfc = floating("erfc", _erfc, lambda g, x: _erf_slope(-g, x), scalars.erfc, "f")
exp2 = floating("exp2", np.exp2, lambda g, out: g * (out * math.log(2)), scalars.exp2)
asinh = floating("asinh", np.arcsinh, _asinh_slope, scalars.asinh)
acosh = floating(
    "acosh", np.arccosh, lambda g, x: g * ((x - 1).rsqrt() * (x + 1).rsqrt()), scalars.acosh
)
atanh = floating("atanh", np.arctanh, lambda g, x: g / (1 - squared(x)), scalars.atanh)
hypot: Pointwise = Pointwise(
    "hypot",
    "x, y",
    np.hypot,
    lambda g, x, out, is_forward: quotient(g, x, out, is_forward),
    lambda g, y, out, is_forward: quotient(g, y, out, is_forward),
    kinds="f",
    scalar=scalars.hypot,
    is_generated=early,
)
logaddexp = Pointwise(
    "logaddexp",
    "x, y",
    log_of_sum,
    lambda g, x, y: g * (x - y).sigmoid(),
    lambda g, x, y: g * (y - x).sigmoid(),
    kinds="fc",
    scalar=lambda x, y: scalars.maximum(x, y) + scalars.log1p(scalars.exp(_gap(x, y))),
    is_generated=early,
    elsewhere={},
)
logaddexp2 = Pointwise(
    "logaddexp2",
    "x, y",
    np.logaddexp2,
    lambda g, x, y: g * ((x - y) * math.log(2)).sigmoid(),
    lambda g, x, y: g * ((y - x) * math.log(2)).sigmoid(),
    kinds="f",
    scalar=lambda x, y: scalars.maximum(x, y) + scalars.log2(1 + scalars.exp2(_gap(x, y))),
    is_generated=early,
    elsewhere={},
)
atan2 = Pointwise(
    "atan2",
    "y, x",
    np.arctan2,
    _angle_slope,
    lambda g, y, x, is_forward: _angle_slope(-g, y, x, is_forward),
    promote=TO_FLOAT,
    kinds="f",
    scalar=scalars.atan2,
    is_generated=early,
)
