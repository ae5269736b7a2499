"""Distances between points. Where a distance is zero, so is its first derivative."""

from __future__ import annotations

import math

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call, call_beside
from rushlight._core.tensor import Tensor
from rushlight._ops._matrix_support import require_matrices
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import cast, require_one_device, spec_of
from rushlight._ops.copying import cat
from rushlight._ops.norms import vector_norm
from rushlight._ops.selection import searchsorted
from rushlight._primitives import copies, norms

__all__ = ["cdist", "dist", "pdist"]

# For each `compute_mode`, the most rows for which Euclidean distances come from differences.
_MOST_DIRECT_ROWS = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": math.inf,
}
# Differences are made in blocks of about this many, since all of them may not fit in memory.
_BLOCK = 2**22


@rounded_once
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of `input - other`, taken as one vector."""
    spec_of(other)
    return vector_norm(input - other, p)


def _require_points(name: str, points: Tensor, p: float) -> None:
    if not points.is_floating_point():
        raise RuntimeError(f"{name} needs floating coordinates, not {points.dtype}")
    if not p >= 0:
        raise RuntimeError(f"{name} needs an order p that is not negative, not {p}")


def _lengths(differences: Tensor, p: float) -> Tensor:
    return vector_norm(differences, p, -1) if differences.shape[-1] else differences.sum(-1)


def _blocks(rows: Tensor, dim: int, cost_of_a_row: int) -> tuple[Tensor, ...]:
    return rows.split(max(_BLOCK // max(cost_of_a_row, 1), 1), dim)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else cat(parts, dim)


def _unit_of_length(x: Tensor, y: Tensor) -> Tensor:
    """What to divide the points by, so that their squares fit. It is 1 unless they are extreme.

    Large points shrink no more than they must, or the squares of the others would underflow.
    """
    coordinates = [each.detach().flatten(-2).abs().nan_to_num(0, 0) for each in (x, y)]
    largest = coordinates[0].amax(-1).maximum(coordinates[1].amax(-1))
    limit = math.sqrt(dtypes.finfo(x.dtype).max / 8 / x.shape[-1])
    unit = largest / largest.clamp(limit**-0.25, limit)
    return unit.masked_fill(largest == 0, 1)[..., None, None]


def _euclidean_by_product(x: Tensor, y: Tensor) -> Tensor:
    """The root of `x**2 - 2*x*y + y**2`, which is one matrix product."""
    of_x, of_y = x.square().sum(-1, keepdim=True), y.square().sum(-1, keepdim=True)
    left = cat([-2 * x, of_x, of_x.new_ones(of_x.shape)], -1)
    squares = left @ cat([y, of_y.new_ones(of_y.shape), of_y], -1).mT
    first, second = (norms.movement(each, 1).sum(-1, keepdim=True) for each in (x, y))
    return call(norms.distance, squares, first - second.mT)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The distance in the p-norm from each row of `x1` to each row of `x2`.

    Euclidean distances among more than 25 rows come from a matrix product. That is much faster,
    but loses half the digits of small ones; `compute_mode` can force or forbid it.
    """
    if compute_mode not in _MOST_DIRECT_ROWS:
        raise ValueError(f"compute_mode is one of {list(_MOST_DIRECT_ROWS)}, not {compute_mode!r}")
    first, second = require_matrices("cdist", x1), require_matrices("cdist", x2)
    _require_points("cdist", x1, p)
    require_one_device("cdist", x1=x1, x2=x2)
    if first.dtype is not second.dtype or first.shape[-1] != second.shape[-1]:
        raise RuntimeError(f"cdist needs rows of one length and dtype, not {first} and {second}")
    batch = geometry.broadcast(first.shape[:-2], second.shape[:-2])
    x, y = (cast(each, dtypes.for_arithmetic(first.dtype)) for each in (x1, x2))
    if p == 2 and any(each.shape[-2] > _MOST_DIRECT_ROWS[compute_mode] for each in (x, y)):
        unit = _unit_of_length(x, y) if x.numel() and y.numel() else 1
        result = _euclidean_by_product(x / unit, y / unit) * unit
    else:
        blocks = _blocks(x, -2, math.prod(batch + second.shape[-2:]))
        result = _joined([_lengths(each.unsqueeze(-2) - y.unsqueeze(-3), p) for each in blocks], -2)
    return cast(result, first.dtype).contiguous()


@rounded_once
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distances between rows: the part of `cdist(input, input)` above the diagonal, flat."""
    if spec_of(input).ndim != 2:
        raise RuntimeError(f"pdist needs a matrix, not {input._spec_}")
    _require_points("pdist", input, p)
    count, width = input.shape
    ends = (count - 1 - call_beside(input, copies.arange, count, input.device)).cumsum(0)
    pairs, parts = call_beside(input, copies.arange, count * (count - 1) // 2, input.device), []
    for block in _blocks(pairs, 0, width):
        first = searchsorted(ends, block, right=True)
        second = block - ends.index_select(0, first) + count
        parts.append(_lengths(input.index_select(0, first) - input.index_select(0, second), p))
    return _joined(parts, 0)
