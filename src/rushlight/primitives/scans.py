"""Running sums and products. No derivative here divides, so zeros need no special case."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight.arrays import host
from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.geometry import replaced
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array, Tensor
from rushlight.primitives import copies
from rushlight.primitives.families import General
from rushlight.primitives.slopes import select
from rushlight.primitives.transcendental import log_of_sum


def _wide(x: Array) -> Any:
    """The dtype to accumulate in. A scan cannot add pairwise, so it takes double precision."""
    return dtypes.promote_types(dtypes.from_numpy(x.dtype), dtypes.float64)._numpy


def _accumulated(ufunc: np.ufunc, x: Array, dim: int) -> Array:
    is_exact = x.dtype.kind in "biu"
    return ufunc.accumulate(host.widened(x), dim, x.dtype if is_exact else _wide(x))


def _shifted(totals: Tensor, dim: int, first: float = 1) -> Tensor:
    """From the totals up to and including each element, those of the elements before it."""
    start = totals.new_full(replaced(totals.shape, dim, 1), first)
    return call(copies.cat, start, totals, dim).narrow(dim, 0, totals.shape[dim])


def _cumsum_transpose(g: Tensor, dim: int) -> Tensor:
    return call(cumsum, g.flip(dim), dim).flip(dim)


def _prod_slope(g: Tensor, x: Tensor, dim: int) -> Tensor:
    before = _shifted(call(cumprod, x, dim), dim)
    after = _shifted(call(cumprod, x.flip(dim), dim), dim).flip(dim)
    return g * (before * after).conj()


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


def _cumprod_slope(g: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    return _carried_back(g, x.conj(), dim) * _shifted(out, dim).conj()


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
    """Every factor is one part's share of a running sum, so none overflows."""
    whole = select(out == -math.inf, 0, out)
    links = (_shifted(out, dim, first=-math.inf) - whole).exp()
    return _carried_back(g, links.conj(), dim) * (x - whole).exp().conj()


def _same_shape(x: Spec, dim: int) -> Spec:
    return x.fresh()


# The operands of these have at least one dimension, and already the dtype of the result.
cumsum: General = General(
    "cumsum",
    "x; dim",
    spec=_same_shape,
    compute=lambda x, dim: _accumulated(np.add, x, dim),
    derivatives=[_cumsum_transpose],
    linearity="joint",
)
cumprod: General = General(
    "cumprod",
    "x; dim",
    spec=_same_shape,
    compute=lambda x, dim: _accumulated(np.multiply, x, dim),
    derivatives=[_cumprod_slope],
)
logcumsumexp = General(
    "logcumsumexp",
    "x; dim",
    spec=_same_shape,
    compute=_logcumsumexp,
    derivatives=[_logcumsumexp_slope],
)
prod = General(
    "prod",
    "x; dim",
    spec=lambda x, dim: x.fresh(replaced(x.shape, dim, 1)),
    compute=lambda x, dim: np.multiply.reduce(host.widened(x), dim, keepdims=True),
    derivatives=[_prod_slope],
)
