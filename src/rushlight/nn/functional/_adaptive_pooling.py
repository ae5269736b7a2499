"""Pooling to a given size: with windows that adapt to it, or that lie at random."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import symbolic
from rushlight._core.faking import beside
from rushlight._core.geometry import Shape, dense_strides
from rushlight._ops._formats import (
    has_channels_last,
    in_channels_last,
    keeps_channels_last,
    with_channels_last_gradient,
)
from rushlight._ops._support import require_one_device, spec_of
from rushlight._ops.sampling import rand
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.resampling import ShareSums
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.nn.functional._average_pooling import averages
from rushlight.nn.functional._pooling import max_pool, values_at
from rushlight.nn.functional._support import (
    Extent,
    numbers_beside,
    per_dimension,
    resampled,
    spatial_size,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
]

OutputSize = int | Sequence[int | None]
Ratio = float | Sequence[float]


def _sizes(name: str, input: Tensor, rank: int, output_size: Any) -> tuple[Shape, Shape]:
    """The spatial sizes of the input and of the output, where None keeps the input's."""
    is_listed = isinstance(output_size, Sequence)
    size = spatial_size(name, input, rank, ValueError if is_listed and rank > 1 else RuntimeError)
    require_kind(name, input.dtype, "f")
    if is_listed and len(output_size) == rank:
        output_size = [own if n is None else n for n, own in zip(output_size, size, strict=True)]
    return size, per_dimension("output_size", output_size, rank, 0)


def _shares(input: Tensor, length: int, count: int) -> tuple[Tensor, Tensor]:
    """Where each of `count` equal shares starts and ends, rounded outwards."""
    edges, count = numbers_beside(input, count) * length, max(count, 1)
    return edges // count, (edges + (length + count - 1)) // count


def _share_sizes(input: Tensor, length: int, count: int) -> Tensor | int:
    if not count or not length % count:
        return length // max(count, 1)
    starts, ends = _shares(input, length, count)
    return ends - starts


def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    size, counts = _sizes(f"adaptive_avg_pool{rank}d", input, rank, output_size)
    is_kept = input.ndim == rank + 2 and has_channels_last(input._spec_)
    if set(counts) == {1}:
        means = input.mean(tuple(range(-rank, 0)), keepdim=True)
    else:
        is_kept &= rank == 2
        input = with_connected_gradient(with_channels_last_gradient(input) if is_kept else input)
        sums = resampled(widened(input), list(map(ShareSums, size, counts)))
        means = averages(sums, list(map(_share_sizes, [input] * rank, size, counts)), input)
    return in_channels_last(means) if is_kept else means


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that together cover the last dimension."""
    return adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `adaptive_avg_pool1d`, over the last two dimensions. None keeps a size as it is."""
    return adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `adaptive_avg_pool1d`, over the last three dimensions. None keeps a size as it is."""
    return adaptive_avg_pool(3, input, output_size)


def _largest(input: Tensor, windows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each window's first largest value, and its position.

    For each of the last dimensions, `windows` has positions of shape `(..., count, taps)`.
    """
    rank = len(windows)
    positions: Any = 0
    for dim, (at, step) in enumerate(zip(windows, dense_strides(input.shape[-rank:]), strict=True)):
        spread = [1] * 2 * rank
        spread[dim], spread[rank + dim] = at.shape[-2:]
        positions = positions + at.reshape(*at.shape[:-2], *spread) * step
    positions = positions.flatten(-rank).expand(*input.shape[:-rank], *[-1] * (rank + 1))
    candidates = input.detach().flatten(-rank).gather(-1, positions.flatten(-rank - 1))
    best = candidates.view(positions.shape).argmax(-1, keepdim=True)
    chosen = positions.gather(-1, best).squeeze(-1)
    return values_at(input, chosen, rank), chosen


def _adaptive_max_pool(rank: int, input: Tensor, output_size: OutputSize, indexed: bool) -> Any:
    size, counts = _sizes(f"adaptive_max_pool{rank}d", input, rank, output_size)
    pairs = list(zip(size, counts, strict=True))
    if all(count and not length % count for length, count in pairs):
        taps = [length // count for length, count in pairs]
        return max_pool(rank, input, taps, None, 0, 1, False, indexed)
    windows = []
    for length, count in pairs:
        starts, ends = _shares(input, length, count)
        widest = math.ceil(length / max(count, 1)) + 1  # shorter windows repeat their last tap
        windows.append((starts[:, None] + numbers_beside(input, widest)).minimum(ends[:, None] - 1))
    values, positions = _largest(input, windows)
    return (values, positions) if indexed else values


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The largest values of `output_size` windows that together cover the last dimension."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


@keeps_channels_last(4)
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `adaptive_max_pool1d`, over the last two dimensions. None keeps a size as it is."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `adaptive_max_pool1d`, over the last three dimensions. None keeps a size as it is."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


def adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `adaptive_max_pool1d`, always with the positions."""
    return _adaptive_max_pool(1, input, output_size, True)


@keeps_channels_last(4)
def adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `adaptive_max_pool2d`, always with the positions."""
    return _adaptive_max_pool(2, input, output_size, True)


def adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `adaptive_max_pool3d`, always with the positions."""
    return _adaptive_max_pool(3, input, output_size, True)


def _random_windows(draws: Tensor, length: int, width: int, count: int) -> Tensor:
    """Windows spread from end to end, whose starts each plane rounds by a draw of its own."""
    if count + width - 1 > length:
        raise RuntimeError(f"{count} different windows of {width} do not fit in {length} elements")
    numbers, step = numbers_beside(draws, count), (length - width) / max(count - 1, 1)
    starts = ((numbers + draws) * step).long() - (draws * step).long()
    starts = starts.masked_fill(numbers == count - 1, length - width)
    return starts[..., None] + numbers_beside(draws, width)


def _draws(name: str, input: Tensor, rank: int, given: Tensor | None) -> Tensor:
    """For each plane of the input, a number in [0, 1) for each dimension."""
    planes = input.shape[:-rank]
    samples, channels = (1, *planes)[-2:]
    if given is None:
        with beside(input):
            given = rand(samples, channels, rank, dtype=input.dtype, device=input.device)
    require_one_device(name, input=input, _random_samples=given)
    spec = spec_of(given)
    if spec.dtype is not input.dtype or spec.shape[1:] != (channels, rank) or len(given) < samples:
        raise RuntimeError(
            f"{name} needs _random_samples of {input._spec_.fresh((samples, channels, rank))}, "
            f"not {spec}"
        )
    draws = widened(given.detach()[:samples].reshape(*planes, rank))
    return draws.flip(-1) if rank == 2 else draws  # PyTorch gives an image's first to its width


def _fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Extent,
    output_size: Extent | None,
    output_ratio: Ratio | None,
    given: Tensor | None,
    indexed: bool,
) -> Any:
    name = f"fractional_max_pool{rank}d"
    size, taps = spatial_size(name, input, rank), per_dimension("kernel_size", kernel_size, rank, 1)
    require_kind(name, input.dtype, "f")
    if output_size is None:
        ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio or 0] * rank
        if output_ratio is None or len(ratios) != rank:
            raise ValueError(f"{name} needs an output_size, or 1 or {rank} output ratios")
        output_size = [
            symbolic.truncated(length * ratio) for length, ratio in zip(size, ratios, strict=True)
        ]
    counts = per_dimension("output_size", output_size, rank, 0)
    draws = _draws(name, input, rank, given).split(1, -1)
    values, positions = _largest(input, list(map(_random_windows, draws, size, taps, counts)))
    return (values, positions) if indexed else values


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Extent,
    output_size: Extent | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling of the last two dimensions to a size or by a ratio, with random strides."""
    return _fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, _random_samples, return_indices
    )


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Extent,
    output_size: Extent | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling of the last three dimensions to a size or by a ratio, with random strides."""
    return _fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, _random_samples, return_indices
    )


def fractional_max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Extent,
    output_size: Extent | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """As `fractional_max_pool2d`, always with the positions."""
    return _fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, _random_samples, True
    )


def fractional_max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Extent,
    output_size: Extent | None = None,
    output_ratio: Ratio | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """As `fractional_max_pool3d`, always with the positions."""
    return _fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, _random_samples, True
    )
