"""Roots, exponentials, logarithms and trigonometry. `pointwise` publishes these."""

from __future__ import annotations

import math

import numpy as np

from rushlight.arrays import error_function
from rushlight.core.tensor_base import Array, Tensor
from rushlight.primitives.families import Pointwise
from rushlight.primitives.slopes import TO_FLOAT, floating, from_table, select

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
    return g * (2 / math.sqrt(math.pi) * (-x.square()).exp())


def _squared_radius(x: Tensor, y: Tensor) -> Tensor:
    """Infinite at the origin, so that the angle has slope 0 there."""
    squared = x * x + y * y
    return select(squared == 0, math.inf, squared)


def log_of_sum(x: Array, y: Array) -> Array:
    """A complex result is on the branch of the operand with the larger real part."""
    if x.dtype.kind != "c":
        return np.logaddexp(x, y)
    is_first = x.real > y.real
    high, low = np.where(is_first, x, y), np.where(is_first, y, x)
    return np.where(low.real == -np.inf, high, high + np.log1p(np.exp(low - high)))


exp = floating("exp", np.exp, lambda g, out: g * out, "rl_exp({0})")
expm1 = floating("expm1", np.expm1, lambda g, out: g * (out + 1), "rl_expm1({0})")
log = floating("log", np.log, lambda g, x: g / x, "rl_log({0})")
log1p = floating("log1p", np.log1p, lambda g, x: g / (1 + x), "rl_log1p({0})")
log2 = floating("log2", np.log2, lambda g, x: g / (x * math.log(2)), "rl_log2({0})")
log10 = floating("log10", np.log10, lambda g, x: g / (x * math.log(10)), "rl_log10({0})")
sqrt = floating("sqrt", np.sqrt, lambda g, out: g / (2 * out), "rl_sqrt({0})")
rsqrt = floating(
    "rsqrt", lambda x: 1 / np.sqrt(x), lambda g, out: g * (-0.5 * out**3), "1 / rl_sqrt({0})"
)
sin = floating("sin", np.sin, lambda g, x: g * x.cos(), "rl_sin({0})")
cos = floating("cos", np.cos, lambda g, x: g * -x.sin(), "rl_cos({0})")
tan = floating("tan", np.tan, lambda g, out: g * (1 + out.square()), "rl_tan({0})")
asin = floating("asin", np.arcsin, lambda g, x: g * (1 - x.square()).rsqrt(), "rl_asin({0})")
acos = floating("acos", np.arccos, lambda g, x: g * -(1 - x.square()).rsqrt(), "rl_acos({0})")
atan = floating("atan", np.arctan, lambda g, x: g / (1 + x.square()), "rl_atan({0})")
sinh = floating("sinh", np.sinh, lambda g, x: g * x.cosh(), "rl_sinh({0})")
cosh = floating("cosh", np.cosh, lambda g, x: g * x.sinh(), "rl_cosh({0})")
tanh = floating("tanh", np.tanh, lambda g, out: g * (1 - out.square()), "rl_tanh({0})")
sigmoid = floating(
    "sigmoid", _sigmoid, lambda g, out: g * (out * (1 - out)), "1 / (1 + rl_exp(-{0}))"
)
erf = floating("erf", _erf, _erf_slope, "rl_erf({0})", "f")
erfc = floating("erfc", _erfc, lambda g, x: _erf_slope(-g, x), "rl_erfc({0})", "f")
exp2 = floating("exp2", np.exp2, lambda g, out: g * (out * math.log(2)), "rl_exp2({0})")
asinh = floating("asinh", np.arcsinh, lambda g, x: g * (x.square() + 1).rsqrt(), "rl_asinh({0})")
acosh = floating(
    "acosh", np.arccosh, lambda g, x: g * ((x - 1).rsqrt() * (x + 1).rsqrt()), "rl_acosh({0})"
)
atanh = floating("atanh", np.arctanh, lambda g, x: g / (1 - x.square()), "rl_atanh({0})")
hypot = Pointwise(
    "hypot",
    "x, y",
    np.hypot,
    lambda g, x, out: g * (x / select(out == 0, 1, out)),
    lambda g, y, out: g * (y / select(out == 0, 1, out)),
    kinds="f",
    c="rl_hypot({0}, {1})",
)
logaddexp = Pointwise(
    "logaddexp",
    "x, y",
    log_of_sum,
    lambda g, x, y: g * (x - y).sigmoid(),
    lambda g, x, y: g * (y - x).sigmoid(),
    kinds="fc",
    c="rl_max({0}, {1}) + rl_log1p(rl_exp({0} == {1} ? 0 : -rl_abs({0} - {1})))",
    elsewhere={},
)
logaddexp2 = Pointwise(
    "logaddexp2",
    "x, y",
    np.logaddexp2,
    lambda g, x, y: g * ((x - y) * math.log(2)).sigmoid(),
    lambda g, x, y: g * ((y - x) * math.log(2)).sigmoid(),
    kinds="f",
    c="rl_max({0}, {1}) + rl_log2(1 + rl_exp2({0} == {1} ? 0 : -rl_abs({0} - {1})))",
    elsewhere={},
)
atan2 = Pointwise(
    "atan2",
    "y, x",
    np.arctan2,
    lambda g, y, x: g * (x / _squared_radius(x, y)),
    lambda g, y, x: g * (-y / _squared_radius(x, y)),
    promote=TO_FLOAT,
    kinds="f",
    c="rl_atan2({0}, {1})",
)
