"""`where`, `maximum` and `clamp` without the branch that NumPy takes for each element."""

from __future__ import annotations

import numpy as np

from rushlight._backends.tuning import MIN_BRANCHLESS, MIN_FILLED_SCALAR
from rushlight._core.tensor import Array

_BITS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def where(condition: Array, x: Array, y: Array) -> Array:
    """`np.where` for `x` and `y` of one dtype. It works on bits, so every value passes intact."""
    if condition.size < MIN_BRANCHLESS or x.itemsize not in _BITS:
        return np.where(condition, x, y)
    dtype, bits = x.dtype, _BITS[x.itemsize]
    x, y = x.view(bits), y.view(bits)
    if not x.ndim and not x:
        condition, x, y = ~condition, y, x
    if condition.size < x.size:
        condition = condition.astype(bits)
    if not y.ndim and not y:
        return np.multiply(x, condition).view(dtype)
    changes = x ^ y
    chosen = np.multiply(changes, condition, changes if changes.shape == condition.shape else None)
    chosen ^= y
    return chosen.view(dtype)


def at_least(x: Array, low: Array) -> Array:
    """`np.maximum`, which has vector code for two whole arrays and none for a scalar."""
    if x.size < MIN_FILLED_SCALAR or low.ndim:
        return np.maximum(x, low)
    result = np.full_like(x, low)
    return np.maximum(x, result, out=result)


def between(x: Array, low: Array, high: Array) -> Array:
    # `clip` is one pass, but would keep the sign of a zero that equals a bound.
    if x.size >= MIN_BRANCHLESS and not (low.ndim or high.ndim) and low < 0 < high:
        return x.clip(low, high)
    return np.minimum(at_least(x, low), high)
