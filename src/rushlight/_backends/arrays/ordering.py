"""Stable sorting by words that hold a key above a position, for which NumPy has vector code."""

from __future__ import annotations

import numpy as np

from rushlight._backends.tuning import MIN_PACKED_SORT
from rushlight._core.tensor import Array

_LARGEST = 2**31 - 1
_FEW = 16  # elements that are found one by one


def _keys(x: Array) -> Array | None:
    """int32 values in the same order, if there are such. NaN is the largest, and -0 equals 0."""
    if x.dtype == np.float32:
        bits = np.add(x, np.float32(0), order="C").view(np.int32)
        is_nan = np.isnan(x)
        bits ^= (bits >> 31) & np.int32(_LARGEST)
        if is_nan.any():
            bits[is_nan] = _LARGEST
        return bits
    fits = x.dtype.kind != "f" and (x.itemsize < 8 or -(2**31) <= x.min() <= x.max() < 2**31)
    return np.array(x, np.int32, order="C") if fits else None


def _least(keys: Array, count: int) -> Array:
    order = np.empty((*keys.shape[:-1], count), np.int64)
    for at in range(count):
        order[..., at] = keys.argmin(-1)
        np.put_along_axis(keys, order[..., at, None], _LARGEST, -1)
    return order


def first_in_order(x: Array, count: int, dim: int, descending: bool) -> Array | None:
    """The positions of so many elements, with ties in their first order. None if it cannot."""
    length = x.shape[dim]
    if x.size < MIN_PACKED_SORT or not 0 < count <= length < 2**32:
        return None
    if (keys := _keys(np.moveaxis(x, dim, -1))) is None:
        return None
    keys = np.invert(keys, keys) if descending else keys
    if count <= _FEW and count < length and keys.max() < _LARGEST:
        return np.moveaxis(_least(keys, count), -1, dim)
    if x.dtype.kind != "f" and int(keys.max()) - int(low := keys.min()) < 2**16:  # by radix
        order: Array = (keys - low).astype(np.uint16).argsort(kind="stable")
        return np.moveaxis(order[..., :count], -1, dim)
    words = np.left_shift(keys, 32, dtype=np.int64)
    words |= np.arange(length)
    if 2 * count < length:
        words.partition(count - 1)
        words = words[..., :count].copy()
    words.sort()
    words &= 2**32 - 1
    return np.moveaxis(words[..., :count], -1, dim)
