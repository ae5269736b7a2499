"""Indexing through flat indices, for which NumPy has loops many times faster than its others."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from rushlight._backends.tuning import INDEX_BLOCK, MAX_CACHED_INDICES
from rushlight._core.geometry import Shape, dense_strides
from rushlight._core.tensor import Array

# A complex sum is two real ones, for the price of one position.
_PAIRS = {np.dtype(np.float32): np.complex64, np.dtype(np.float64): np.complex128}


def of_elements(shape: Shape, index: Array, dim: int) -> Array:
    """The positions in a contiguous array that an index along `dim` for each element names."""
    lines = (*index.shape[:dim], 1, *index.shape[dim + 1 :])
    starts = (_kept_starts if math.prod(lines) <= MAX_CACHED_INDICES else _starts)(shape, lines)
    if (stride := math.prod(shape[dim + 1 :])) != 1:
        index = np.multiply(index, stride, dtype=np.intp)
    return np.add(index, starts, order="C")


def _starts(shape: Shape, lines: Shape) -> Array:
    grid = np.indices(lines, np.intp, sparse=True)
    steps = zip(grid, dense_strides(shape), strict=True)
    return np.asarray(sum(counts * stride for counts, stride in steps))


_kept_starts = functools.lru_cache(maxsize=64)(_starts)


def of_rows(shape: Shape, indices: Sequence[Array], dim: int) -> Array:
    """The rows that indices from `dim` on name, if a row is all the dimensions after those."""
    if not dim and len(indices) == 1:
        return indices[0]
    rank = max(index.ndim for index in indices)
    outer = np.arange(math.prod(shape[:dim])).reshape(shape[:dim] + (1,) * rank) if dim else 0
    sizes = math.prod(shape[:dim]), *shape[dim : dim + len(indices)]
    return np.asarray(np.ravel_multi_index((outer, *indices), sizes, "wrap"))


def add_rows(target: Array, index: Array, rows: Array) -> None:
    """`np.add.at(target, index, rows)` for contiguous matrices, with the sums in the same order."""
    if target.dtype in _PAIRS and not target.shape[1] % 2:
        target, rows = target.view(_PAIRS[target.dtype]), rows.view(_PAIRS[target.dtype])
    flat, width = target.reshape(-1), target.shape[1]
    # Looking a row's positions up is quicker than computing them, if rows are met several times.
    table = np.arange(flat.size).reshape(target.shape) if len(target) <= len(index) else None
    count = max(INDEX_BLOCK // width, 1)
    for start in range(0, len(index), count):
        chosen = index[start : start + count]
        if table is None:
            positions = chosen.astype(np.intp)[:, None] * width + np.arange(width)
        else:
            positions = table.take(chosen, 0)
        np.add.at(flat, positions.reshape(-1), rows[start : start + count].reshape(-1))
