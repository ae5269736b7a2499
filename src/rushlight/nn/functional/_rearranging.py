"""Moving values between the channels and the spatial dimensions."""

from __future__ import annotations

import math

from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.layouts import contiguous_format
from rushlight._ops._formats import keeps_channels_last
from rushlight._ops._support import spec_of, with_dense_gradient
from rushlight._primitives.windows import Sliding, extract, overlap_add
from rushlight._tensor import Tensor
from rushlight.nn.functional._convolution import convolved_size
from rushlight.nn.functional._support import Extent, per_dimension, spatial_size

__all__ = [
    "channel_shuffle",
    "fold",
    "native_channel_shuffle",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
]


def _windows(
    size: Shape, kernel_size: Extent, dilation: Extent, padding: Extent, stride: Extent
) -> tuple[Shape, Shape, Sliding]:
    """The taps of a window, how many windows an image has, and how they slide."""
    taps = per_dimension("kernel_size", kernel_size, 2, 1)
    sliding = Sliding(
        per_dimension("stride", stride, 2, 1),
        per_dimension("padding", padding, 2, 0),
        per_dimension("dilation", dilation, 2, 1),
    )
    counts = convolved_size(size, taps, sliding)
    if any(count < 1 for count in counts):
        raise RuntimeError(
            f"a window of {taps} with dilation {sliding.dilation} does not fit an image of {size} "
            f"with padding {sliding.padding}"
        )
    return taps, counts, sliding


def unfold(
    input: Tensor,
    kernel_size: Extent,
    dilation: Extent = 1,
    padding: Extent = 0,
    stride: Extent = 1,
) -> Tensor:
    """The windows of images as columns: `(samples, channels * taps, windows)`."""
    size = spatial_size("unfold", input, 2)
    windows = call(extract, input, *_windows(size, kernel_size, dilation, padding, stride))
    return windows.flatten(-2).flatten(-4, -2)


def fold(
    input: Tensor,
    output_size: Extent,
    kernel_size: Extent,
    dilation: Extent = 1,
    padding: Extent = 0,
    stride: Extent = 1,
) -> Tensor:
    """The transpose of `unfold`: images in which overlapping windows add up."""
    spatial_size("fold", input, 1)
    size, (*leading, rows, columns) = per_dimension("output_size", output_size, 2, 0), input.shape
    taps, counts, sliding = _windows(size, kernel_size, dilation, padding, stride)
    if rows % math.prod(taps) or columns != math.prod(counts):
        raise RuntimeError(
            f"fold needs a multiple of {math.prod(taps)} rows for windows of {taps}, and "
            f"{math.prod(counts)} columns for an image of {size}; got {input._spec_}"
        )
    windows = input.reshape(*leading, rows // math.prod(taps), *taps, *counts)
    return call(overlap_add, windows, size, sliding)


def _reordered(input: Tensor, split: Shape, order: Shape, shape: Shape) -> Tensor:
    """A copy, in which the last three dimensions are split, permuted and joined again."""
    leading = input.shape[:-3]
    parts = (
        with_dense_gradient(input)
        .reshape(math.prod(leading), *split)
        .permute(0, *(dim + 1 for dim in order))
    )
    return parts.clone(memory_format=contiguous_format).view(*leading, *shape)


def _image_size(name: str, input: Tensor, factor: int) -> Shape:
    if spec_of(input).ndim < 3 or factor < 1:
        raise RuntimeError(
            f"{name} needs at least 3 dimensions and a positive factor, not {input._spec_} and "
            f"{factor}"
        )
    return input.shape[-3:]


@keeps_channels_last(4)
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Turn each `upscale_factor ** 2` channels into one, with a square for each pixel."""
    n, (channels, height, width) = (
        upscale_factor,
        _image_size("pixel_shuffle", input, upscale_factor),
    )
    kept, rest = divmod(channels, n * n)
    if rest:
        raise RuntimeError(f"pixel_shuffle needs a multiple of {n * n} channels, not {channels}")
    split = kept, n, n, height, width
    return _reordered(input, split, (0, 3, 1, 4, 2), (kept, height * n, width * n))


@keeps_channels_last(4)
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    n = downscale_factor
    channels, height, width = _image_size("pixel_unshuffle", input, n)
    if height % n or width % n:
        raise RuntimeError(f"pixel_unshuffle cannot divide a size of {height, width} by {n}")
    split = channels, height // n, n, width // n, n
    return _reordered(input, split, (0, 2, 4, 1, 3), (channels * n * n, height // n, width // n))


@keeps_channels_last(4, 5)
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Divide the channels into groups, and interleave those."""
    spec = spec_of(input)
    if spec.ndim < 3 or groups < 1 or spec.shape[1] % groups:
        raise RuntimeError(
            f"channel_shuffle needs at least 3 dimensions, and groups that divide the second; got "
            f"{spec} and {groups} groups"
        )
    grouped = (
        with_dense_gradient(input).unflatten(1, (groups, spec.shape[1] // groups)).transpose(1, 2)
    )
    return grouped.clone(memory_format=contiguous_format).view(spec.shape)


def native_channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """The same as `channel_shuffle`."""
    return channel_shuffle(input, groups)
