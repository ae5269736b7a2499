"""Sums over a contiguous float32 or float64 array, where `np.add.reduce` is slow or inexact.

That starts a loop anew for each short row, and adds pairwise only along the last dimension.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from rushlight._backends.tuning import MAX_BLAS_SUM_WIDTH, MAX_EINSUM_ROW, SHORT_SUM
from rushlight._core.geometry import Shape
from rushlight._core.tensor import Array

_einsum: Callable[..., Array] = np.einsum
_add: Callable[..., Array] = np.add.reduce


def sum_kernel(shape: Shape, dims: Shape) -> Callable[[Array], Array] | None:
    """A kernel that sums `dims` into a new array, if they lie together or at the two ends."""
    sized = [(dim in dims, size) for dim, size in enumerate(shape) if size != 1]
    runs = [
        (is_summed, math.prod(size for _, size in run))
        for is_summed, run in itertools.groupby(sized, lambda pair: pair[0])
    ]
    sizes = [size for _, size in runs]
    match [is_summed for is_summed, _ in runs]:
        case [False, True]:
            return lambda x: of_rows(x.reshape(sizes))
        case [True, False]:
            return lambda x: _of_columns(x.reshape(sizes))
        case [True, False, True]:
            return lambda x: _of_columns(of_rows(x.reshape(-1, sizes[2])).reshape(sizes[:2]))
        case [False, True, False] if sizes[1] <= SHORT_SUM:
            return lambda x: _einsum("ijk->ik", x.reshape(sizes))
        case [True]:
            return lambda x: _add(x.reshape(1, -1), 1)
    return None


def of_rows(matrix: Array) -> Array:
    count, length = matrix.shape
    if length <= MAX_EINSUM_ROW:
        return _einsum("ij->i", matrix)
    if not length % MAX_EINSUM_ROW:
        matrix = _einsum("ijk->ij", matrix.reshape(count, -1, MAX_EINSUM_ROW))
    return _add(matrix, 1)


def _of_columns(matrix: Array) -> Array:
    """Sum short blocks of rows, and then the blocks in float64."""
    count, width = matrix.shape
    if count <= SHORT_SUM:
        return _einsum("ij->j", matrix)
    rest = count % SHORT_SUM
    blocks = matrix[rest:].reshape(-1, SHORT_SUM, width)
    if width <= MAX_BLAS_SUM_WIDTH:
        partial = np.ones(SHORT_SUM, matrix.dtype) @ blocks
    else:
        partial = _add(blocks, 1)
    total = _add(partial, 0, np.float64)
    if rest:
        total += _einsum("ij->j", matrix[:rest])
    return total.astype(matrix.dtype, copy=False)
