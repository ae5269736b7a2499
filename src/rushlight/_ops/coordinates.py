"""Operators whose results are the coordinates of elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Unpack

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import dense_strides, integers
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, into_exactly, spec_of
from rushlight._ops.copying import stack
from rushlight._ops.creation import Options, finished, requested, shaped
from rushlight._ops.indexing import nonzero
from rushlight._ops.selection import searchsorted
from rushlight._primitives import copies

__all__ = ["argwhere", "nonzero_static", "tril_indices", "triu_indices", "unravel_index"]


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element that is not 0. This reads the values."""
    return nonzero(input)


def nonzero_static(
    input: Tensor, *, size: int, fill_value: int = -1, out: Tensor | None = None
) -> Tensor:
    """The first `size` rows of `nonzero`, and rows of `fill_value` if there are fewer."""
    spec, size, fill_value = spec_of(input), symbolic.index(size), symbolic.index(fill_value)
    if size < 0:
        raise RuntimeError(f"nonzero_static needs a non-negative size, not {size}")
    if spec.ndim and spec.numel:
        wanted = call_beside(input, copies.arange, size, spec.device)
        places = searchsorted((input != 0).flatten().cumsum(0), wanted, right=True)
        rows = stack(unravel_index(places, spec.shape), 1)
        rows = rows.masked_fill((places == spec.numel).unsqueeze(1), fill_value)
    else:
        rows = input.new_full((size, spec.ndim), fill_value, dtype=dtypes.int64)
    return into_exactly("nonzero_static", out, rows)


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For each dimension of `shape`, the coordinates of positions in the flattened tensor.

    They are views of one tensor, in which a position's coordinates lie side by side.
    """
    if spec_of(indices).dtype._kind != "i":
        raise TypeError(f"unravel_index needs integer indices, not {indices.dtype}")
    sizes = integers((shape,))
    if any(size < 0 for size in sizes):
        raise ValueError(f"shape {sizes} has a negative size")
    if indices.numel() and not math.prod(sizes):
        raise RuntimeError(f"shape {sizes} has no elements for the indices to name")
    places = cast(indices, dtypes.int64)
    coordinates = [
        places // step % size for step, size in zip(dense_strides(sizes), sizes, strict=True)
    ]
    return tuple(stack(coordinates, -1).unbind(-1)) if coordinates else ()


def _count_below(row: int, col: int, offset: int) -> int:
    """How many elements of a matrix lie on or below a diagonal."""

    def in_a_staircase(height: int) -> int:
        sloping = min(max(height, 0), col)
        return sloping * (sloping + 1) // 2 + max(height - col, 0) * col

    return in_a_staircase(row + offset) - in_a_staircase(offset)


def _triangle(row: int, col: int, offset: int, is_lower: bool, options: Options) -> Tensor:
    row, col, offset = integers((row, col, offset))
    if row < 0 or col < 0:
        raise RuntimeError(f"a matrix cannot have {row} rows and {col} columns")
    spec = requested(shaped((), (), dtypes.int64), options)
    if spec.dtype not in (dtypes.int64, dtypes.int32):
        raise NotImplementedError(f"a triangle's indices are int64 or int32, not {spec.dtype}")
    last_below = offset if is_lower else offset - 1
    count = symbolic.computed(_count_below, row, col, last_below, lowest=0)
    widths = (call(copies.arange, row, spec.device) + (last_below + 1)).clamp(0, col)
    ends = (widths if is_lower else col - widths).cumsum(0)
    places = call(copies.arange, count if is_lower else row * col - count, spec.device)
    rows = searchsorted(ends, places, right=True)
    columns = places - (ends - (widths if is_lower else col)).index_select(0, rows)
    return finished(cast(stack([rows, columns]), spec.dtype), options)


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and beneath them the columns, of a matrix's elements on or below a diagonal."""
    return _triangle(row, col, offset, True, options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and beneath them the columns, of a matrix's elements on or above a diagonal."""
    return _triangle(row, col, offset, False, options)
