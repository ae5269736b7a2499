"""Primitives that put elements in order. NaN counts as the largest value."""

from __future__ import annotations

import numpy as np

from rushlight.arrays import host
from rushlight.core import dtypes
from rushlight.core.geometry import Shape, replaced
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array
from rushlight.primitives.families import General, require_kind
from rushlight.primitives.reductions import shared_among_ties

# Selecting before sorting pays only when it discards most of a long row.
_LONG_ROW = 64


def _argsort_spec(x: Spec, dim: int, descending: bool) -> Spec:
    require_kind("sort", x.dtype, "bif")
    return x.like(dtypes.int64)


def _argsort(x: Array, dim: int, descending: bool) -> Array:
    x = host.widened(x)
    if not descending:
        return np.argsort(x, dim, kind="stable")
    # Reversing before and after keeps equal elements in their first order.
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


def _argtopk_spec(x: Spec, count: int, dim: int, largest: bool) -> Spec:
    require_kind("topk", x.dtype, "if")
    if not 0 <= count <= x.shape[dim]:
        raise RuntimeError(f"topk cannot take {count} elements from {x.shape[dim]}")
    return x.fresh(replaced(x.shape, dim, count), dtypes.int64)


def _argtopk(x: Array, count: int, dim: int, largest: bool) -> Array:
    x, length = host.widened(x), x.shape[dim]
    if length < _LONG_ROW or not 0 < count <= length // 2:
        return _argsort(x, dim, largest).take(np.arange(count), dim)
    start = length - count if largest else 0
    parted = np.argpartition(x, start if largest else count - 1, dim)
    chosen = np.sort(parted.take(np.arange(start, start + count), dim), dim)
    order = _argsort(np.take_along_axis(x, chosen, dim), dim, largest)
    return np.take_along_axis(chosen, order, dim)


def _median_spec(x: Spec, dims: Shape) -> Spec:
    require_kind("median", x.dtype, "if")
    return x.fresh(())


def _median(x: Array, dims: Shape) -> Array:
    middle = (x.size - 1) // 2
    parted = np.partition(host.widened(x), (middle, x.size - 1), None)
    return parted[-1] if np.isnan(parted[-1]) else parted[middle]


argsort = General(
    "argsort", "x; dim, descending", spec=_argsort_spec, compute=_argsort, derivatives=[None]
)
argtopk = General(
    "argtopk", "x; count, dim, largest", spec=_argtopk_spec, compute=_argtopk, derivatives=[None]
)
# Over a whole tensor that is not empty: `dims` names every dimension.
median = General(
    "median", "x; dims", spec=_median_spec, compute=_median, derivatives=[shared_among_ties]
)
