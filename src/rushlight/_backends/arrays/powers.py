"""Sums of powers, for norms and variances, and products. None leaves the range on its way."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core.geometry import Shape
from rushlight._core.tensor import Array

# For each item size, a sum so large that the powers which underflowed cannot have counted.
_LEAST_SOUND = {4: 2.0**-102, 8: 2.0**-969}


def _plain(x: Array, order: float, dims: Shape) -> Array:
    if order == 2 and x.dtype.kind == "f":
        powers = np.square(x, order="C")
    else:
        powers = np.abs(x, order="C") ** order
    # NumPy adds pairwise only along the last dimensions.
    is_pairwise = not dims or dims[0] == x.ndim - len(dims)
    return np.asarray(np.add.reduce(powers, dims, None if is_pairwise else np.float64))


def scaled_sums(x: Array, order: float, dims: Shape) -> tuple[Array, Array | None]:
    """The sums of `abs(x / scale) ** order` over `dims`, and the scales, unless they are all 1.

    Only the sums that left the range are made again, so the usual case is one pass.
    """
    sums, least = _plain(x, order, dims), _LEAST_SOUND[x.real.itemsize]
    if not x.size or least <= sums.item(sums.argmin()) <= sums.item(sums.argmax()) < math.inf:
        return sums, None
    is_doubtful = ~((sums >= least) & (sums < math.inf))
    rows = np.moveaxis(x, dims, range(-len(dims), 0))[is_doubtful]
    sizes = np.abs(rows.reshape(len(rows), -1))
    leading = sizes.max(1) if order > 0 else sizes.min(1)
    leading[~((leading > 0) & (leading < math.inf))] = 1
    scales = np.ones_like(sums)
    sums[is_doubtful] = _plain(sizes / leading[:, None], order, (1,))
    scales[is_doubtful] = leading
    return sums, scales


def running_products(x: Array, dim: int) -> Array:
    """In double precision, with the exponents kept apart, so that a product may leave the range."""
    x = x.astype(np.promote_types(x.dtype, np.float64))
    logs = np.log2(np.abs(x))
    reached = np.rint(np.where(np.isfinite(logs), logs, 0).cumsum(dim)).astype(np.int64)
    return _times_two_to(_times_two_to(x, -np.diff(reached, 1, dim, 0)).cumprod(dim), reached)


def _times_two_to(x: Array, exponents: Array) -> Array:
    result, exponents = np.empty_like(x), exponents.clip(-(2**15), 2**15).astype(np.int32)
    result.real = np.ldexp(x.real, exponents)
    if x.dtype.kind == "c":
        result.imag = np.ldexp(x.imag, exponents)
    return result
