"""Pooling over sliding windows."""

from __future__ import annotations

import math
from typing import Any

from rushlight._tensor import Tensor
from rushlight.core import dtypes
from rushlight.core.dispatch import call
from rushlight.core.faking import beside
from rushlight.nn.functional._support import Extent, per_dimension
from rushlight.operators._support import spec_of
from rushlight.operators.creation import arange
from rushlight.primitives.pooling import argmax_pool
from rushlight.primitives.windows import Sliding

__all__ = ["max_pool1d", "max_pool2d", "max_pool3d"]


def _window_count(
    length: int, width: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> int:
    if padding > width // 2:
        raise RuntimeError(f"padding can be at most half of kernel_size {width}, not {padding}")
    span = dilation * (width - 1) + 1
    count = (length + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= padding + length:  # it would hold only padding
        count -= 1
    if count < 1 or not length:
        raise RuntimeError(f"a window that spans {span} elements does not fit in {length}")
    return count


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None,
    padding: Extent,
    dilation: Extent,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    spec, taps = spec_of(input), per_dimension("kernel_size", kernel_size, rank, 1)
    sliding = Sliding(
        taps if stride in (None, (), []) else per_dimension("stride", stride, rank, 1),
        per_dimension("padding", padding, rank, 0),
        per_dimension("dilation", dilation, rank, 1),
    )
    if spec.ndim - rank not in (1, 2):
        raise RuntimeError(f"max_pool{rank}d needs {rank + 1} or {rank + 2} dimensions, not {spec}")
    size = spec.shape[-rank:]
    counts = tuple(map(_window_count, size, taps, *sliding, [ceil_mode] * rank))
    positions = call(argmax_pool, input, taps, counts, sliding)
    values = input.flatten(-rank).gather(-1, positions.flatten(-rank)).view(positions.shape)
    for dim, (length, step, before, gap) in enumerate(zip(size, *sliding, strict=True)):
        if before and gap > length:  # the taps of a window may then all miss the values
            with beside(input):
                starts = arange(counts[dim], device=spec.device) * step - before
            is_empty = (starts % gap >= length).view(-1, *[1] * (rank - dim - 1))
            lowest = -math.inf if spec.dtype.is_floating_point else dtypes.iinfo(spec.dtype).min
            values = values.masked_fill(is_empty, lowest)
    return (values, positions) if return_indices else values


def max_pool1d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window along the last dimension; the first of a tie.

    `ceil_mode` keeps a last window that is not full. `return_indices` adds the positions.
    """
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool1d`, over the last two dimensions. Positions count along both, flattened."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool2d`, over the last three dimensions."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)
