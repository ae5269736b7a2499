"""Max pooling over sliding windows, and its partial inverse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, integers
from rushlight._ops._formats import keeps_channels_last
from rushlight._ops._support import require_one_device, spec_of
from rushlight._primitives.pooling import argmax_pool
from rushlight._primitives.windows import Sliding
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.nn.functional._convolution import transposed_size
from rushlight.nn.functional._support import Extent, numbers_beside, per_dimension, spatial_size

__all__ = [
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


def window_count(
    length: int, width: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> int:
    if padding > width // 2:
        raise RuntimeError(f"padding can be at most half of kernel_size {width}, not {padding}")
    span = dilation * (width - 1) + 1
    count = (length + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= padding + length:  # it would hold only padding
        count -= 1
    if count < 1:
        raise RuntimeError(f"a window that spans {span} elements does not fit in {length}")
    return count


def pooling_windows(
    rank: int, kernel_size: Extent, stride: Extent | None, padding: Extent, dilation: Extent = 1
) -> tuple[Shape, Sliding]:
    """The taps of a window, and how it slides: by its own size, unless there is a stride."""
    taps = per_dimension("kernel_size", kernel_size, rank, 1)
    is_tiled = stride is None or (isinstance(stride, Sequence) and not stride)
    return taps, Sliding(
        taps if is_tiled else per_dimension("stride", stride or 0, rank, 1),
        per_dimension("padding", padding, rank, 0),
        per_dimension("dilation", dilation, rank, 1),
    )


def values_at(input: Tensor, positions: Tensor, rank: int) -> Tensor:
    """Positions count along the last `rank` dimensions, flattened."""
    values = with_connected_gradient(input).flatten(-rank)
    return values.gather(-1, positions.flatten(-rank)).view(positions.shape)


def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None,
    padding: Extent,
    dilation: Extent,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    spec, size = spec_of(input), spatial_size(f"max_pool{rank}d", input, rank)
    taps, sliding = pooling_windows(rank, kernel_size, stride, padding, dilation)
    counts = tuple(map(window_count, size, taps, *sliding, [ceil_mode] * rank))
    positions = call(argmax_pool, input, taps, counts, sliding)
    values = values_at(input, positions, rank)
    for dim, (length, step, before, gap) in enumerate(zip(size, *sliding, strict=True)):
        if before and gap > length:  # the taps of a window may then all miss the values
            starts = numbers_beside(input, counts[dim]) * step - before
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
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@keeps_channels_last(4)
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
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@keeps_channels_last(5)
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
    return max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool1d`, always with the positions."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, True)


@keeps_channels_last(4)
def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool2d`, always with the positions."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, True)


@keeps_channels_last(5)
def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool3d`, always with the positions."""
    return max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, True)


def _unpooled_size(
    input: Tensor, taps: Shape, sliding: Sliding, output_size: Sequence[int] | None
) -> Shape:
    rank = len(taps)
    usual = transposed_size(input.shape[-rank:], taps, sliding)
    if output_size is None:
        if min(usual) < 0:
            raise ValueError(f"the padding is too large: it leaves an output of size {usual}")
        return usual
    if len(output_size) not in (rank, rank + 2):
        raise ValueError(f"output_size needs {rank} or {rank + 2} sizes, not {tuple(output_size)}")
    size = integers(tuple(output_size))[-rank:]
    if any(abs(a - b) >= step for a, b, step in zip(size, usual, sliding.stride, strict=True)):
        raise ValueError(
            f"output_size must differ from {usual} by less than the stride {sliding.stride}, "
            f"but is {size}"
        )
    return size


def _max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Extent,
    stride: Extent | None,
    padding: Extent,
    output_size: Sequence[int] | None,
) -> Tensor:
    name = f"max_unpool{rank}d"
    spatial_size(name, input, rank)
    require_one_device(name, input=input, indices=indices)
    if spec_of(indices).shape != input.shape or indices.dtype is not dtypes.int64:
        raise RuntimeError(
            f"{name} needs int64 indices of the shape of {input._spec_}, not {indices._spec_}"
        )
    size = _unpooled_size(input, *pooling_windows(rank, kernel_size, stride, padding), output_size)
    blank = input.new_zeros(*input.shape[:-rank], math.prod(size))
    return blank.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, size)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the values of `max_pool1d` back at their positions, among zeros."""
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


@keeps_channels_last(4)
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the values of `max_pool2d` back at their positions, among zeros."""
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the values of `max_pool3d` back at their positions, among zeros."""
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
