"""Orthogonal polynomials. The degree `n` is rounded towards 0, and a negative one gives 0.

Each family holds its own derivatives: those of Chebyshev and Legendre polynomials are Gegenbauer
polynomials, and those of Laguerre polynomials are generalised ones. `alpha` is a Python number.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._backends.tuning import MIN_GENERATED, SLOW_FUNCTION_WORK
from rushlight._core import generated
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor, wrap
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import flat, promoted, scipy_special, select
from rushlight._primitives.special import real_function

_polynomial = functools.partial(real_function, holds_gil=True)  # as SciPy's recurrences do
# For a degree k and alpha, the a, b and c of p[k + 1] = (a * x + b) * p[k] - c * p[k - 1].
_RECURRENCES: dict[str, Callable[..., tuple[float, float, float]]] = {
    "eval_chebyt": lambda k: (2 if k else 1, 0, 1),
    "eval_gegenbauer": lambda k, a: (2 * (k + a) / (k + 1), 0, (k + 2 * a - 1) / (k + 1)),
    "eval_genlaguerre": lambda k, a: (-1 / (k + 1), (2 * k + 1 + a) / (k + 1), (k + a) / (k + 1)),
    "eval_hermite": lambda k: (2, 0, 2 * k),
    "eval_hermitenorm": lambda k: (1, 0, k),
}
_WRITTEN_STEPS = 4, 8, 16  # for which a kernel is generated


def _by_recurrence(x: Tensor, n: Tensor, name: str, steps: int, *alpha: float) -> Tensor:
    at, degree = x.double(), n.trunc()
    before: Tensor | float = 0
    value: Tensor | float = 1
    found = (degree == 0).double()
    for k in range(steps):
        a, b, c = _RECURRENCES[name](k, *alpha)
        before, value = value, (a * at + b) * value - c * before
        found = select(degree == k + 1, value, found)
    return found.to(x.dtype)


def _generated(name: str, x: Array, n: Array, *alpha: Array) -> Array | None:
    """Many finite values of low degrees."""
    if np.broadcast(x, n).size * SLOW_FUNCTION_WORK < MIN_GENERATED:
        return None
    steps = next(filter(float(np.trunc(n.max())).__le__, _WRITTEN_STEPS), None)
    operands = [wrap(each, host.spec_of(each)) for each in (x, n)]
    made = steps and generated.run(_by_recurrence, [*operands, name, steps, *map(float, alpha)])
    return made[0]._array_ if made and np.isfinite(made[0]._array_).all() else None


def _kernel(name: str) -> Callable[..., Array]:
    def compute(x: Array, n: Array, *alpha: Array) -> Array:
        if (found := _generated(name, x, n, *alpha)) is not None:
            return found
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
