"""Average and power-average pooling over sliding windows."""

from __future__ import annotations

import math

from rushlight._core.dispatch import call
from rushlight._core.dtypes import for_arithmetic
from rushlight._ops._formats import keeps_channels_last
from rushlight._primitives import norms
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.resampling import WindowSums
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.nn.functional._pooling import max_pool, pooling_windows, window_count
from rushlight.nn.functional._support import Extent, numbers_beside, resampled, spatial_size

__all__ = ["avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d", "lp_pool3d"]


def _window_sizes(input: Tensor, sums: WindowSums, counts_padding: bool) -> Tensor | int:
    """How many elements each window covers; one number, if that is the same for all."""
    low, high = (-sums.padding, sums.length + sums.padding) if counts_padding else (0, sums.length)
    if low == -sums.padding and low + (sums.count - 1) * sums.stride + sums.width <= high:
        return sums.width
    starts = numbers_beside(input, sums.count) * sums.stride - sums.padding
    return (starts + sums.width).clamp_max(high) - starts.clamp_min(low)


def averages(sums: Tensor, sizes: list[Tensor | int], like: Tensor) -> Tensor:
    """Sums over the sizes of their windows, which are given for each of the last dimensions."""
    divisor: Tensor | int = 1
    for later, size in enumerate(reversed(sizes)):
        divisor = divisor * (size.view(-1, *[1] * later) if isinstance(size, Tensor) else size)
    rounding = None if like.is_floating_point() else "trunc"
    return sums.div(divisor, rounding_mode=rounding).to(like.dtype)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None,
    padding: Extent,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Tensor:
    size = spatial_size(f"avg_pool{rank}d", input, rank)
    taps, sliding = pooling_windows(rank, kernel_size, stride, padding)
    require_kind("average pooling", input.dtype, "if")
    if divisor == 0:
        raise RuntimeError("divisor_override cannot be 0")
    counts = map(window_count, size, taps, *sliding, [ceil_mode] * rank)
    maps = list(map(WindowSums, size, counts, taps, sliding.stride, sliding.padding))
    sums = resampled(widened(with_connected_gradient(input)), maps)
    if divisor is not None:
        return averages(sums, [divisor], input)
    return averages(sums, [_window_sizes(input, each, count_include_pad) for each in maps], input)


def avg_pool1d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window along the last dimension.

    `ceil_mode` keeps a last window that is not full. Padding counts as zeros, or not at all.
    """
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@keeps_channels_last(4)
def avg_pool2d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `avg_pool1d`, over the last two dimensions. The sums may be given another divisor."""
    return _avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `avg_pool1d`, over the last three dimensions. The sums may be given another divisor."""
    return _avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def _lp_pool(
    rank: int, input: Tensor, p: float, kernel_size: Extent, stride: Extent | None, ceil_mode: bool
) -> Tensor:
    if not p:
        raise ZeroDivisionError("norm_type cannot be 0, since the root is its reciprocal")
    if math.isinf(p):
        sign = 1 if p > 0 else -1
        largest: Tensor = max_pool(
            rank, input.abs() * sign, kernel_size, stride, 0, 1, ceil_mode, False
        )
        return largest * sign
    taps, _ = pooling_windows(rank, kernel_size, stride, 0)
    # The powers leave float32's range long before their root does.
    values = input.double() if input.is_floating_point() else input
    means = _avg_pool(rank, values.pow(p), taps, stride, 0, ceil_mode, True)
    is_zero = means == 0  # the root's slope is infinite there; as for a norm, the gradient is 0
    roots = (means.masked_fill(is_zero, 1) * math.prod(taps)).pow(1 / p)
    if p < 0 or not input.is_floating_point():
        roots = roots.masked_fill(is_zero, 0 if p > 0 else math.inf)
    else:
        roots = roots.to(for_arithmetic(input.dtype))
        moved = _avg_pool(
            rank, norms.movement(widened(input), rank), taps, stride, 0, ceil_mode, True
        )
        roots = call(norms.distance, (~is_zero).to(roots.dtype), moved).where(is_zero, roots)
    return roots.to(input.dtype) if input.is_floating_point() else roots


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Extent,
    stride: Extent | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The `p`-th root of each window's sum of `p`-th powers, along the last dimension."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


@keeps_channels_last(4)
def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Extent,
    stride: Extent | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """As `lp_pool1d`, over the last two dimensions."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Extent,
    stride: Extent | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """As `lp_pool1d`, over the last three dimensions."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
