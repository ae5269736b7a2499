"""Bessel functions and their relatives.

The order `n` is a Python integer, 0 or more. A slope is a sum of the neighbouring orders and never
divides by `x`, so derivatives of every order are right at 0.
"""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import TO_FLOAT, floating, scipy_special
from rushlight._primitives.special import real_function


def _family(name: str, kernels: str, below: int, above: int, scaling: int = 0) -> Pointwise:
    """Functions whose slope is `(below * f[n - 1] + above * f[n + 1]) / 2`.

    `kernels` has SciPy's names for order 0, order 1 and any order. The functions are multiplied by
    `exp(scaling * |x|)`.
    """
    *low_orders, any_order = kernels.split()

    def compute(x: Array, n: Array) -> Array:
        if n < 2:
            return getattr(scipy_special(), low_orders[int(n)])(x)
        return getattr(scipy_special(), any_order)(n, x)

    def unscaled_slope(x: Tensor, n: int) -> Tensor:
        higher = above * call(family, x, n + 1)
        return (below * call(family, x, n - 1) + higher) / 2 if n else higher

    def slope(g: Tensor, x: Tensor, n: int) -> Tensor:
        return g * unscaled_slope(x, n)

    def scaled_slope(g: Tensor, x: Tensor, n: int, out: Tensor) -> Tensor:
        return g * (unscaled_slope(x, n) + scaling * x.sign() * out)

    family = real_function(name, "x, n", compute, scaled_slope if scaling else slope, None)
    return family


def _spherical(x: Array, n: Array) -> Array:
    order = int(n.real)
    if not order:
        return np.where(x == 0, 1, np.where(np.isinf(x), 0, np.sin(x) / x))
    side = np.where(x.real < 0, -1, 1)  # older SciPy has no values below 0
    return side**order * scipy_special().spherical_jn(order, side * x)


def _spherical_slope(g: Tensor, x: Tensor, n: int) -> Tensor:
    higher = -(n + 1) * call(spherical_j, x, n + 1)
    return g * ((n * call(spherical_j, x, n - 1) + higher) / (2 * n + 1) if n else higher)


def _sinc(x: Array) -> Array:
    angle = np.pi * x
    return np.where(x == 0, 1, np.sin(angle) / angle)


def _sinc_slope(g: Tensor, x: Tensor) -> Tensor:
    return g * (-math.pi * call(spherical_j, math.pi * x, 1))


def _airy(x: Array, derivative: int) -> Array:
    return scipy_special().airy(x)[derivative]


j = _family("bessel_j", "j0 j1 jv", 1, -1)
y = _family("bessel_y", "y0 y1 yv", 1, -1)
i = _family("modified_bessel_i", "i0 i1 iv", 1, 1)
k = _family("modified_bessel_k", "k0 k1 kv", -1, -1)
scaled_i = _family("scaled_modified_bessel_i", "i0e i1e ive", 1, 1, scaling=-1)
scaled_k = _family("scaled_modified_bessel_k", "k0e k1e kve", -1, -1, scaling=1)
spherical_j = Pointwise(
    "spherical_bessel_j", "x, n", _spherical, _spherical_slope, None, promote=TO_FLOAT, kinds="fc"
)
sinc = floating(
    "sinc",
    _sinc,
    _sinc_slope,
    lambda x: scalars.select(x == 0, 1, scalars.sin(math.pi * x) / (math.pi * x)),
)
airy_ai: Pointwise = real_function(
    "special_airy_ai", "x", lambda x: _airy(x, 0), lambda g, x: g * call(airy_ai_slope, x)
)
airy_ai_slope: Pointwise = real_function(
    "airy_ai_slope", "x", lambda x: _airy(x, 1), lambda g, x: g * (x * call(airy_ai, x))
)
