"""Orthogonal polynomials. The degree `n` is rounded towards 0, and a negative one gives 0.

Each family holds its own derivatives: those of Chebyshev and Legendre polynomials are Gegenbauer
polynomials, and those of Laguerre polynomials are generalised ones. `alpha` is a Python number.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import flat, promoted, scipy_special
from rushlight._primitives.special import real_function

_polynomial = functools.partial(real_function, holds_gil=True)  # as SciPy's recurrences do


def _kernel(name: str) -> Callable[..., Array]:
    def compute(x: Array, n: Array, *alpha: Array) -> Array:
        degree = n.astype(np.int64)  # for an integer SciPy uses the recurrence, which is stable
        values = getattr(scipy_special(), name)(np.maximum(degree, 0), *alpha, x.astype(np.float64))
        return np.where(degree < 0, 0, values)

    return compute


def _degree(n: Any, g: Tensor) -> Tensor:
    return promoted(n, g).trunc()


def _gegenbauer_slope(g: Tensor, x: Tensor, n: Any, alpha: float) -> Tensor:
    return g * (2 * alpha * call(gegenbauer, x, _degree(n, g) - 1, alpha + 1))


def _chebyshev_slope(g: Tensor, x: Tensor, n: Any) -> Tensor:
    n = _degree(n, g)
    return g * (n * call(gegenbauer, x, n - 1, 1))


def _laguerre_slope(g: Tensor, x: Tensor, n: Any, alpha: float) -> Tensor:
    return g * -call(laguerre, x, _degree(n, g) - 1, alpha + 1)


def _hermite(name: str, kernel: str, factor: int) -> Pointwise:
    def slope(g: Tensor, x: Tensor, n: Any) -> Tensor:
        n = _degree(n, g)
        return g * (factor * n * call(family, x, n - 1))

    family = _polynomial(name, "x, n", _kernel(kernel), slope, flat)
    return family


gegenbauer = _polynomial(
    "gegenbauer_polynomial",
    "x, n, alpha",
    _kernel("eval_gegenbauer"),
    _gegenbauer_slope,
    flat,
    None,
)
chebyshev_t = _polynomial(
    "special_chebyshev_polynomial_t", "x, n", _kernel("eval_chebyt"), _chebyshev_slope, flat
)
laguerre = _polynomial(
    "laguerre_polynomial", "x, n, alpha", _kernel("eval_genlaguerre"), _laguerre_slope, flat, None
)
hermite_h = _hermite("special_hermite_polynomial_h", "eval_hermite", 2)
hermite_he = _hermite("special_hermite_polynomial_he", "eval_hermitenorm", 1)
