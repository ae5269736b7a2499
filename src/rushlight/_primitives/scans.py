"""Running sums and products. No formula here divides, so zeros need no special case."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._backends.arrays import host, powers, products
from rushlight._backends.tuning import MIN_WIDE_PRODUCT
from rushlight._core import dtypes
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.geometry import replaced
from rushlight._core.primitive import PRIMITIVES, Rule
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import along
from rushlight._primitives.copies import in_double
from rushlight._primitives.families import General
from rushlight._primitives.pointwise_helpers import select
from rushlight._primitives.transcendental import log_of_sum

_MAX_SHIFT = 2 * 1023  # the exponent of the largest product of two powers of two in float64
_LEAST_SCALE = -900  # an exponent at which a gradient still has all its digits
_FEW_FLOATS = 6  # float64 holds any product of so many float32 values


def _wide(x: Array) -> Any:
    """The dtype to accumulate in. A scan cannot add pairwise, so it takes double precision."""
    return np.complex128 if x.dtype.kind == "c" else np.float64


def _accumulated(ufunc: np.ufunc, x: Array, dim: int) -> Array:
    is_exact = x.dtype.kind in "biu"
    return ufunc.accumulate(host.widened(x), dim, x.dtype if is_exact else _wide(x))


def _shifted(totals: Tensor, dim: int, first: float = 1) -> Tensor:
    """From the totals up to and including each element, those of the elements before it."""
    start = totals.new_full(replaced(totals.shape, dim, 1), first)
    return call(copies.cat, start, totals, dim).narrow(dim, 0, totals.shape[dim])


def _cumsum_transpose(g: Tensor, dim: int) -> Tensor:
    return call(cumsum, g.flip(dim), dim).flip(dim)


def _by_wide_product(x: Array, dim: int, is_running: bool) -> Array | None:
    is_worthwhile = x.dtype == np.float32 and x.size >= MIN_WIDE_PRODUCT
    return products.in_double(x, dim, is_running) if is_worthwhile else None


def _cumprod(x: Array, dim: int) -> Array:
    if (result := _by_wide_product(x, dim, is_running=True)) is not None:
        return result
    try:
        with np.errstate(over="raise", under="raise"):
            return _accumulated(np.multiply, x, dim)
    except FloatingPointError:
        return powers.running_products(host.widened(x), dim)


def _prod(x: Array, dim: int) -> Array:
    if (result := _by_wide_product(x, dim, is_running=False)) is not None:
        return result
    try:
        with np.errstate(over="raise", under="raise"):
            return np.multiply.reduce(host.widened(x), dim, keepdims=True)
    except FloatingPointError:
        return _cumprod(x, dim).take([-1], dim)


def _times_two_to(x: Tensor, exponents: Tensor) -> Tensor:
    """In two finite factors, so that 0 stays 0."""
    exponents = exponents.clamp(-_MAX_SHIFT, _MAX_SHIFT)
    half = (exponents / 2).floor()
    return x * half.exp2() * (exponents - half).exp2()


def _balanced(x: Tensor, dim: int) -> tuple[Tensor, Tensor, Tensor]:
    """`x` over powers of two that keep its running products near 1; the exponents; their sums.

    Any exponents would give the same slopes, so they are constants at every order.
    """
    logs = x.detach().abs().log2()
    reached = call(cumsum, select(logs.abs() < math.inf, logs), dim).round()
    exponents = reached - _shifted(reached, dim, first=0)
    return _times_two_to(x, -exponents), exponents, reached


def _products_of_others(x: Tensor, dim: int) -> Tensor:
    before = _shifted(call(cumprod, x, dim), dim)
    return before * _shifted(call(cumprod, x.flip(dim), dim), dim).flip(dim)


def prod_slope(g: Tensor, x: Tensor, dim: int) -> Tensor:
    if x.shape[dim] <= 3:  # each slope is one multiplication
        return g * _products_of_others(x, dim).conj()
    units, exponents, _ = _balanced(in_double(x), dim)
    others = exponents.sum(dim, keepdim=True) - exponents
    return _times_two_to(g * _products_of_others(units, dim).conj(), others)


def _carried_back(g: Tensor, links: Tensor, dim: int) -> Tensor:
    """Solve `total[i] = g[i] + links[i + 1] * total[i + 1]`, doubling the reach in each round."""
    length = g.shape[dim]
    total, reach = g, 1  # links[i] becomes the product of the `reach` elements from i on
    while reach < length:
        near = length - reach
        if reach > 1:
            links = links.narrow(dim, 0, near + 1) * links.narrow(dim, reach // 2, near + 1)
        carried = links.narrow(dim, 1, near) * total.narrow(dim, reach, near)
        total = total.slice_scatter(total.narrow(dim, 0, near) + carried, dim, 0, near)
        reach *= 2
    return total


def cumprod_slope(g: Tensor, x: Tensor, dim: int) -> Tensor:
    """The gradient, rescaled: a stretch of `x` may overflow where no running product does."""
    is_short = x.shape[dim] <= (2 if x.dtype.to_real() is dtypes.float64 else _FEW_FLOATS)
    g, x = in_double(g), in_double(x).conj()
    if is_short:
        return _carried_back(g, x, dim) * _shifted(call(cumprod, x, dim), dim)
    units, exponents, reached = _balanced(x, dim)
    # Each total is carried at a scale halfway between the running products on its two sides.
    scales = (reached - exponents / 2).floor().clamp_min(_LEAST_SCALE)
    links = _times_two_to(x, _shifted(scales, dim, first=0) - scales)
    totals = _carried_back(_times_two_to(g, scales), links, dim)
    before = _shifted(call(cumprod, units, dim), dim)
    return _times_two_to(totals * before, reached - exponents - scales)


def _slope_by_size(name: str, formula: Rule) -> Rule:
    """For long rows, the primitive that `autograd/_product_slopes.py` makes of a formula."""

    def rule(g: Tensor, x: Tensor, dim: int) -> Tensor:
        is_long = hint(x.shape[dim]) > _FEW_FLOATS
        if is_long and x._spec_.dtype is g._spec_.dtype is dtypes.float32 and x.device is CPU:
            return call(PRIMITIVES[name], g, x, dim)
        result: Tensor = formula(g, x, dim)
        return result

    return rule


def _logcumsumexp(x: Array, dim: int) -> Array:
    if x.dtype.kind != "c":
        return _accumulated(np.logaddexp, x, dim)
    x = np.moveaxis(x, dim, -1)
    total, reach = x.astype(np.complex128), 1
    while reach < x.shape[-1]:
        total[..., reach:] = log_of_sum(total[..., :-reach], total[..., reach:])
        reach *= 2
    # The branch is that of the latest element to outweigh all before it, continued from there.
    angle = np.unwrap(total.imag)
    leads = x.real >= np.roll(total.real, 1, -1)
    leader = np.maximum.accumulate(np.where(leads, np.arange(x.shape[-1]), 0), -1)
    turns = np.rint((x.imag - angle) / math.tau)
    total.imag = angle + math.tau * np.take_along_axis(turns, leader, -1)
    return np.moveaxis(total, -1, dim)


def _logcumsumexp_slope(g: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    """The gradient, in factors that are shares of a running sum, so that none overflows."""
    whole = select(out == -math.inf, 0, out)
    links = (_shifted(out, dim, first=-math.inf) - whole).exp()
    return _carried_back(g, links.conj(), dim) * (x - whole).exp().conj()


def _scan(name: str, compute: Rule, derivative: Rule, **traits: Any) -> General:
    return General(
        name,
        "x; dim",
        spec=lambda x, dim: x.fresh(),
        compute=compute,
        derivatives=[derivative],
        batch=along("dim"),
        **traits,
    )


# The operands of these have at least one dimension, and already the dtype of the result.
cumsum = _scan(
    "cumsum",
    lambda x, dim: _accumulated(np.add, x, dim),
    _cumsum_transpose,
    linearity="joint",
    lower=lambda b, plan, x, dim: b.scan(x, dim),
    is_generated=True,
)
cumprod = _scan("cumprod", _cumprod, _slope_by_size("cumprod_slope", cumprod_slope))
logcumsumexp = _scan("logcumsumexp", _logcumsumexp, _logcumsumexp_slope)
prod = General(
    "prod",
    "x; dim",
    spec=lambda x, dim: x.fresh(replaced(x.shape, dim, 1)),
    compute=_prod,
    derivatives=[_slope_by_size("prod_slope", prod_slope)],
    batch=along("dim"),
)
