"""The gamma family, the normal distribution's functions, and logarithms for probabilities."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rushlight._backends.arrays import threaded
from rushlight._core import dtypes, scalars
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import series
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import (
    TO_FLOAT,
    early,
    from_scipy,
    promoted,
    scipy_special,
    select,
    squared,
)

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
_ERFC_RANGE = 20  # up to which `erfc` is far from an underflow of float64
_WINITZKI = 0.147  # with which the estimate of `erfinv` is within 0.2%


def real_function(
    name: str,
    signature: str,
    compute: Any,
    *derivatives: Any,
    holds_gil: bool = False,
    **traits: Any,
) -> Pointwise:
    """A slow function of real operands, which takes integers as floats.

    Without a formula, its large calls are shared among threads, and only its rules are generated.
    """
    compute = compute if holds_gil or "scalar" in traits else threaded.elementwise(compute)
    traits.setdefault("is_generated", early if "scalar" in traits else True)
    return Pointwise(name, signature, compute, *derivatives, promote=TO_FLOAT, kinds="f", **traits)


def _without_slope(name: str) -> Any:
    def refuse(g: Tensor) -> NoReturn:
        raise NotImplementedError(
            f"the derivative of {name} by its first argument is not implemented; detach that one"
        )

    return refuse


def _lgamma(x: Array) -> Array:
    return np.where(np.isinf(x), np.inf, scipy_special().gammaln(x))


def _polygamma(x: Array, n: Array) -> Array:
    special, order = scipy_special(), int(n)
    size = special.gamma(order + 1) * special.zeta(order + 1, x.astype(np.float64))
    return size if order % 2 else -size


def _trigamma(x: Array) -> Array:
    """The sum takes a step for each unit below zero, so that side is reflected."""
    is_low = x < 0
    total = scipy_special().zeta(2, np.where(is_low, 1 - x, x))
    return np.where(is_low, np.square(np.pi / np.sin(np.pi * x)) - total, total)


def _gamma_density(g: Tensor, a: Any, x: Any) -> Tensor:
    a, x = promoted(a, g), promoted(x, g)
    return g * (call(xlogy, a - 1, x) - x - call(lgamma, a)).exp()


def _zeta_slope(g: Tensor, x: Any, q: Tensor) -> Tensor:
    x = promoted(x, g)
    return g * (-x * call(zeta, x + 1, q))


def _weighted_logarithm(name: str, logarithm: np.ufunc, pole: int) -> Pointwise:
    """`x * logarithm(y)`, which is 0 where `x` is, even if there is no logarithm.

    There its slope by `x` is 0, as in PyTorch. At the pole its slope by `y` is then 0/0, and must
    stay NaN: were both 0, `x * log(x)` would seem flat where it is infinitely steep.
    """

    def compute(x: Array, y: Array) -> Array:
        return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm(y))

    def by_weight(g: Tensor, x: Any, y: Any) -> Tensor:
        y = promoted(y, g)
        return g * select((x == 0) & (y <= pole), 0, y.log1p() if pole else y.log())

    def by_argument(g: Tensor, x: Any, y: Tensor) -> Tensor:
        gap = promoted(y, g) - pole
        if not (isinstance(x, Tensor) and x.is_floating_point()):  # so it cannot move with `y`
            gap = select((x == 0) & (gap == 0), 1, gap)
        return g * (x / gap)

    log = scalars.log1p if pole else scalars.log
    scalar = lambda x, y: scalars.select((x == 0) & (y == y), 0, x * log(y))
    return real_function(name, "x, y", compute, by_weight, by_argument, scalar=scalar)


def _erfcx_slope(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """The exact slope, or an asymptotic series for a large `x`, where its two terms cancel."""
    is_far = x > (8 if x.dtype.itemsize < 8 else 50)
    step = select(is_far, x, 1).reciprocal().square() / 2
    tail = -step * (1 - 3 * step * (1 - 5 * step * (1 - 7 * step * (1 - 9 * step))))
    return g * (select(is_far, tail, select(is_far, 0, x) * (_ROOT_PI * out) - 1) * (2 / _ROOT_PI))


def _log_ndtr_slope(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """The density over the distribution function. Below 0, their logarithms would cancel."""
    is_low = x < 0
    low = (2 / _ROOT_TAU) / call(erfcx, select(is_low, x, 0) * -math.sqrt(0.5))
    high = select(is_low, 0, -select(is_low, 0, x).square() / 2 - out).exp() / _ROOT_TAU
    return g * select(is_low, low, high)


def _for_float32(formula: Callable[[Tensor], Tensor]) -> dict[str, Any]:
    """The traits for a formula that runs in float64, and has only the digits that float32 shows."""
    return {
        "decompose": lambda x: formula(x.double()).float(),
        "decomposes_if": lambda plan: plan.operands[0].dtype is plan.spec.dtype is dtypes.float32,
    }


def _erfcx_tail(x: Tensor) -> Tensor:
    step = x.reciprocal().square() / 2
    return (1 - step * (1 - 3 * step * (1 - 5 * step))) / (_ROOT_PI * x)


def _erfcx_by_erfc(x: Tensor) -> Tensor:
    return select(x > _ERFC_RANGE, _erfcx_tail(x), x.square().exp() * x.erfc())


def _log_ndtr_by_erfc(x: Tensor) -> Tensor:
    size = x.abs() * math.sqrt(0.5)
    tail, is_far = size.erfc() / 2, size > _ERFC_RANGE
    low = select(is_far, _erfcx_tail(size) / 2, tail).log() - select(is_far, size.square(), 0)
    return select(x < 0, low, (-tail).log1p())


def _erfinv_by_iteration(x: Tensor) -> Tensor:
    """Winitzki's estimate, and two steps of Halley's method."""
    tail = (-x.square()).log1p()
    middle, rest = 2 / (math.pi * _WINITZKI) + tail / 2, tail / -_WINITZKI
    root = (rest / ((middle.square() + rest).sqrt() + middle)).sqrt().copysign(x)
    for _ in range(2):
        step = (root.erf() - x) * root.square().exp() * (_ROOT_PI / 2)
        root = root - step / (1 + root * step)
    return select((x.abs() == 1) | (x == 0), x / (1 - x.abs()), root)


def _logit_slope(g: Tensor, x: Tensor) -> Tensor:
    return g / select((x < 0) | (x > 1), math.nan, x * (1 - x))


lgamma = real_function(
    "lgamma", "x", _lgamma, lambda g, x: g * call(digamma, x), scalar=series.lgamma
)
digamma: Pointwise = real_function(
    "digamma", "x", from_scipy("psi"), lambda g, x: g * call(trigamma, x), scalar=series.digamma
)
trigamma: Pointwise = real_function(
    "trigamma", "x", _trigamma, lambda g, x: g * call(polygamma, x, 2), scalar=series.trigamma
)
# `n` is a Python integer, 2 or more.
polygamma: Pointwise = real_function(
    "digamma_derivative", "x, n", _polygamma, lambda g, x, n: g * call(polygamma, x, n + 1), None
)
igamma = real_function(
    "igamma", "a, x", from_scipy("gammainc"), _without_slope("igamma"), _gamma_density, elsewhere={}
)
igammac = real_function(
    "igammac",
    "a, x",
    from_scipy("gammaincc"),
    _without_slope("igammac"),
    lambda g, a, x: _gamma_density(-g, a, x),
    elsewhere={},
)
zeta = real_function(
    "special_zeta", "x, q", from_scipy("zeta"), _without_slope("zeta"), _zeta_slope
)

erfinv = real_function(
    "erfinv",
    "x",
    from_scipy("erfinv"),
    lambda g, out: g * (_ROOT_PI / 2 * squared(out).exp()),
    **_for_float32(_erfinv_by_iteration),
)
erfcx: Pointwise = real_function(
    "special_erfcx", "x", from_scipy("erfcx"), _erfcx_slope, **_for_float32(_erfcx_by_erfc)
)
ndtri = real_function(
    "special_ndtri",
    "x",
    from_scipy("ndtri"),
    lambda g, out: g * (_ROOT_TAU * (squared(out) / 2).exp()),
)
log_ndtr = real_function(
    "special_log_ndtr",
    "x",
    from_scipy("log_ndtr"),
    _log_ndtr_slope,
    **_for_float32(_log_ndtr_by_erfc),
)

xlogy = _weighted_logarithm("x_log_y", np.log, pole=0)
xlog1py = _weighted_logarithm("x_log1p_y", np.log1p, pole=-1)
logit = real_function(
    "logit",
    "x",
    lambda x: np.log(x / (1 - x)),
    _logit_slope,
    scalar=lambda x: scalars.log(x / (1 - x)),
)
entr = real_function(
    "special_entr",
    "x",
    from_scipy("entr"),
    lambda g, x: g * -(1 + x.log()),
    scalar=lambda x: scalars.select(
        x < 0, -math.inf, scalars.select(x == 0, 0, -x * scalars.log(x))
    ),
)
