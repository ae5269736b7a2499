"""Reductions over consecutive runs of elements, and the two ways to describe such runs."""

import math

from rushlight._core import dtypes
from rushlight._core.dispatch import call_beside
from rushlight._core.geometry import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops.creation import arange
from rushlight._ops.manipulation import cat, stack
from rushlight._ops.pointwise import where
from rushlight._ops.sorting import searchsorted
from rushlight._primitives import copies

__all__ = [
    "_convert_indices_from_coo_to_csr",
    "_convert_indices_from_csr_to_coo",
    "segment_reduce",
]

# For each reduction, its name in `scatter_reduce` and the value of an empty segment.
_REDUCTIONS = {
    **dict.fromkeys(("max", "amax"), ("amax", -math.inf)),
    "mean": ("sum", 0),
    **dict.fromkeys(("min", "amin"), ("amin", math.inf)),
    "prod": ("prod", 1),
    "sum": ("sum", 0),
}


def _segment_numbers(offsets: Tensor, size: int) -> Tensor:
    """Each position's segment, counted from 1. Those before the first have 0."""
    positions = call_beside(offsets, copies.arange, size, offsets.device).expand(
        *offsets.shape[:-1], size
    )
    return searchsorted(offsets.long().contiguous(), positions.contiguous(), right=True)


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """Reduce runs along `axis`, given their `lengths` or the `offsets` between them.

    Unless `unsafe`, lengths are checked against the data.
    """
    if indices is not None:
        raise NotImplementedError("segment_reduce(indices=...) is not implemented")
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce must be one of {list(_REDUCTIONS)}, not {reduce!r}")
    axis = wrap_dim(axis, data.ndim)
    size, after = data.shape[axis], (1,) * (data.ndim - axis - 1)
    if offsets is None:
        if lengths is None:
            raise RuntimeError("segment_reduce needs either lengths or offsets")
        if not unsafe and bool((lengths < 0).any() | (lengths.sum(-1) != size).any()):
            raise RuntimeError(f"lengths cannot be negative, and must add up to {size}")
        offsets = cat([lengths.new_zeros(*lengths.shape[:-1], 1), lengths.cumsum(-1)], -1)
    if offsets.shape[:-1] != data.shape[:axis] or not offsets.ndim:
        raise RuntimeError(
            f"segments along axis {axis} of {data._spec_} cannot be described by {offsets._spec_}"
        )
    count, (name, empty) = offsets.shape[-1] - 1, _REDUCTIONS[reduce]
    numbers = _segment_numbers(offsets, size)
    numbers = numbers.reshape(*numbers.shape, *after).expand(data.shape)
    shape = (*data.shape[:axis], count + 2, *data.shape[axis + 1 :])
    start = data.new_full(shape, empty if initial is None else initial)
    result = start.scatter_reduce(axis, numbers, data, name).narrow(axis, 1, count).contiguous()
    if reduce != "mean":
        return result
    sizes = offsets.diff().reshape(*offsets.shape[:-1], count, *after)
    return where(sizes > 0, result / sizes.clamp(min=1), math.nan if initial is None else initial)


def _convert_indices_from_coo_to_csr(
    input: Tensor, size: int, *, out_int32: bool = False
) -> Tensor:
    """The offsets at which sorted indices reach each of 0 to `size`."""
    return searchsorted(input.long(), arange(size + 1, device=input.device), out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each entry of a compressed matrix."""
    pair = [_segment_numbers(crow_indices, len(col_indices)) - 1, col_indices.long()]
    return stack(pair[::-1] if transpose else pair).to(dtypes.int32 if out_int32 else dtypes.int64)
