"""Sampling images and volumes at a grid of points. Composites, so all derivatives exist."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import dense_strides, integers
from rushlight._ops._support import require_one_device, spec_of, with_dense_gradient
from rushlight._ops.manipulation import cat, stack
from rushlight._primitives import copies, pointwise
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.resampling import cubic_beyond_one, cubic_within_one
from rushlight._tensor import Tensor
from rushlight.autograd._fusing import fused
from rushlight.nn.functional._support import numbers_beside

__all__ = ["affine_grid", "grid_sample"]

# In the order of the numbers that `grid_sampler` takes.
MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")
_CUBIC_SLOPE = -0.75


def _brought_inside(at: Tensor, lengths: Tensor, padding_mode: str, aligned: bool) -> Tensor:
    if padding_mode == "zeros":
        return at
    last = lengths - 1
    if padding_mode == "reflection":
        low, span = (0, last.clamp_min(1)) if aligned else (-0.5, lengths)
        at = low + span - ((at - low).remainder(2 * span) - span).abs()
    # Unlike `clamp`, this passes no gradient at the border itself.
    return last.where(at >= last, at).where(at > 0, 0)


def _taps(
    coordinates: Tensor, lengths: Tensor, mode: str, padding_mode: str, aligned: bool
) -> tuple[Tensor, Tensor]:
    """The positions that each coordinate draws on and their weights, stacked."""
    moved = coordinates + 1
    at = moved * ((lengths - 1) / 2) if aligned else moved * (lengths / 2) - 0.5
    if mode != "bicubic":
        at = _brought_inside(at, lengths, padding_mode, aligned)
    if mode == "nearest":
        nearest = at.round()[None]
        # A weight of 1 that keeps the grid in the graph, where its gradient is 0.
        return nearest.detach(), nearest.where(nearest == 1, 1)
    below = at.detach().floor()
    part = at - below
    numbers = numbers_beside(at, 2 if mode == "bilinear" else 4).to(at.dtype).view(-1, 1, 1, 1)
    if mode == "bilinear":
        return below + numbers, call(pointwise.mul_by_constant, part, 2 * numbers - 1) + (
            1 - numbers
        )
    weights = [
        cubic_beyond_one(1 + part, _CUBIC_SLOPE),
        cubic_within_one(part, _CUBIC_SLOPE),
        cubic_within_one(1 - part, _CUBIC_SLOPE),
        cubic_beyond_one(2 - part, _CUBIC_SLOPE),
    ]
    return _brought_inside(below + (numbers - 1), lengths, padding_mode, aligned), stack(weights)


def _check_sampling(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in MODES or padding_mode not in PADDING_MODES:
        raise ValueError(
            f"grid_sample needs a mode among {MODES} and a padding_mode among {PADDING_MODES}, "
            f"not {mode!r} and {padding_mode!r}"
        )
    x, points = spec_of(input), spec_of(grid)
    require_one_device("grid_sample", input=input, grid=grid)
    is_alike = x.ndim == points.ndim and x.shape[:1] == points.shape[:1]
    if x.ndim not in (4, 5) or not is_alike or points.shape[-1] != x.ndim - 2:
        raise RuntimeError(
            "grid_sample needs shapes (N, C, H, W) and (N, H', W', 2), or (N, C, D, H, W) and "
            f"(N, D', H', W', 3); got {x} and {points}"
        )
    if 0 in x.shape[2:]:
        raise RuntimeError(f"grid_sample has no values to sample in {x}")
    if mode == "bicubic" and x.ndim != 4:
        raise RuntimeError(f"bicubic sampling needs an input of 4 dimensions, not {x}")
    require_kind("grid_sample", x.dtype, "f")
    if x.dtype is not points.dtype:
        raise RuntimeError(f"grid_sample needs one dtype, not {x.dtype} and {points.dtype}")


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of images or volumes at points `(x, y)` or `(x, y, z)`, which span -1 to 1.

    `mode` is "bilinear", "nearest" or "bicubic". Outside lie "zeros", the "border" or a
    "reflection". With `align_corners`, -1 and 1 are the outermost centres instead of the edges.
    """
    _check_sampling(input, grid, mode, padding_mode)
    output = _sampled(widened(input), widened(grid), mode, padding_mode, bool(align_corners))
    return output.to(input.dtype)


@fused
def _sampled(input: Tensor, grid: Tensor, mode: str, padding_mode: str, aligned: bool) -> Tensor:
    samples, channels, *size = input.shape
    rank, plane, points = len(size), math.prod(size), math.prod(grid.shape[1:-1])

    def for_each_axis(numbers: Sequence[int]) -> Tensor:
        spec = input._spec_.fresh((1, 1), dtypes.int64)
        return stack([call_beside(input, copies.full, each, spec) for each in numbers[::-1]])

    lengths, steps = for_each_axis(size).to(input.dtype), for_each_axis(dense_strides(size))
    coordinates = with_dense_gradient(grid).reshape(samples, points, rank).permute(2, 0, 1)
    at, weights = _taps(coordinates.contiguous(), lengths, mode, padding_mode, aligned)
    # Each pixel is a row, after one of zeros. A tap outside moves back so far that it reads those.
    pixels = with_dense_gradient(input).movedim(1, -1).reshape(samples * plane, channels)
    rows = cat([pixels.new_zeros(1, channels), pixels])
    moves = at.where((at >= 0) & (at < lengths), -2 * samples * plane).long() * steps
    positions = (numbers_beside(input, samples) * plane + 1)[:, None]
    shares: Any = None
    for earlier, (move, weight) in enumerate(zip(moves.unbind(1), weights.unbind(1), strict=True)):
        spread = len(at), *[1] * earlier, samples, points
        positions, weight = positions + move.view(spread), weight.view(spread)
        shares = weight * shares if earlier else weight
    positions, shares = (
        each.flatten(0, rank - 1).movedim(0, -1).contiguous() for each in (positions, shares)
    )
    terms = rows[positions.clamp_min(0)] * shares[..., None]
    output = with_dense_gradient(terms.sum(2)).mT.contiguous()
    return output.view(samples, channels, *grid.shape[1:-1])


def _centres(like: Tensor, length: int, aligned: bool) -> Tensor:
    """Where the elements of a dimension lie, in the coordinates of a grid."""
    doubled = (2 * numbers_beside(like, length) + (1 - length)).to(like.dtype)
    return doubled / max(length - aligned, 1)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies affine maps, `(N, 2, 3)` or `(N, 3, 4)`.

    `size` is the shape of the output that the sampling is to have.
    """
    spec, shape = spec_of(theta), integers(tuple(size))
    rank = len(shape) - 2
    if not spec.dtype.is_floating_point:
        raise ValueError(f"affine_grid needs a floating theta, not {spec.dtype}")
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid needs a size of 4 or 5 dimensions, not {shape}")
    if spec.shape[1:] != (rank, rank + 1) or any(length < 1 for length in shape):
        raise ValueError(
            f"affine_grid needs positive sizes and a theta of shape (N, {rank}, {rank + 1}), not "
            f"{shape} and {spec}"
        )
    if spec.shape[0] != shape[0]:
        raise RuntimeError(f"affine_grid got {spec.shape[0]} maps for {shape[0]} samples")
    maps = widened(theta)
    *columns, grid = maps.reshape(shape[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for later, (column, length) in enumerate(zip(columns, shape[::-1], strict=False), 1):
        centres = _centres(maps, length, bool(align_corners)).view(-1, *[1] * later)
        grid = grid + call(pointwise.mul_by_constant, column, centres)
    return grid.to(spec.dtype).contiguous()
