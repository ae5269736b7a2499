"""Indexing through flat indices, for which NumPy has loops many times faster than its others."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from rushlight._backends.tuning import INDEX_BLOCK, MAX_CACHED_INDICES
from rushlight._core.geometry import Shape, dense_strides, replaced
from rushlight._core.tensor import Array

# A complex sum is two real ones, for the price of one position.
_PAIRS = {np.dtype(np.float32): np.complex64, np.dtype(np.float64): np.complex128}


def of_elements(shape: Shape, index: Array, dim: int) -> Array:
    """The positions in a contiguous array that an index along `dim` for each element names."""
    lay_out = _kept_layout if 0 < index.size <= MAX_CACHED_INDICES * index.shape[dim] else _layout
    starts, stride = lay_out(shape, index.shape, dim)
    return np.add(index if stride is None else index * stride, starts, order="C")


def _layout(shape: Shape, picked: Shape, dim: int) -> tuple[Array, Array | None]:
    """Where each line along `dim` starts, and its stride unless that is 1."""
    grid, strides = np.indices(replaced(picked, dim, 1), np.intp, sparse=True), dense_strides(shape)
    starts = sum(counts * stride for counts, stride in zip(grid, strides, strict=True))
    return np.asarray(starts), None if strides[dim] == 1 else np.array(strides[dim], np.intp)


_kept_layout = functools.lru_cache(maxsize=64)(_layout)


def of_rows(shape: Shape, indices: Sequence[Array], dim: int) -> Array:
    """The rows that indices from `dim` on name, if a row is all the dimensions after those."""
    if not dim and len(indices) == 1:
        return indices[0]
    rank = max(index.ndim for index in indices)
    outer = np.arange(math.prod(shape[:dim])).reshape(shape[:dim] + (1,) * rank) if dim else 0
    sizes = math.prod(shape[:dim]), *shape[dim : dim + len(indices)]
    return np.asarray(np.ravel_multi_index((outer, *indices), sizes, "wrap"))


@functools.lru_cache(maxsize=64)
def _kept_table(size: int, width: int) -> Array:
    return np.arange(size).reshape(-1, width)


def add_rows(target: Array, index: Array, rows: Array, width: int) -> None:
    """`np.add.at(target, index, rows)` for flattened matrices, with the sums in the same order."""
    if width == 1:
        return np.add.at(target, index, rows)
    if (pair := _PAIRS.get(target.dtype)) and not width % 2 and rows.size > MAX_CACHED_INDICES:
        target, rows, width = target.view(pair), rows.view(pair), width // 2
    # Looking a row's positions up is quicker than computing them, if rows are met several times.
    table = _kept_table(target.size, width) if target.size <= MAX_CACHED_INDICES else None
    if table is None and target.size <= rows.size:
        table = np.arange(target.size).reshape(-1, width)
    count = max(INDEX_BLOCK // width, 1)
    for start in range(0, len(index), count):
        chosen = index[start : start + count]
        if table is None:
            positions = chosen.astype(np.intp)[:, None] * width + np.arange(width)
        else:
            positions = table.take(chosen, 0)
        np.add.at(target, positions.ravel(), rows[start * width : (start + count) * width])
