"""Bessel functions and their relatives.

The order `n` is a Python integer, 0 or more. A slope is a sum of the neighbouring orders and never
divides by `x`, so derivatives of every order are right at 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.primitive import Rule
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import series
from rushlight._primitives.families import Pointwise, Scalar
from rushlight._primitives.pointwise_helpers import TO_FLOAT, floating, scipy_special
from rushlight._primitives.special import real_function


class Family:
    """Functions whose slope is `(below * f[n - 1] + above * f[n + 1]) / 2`.

    `kernels` has SciPy's names for order 0, order 1 and any order. The functions are multiplied by
    `exp(scaling * |x|)`. `formula` gives that of a low order, which is then a primitive of its own.
    """

    def __init__(
        self,
        name: str,
        kernels: str,
        below: int,
        above: int,
        scaling: int = 0,
        formula: Callable[[int, bool], Scalar] | None = None,
    ) -> None:
        self._kernels, self._below, self._above = kernels.split(), below, above
        self._scaling = scaling
        plain = lambda g, x, n: self._slope(g, x, n)
        scaled = lambda g, x, n, out: self._scaled_slope(g, x, n, out)
        rule = scaled if scaling else plain
        self._any_order = real_function(name, "x, n", self._compute, rule, None)
        self._low_orders = [
            real_function(
                f"{name}_of_order_{n}", "x", *self._of_order(n), scalar=formula(n, bool(scaling))
            )
            for n in range(3)
            if formula
        ]

    def __call__(self, x: Tensor, n: int, out: Tensor | None = None) -> Tensor:
        if n < len(self._low_orders):
            return call(self._low_orders[n], x, into=out)
        return call(self._any_order, x, n, into=out)

    def _of_order(self, n: int) -> tuple[Rule, Rule]:
        plain = lambda g, x: self._slope(g, x, n)
        scaled = lambda g, x, out: self._scaled_slope(g, x, n, out)
        return lambda x: self._compute(x, n), scaled if self._scaling else plain

    def _compute(self, x: Array, n: Array | int) -> Array:
        if n < 2:
            return getattr(scipy_special(), self._kernels[int(n)])(x)
        return getattr(scipy_special(), self._kernels[2])(x.dtype.type(n), x)

    def _unscaled_slope(self, x: Tensor, n: int) -> Tensor:
        higher = self._above * self(x, n + 1)
        return (self._below * self(x, n - 1) + higher) / 2 if n else higher

    def _slope(self, g: Tensor, x: Tensor, n: int) -> Tensor:
        return g * self._unscaled_slope(x, n)

    def _scaled_slope(self, g: Tensor, x: Tensor, n: int, out: Tensor) -> Tensor:
        return g * (self._unscaled_slope(x, n) + self._scaling * x.sign() * out)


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
    angle = math.pi * x
    j1 = call(spherical_j, angle, 1) if x.is_complex() else call(spherical_j1, angle)
    return g * (-math.pi * j1)


def _airy(x: Array, derivative: int) -> Array:
    return scipy_special().airy(x)[derivative]


j = Family("bessel_j", "j0 j1 jv", 1, -1)
y = Family("bessel_y", "y0 y1 yv", 1, -1)
i = Family("modified_bessel_i", "i0 i1 iv", 1, 1, formula=series.bessel_i)
k = Family("modified_bessel_k", "k0 k1 kv", -1, -1)
scaled_i = Family(
    "scaled_modified_bessel_i", "i0e i1e ive", 1, 1, scaling=-1, formula=series.bessel_i
)
scaled_k = Family("scaled_modified_bessel_k", "k0e k1e kve", -1, -1, scaling=1)
spherical_j = Pointwise(
    "spherical_bessel_j", "x, n", _spherical, _spherical_slope, None, promote=TO_FLOAT, kinds="fc"
)
spherical_j1 = real_function(
    "spherical_bessel_j_of_order_1",
    "x",
    lambda x: _spherical(x, np.array(1)),
    lambda g, x: _spherical_slope(g, x, 1),
    scalar=series.spherical_j1,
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
