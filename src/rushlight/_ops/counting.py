"""Operators that count and rank values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call_beside
from rushlight._core.tensor import Tensor
from rushlight._ops import exchange, matrix_results
from rushlight._ops._matrix_support import Outs, results
from rushlight._ops._support import cast, into, require_one_device, spec_of
from rushlight._ops.quantiles import nanquantile, quantile
from rushlight._ops.selection import searchsorted
from rushlight._primitives import copies
from rushlight._primitives.families import require_kind
from rushlight._primitives.pointwise import select

__all__ = ["bincount", "histc", "histogram", "histogramdd", "nanquantile", "quantile"]


def _tally(bins: Tensor, weights: Tensor | None, length: int) -> Tensor:
    """The total weight in each bin, or else its count in int64, which never stops growing."""
    if weights is None:
        weights = bins.new_ones(()).expand(bins.shape)
    return weights.new_zeros(length).index_add(0, bins, weights)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 and so on occurs in a vector, or the sum of its `weights`."""
    spec = spec_of(input)
    require_kind("bincount", spec.dtype, "i")
    require_one_device("bincount", input=input, weights=weights)
    if spec.ndim != 1:
        raise RuntimeError(f"bincount needs a vector, not {spec}")
    if symbolic.index(minlength) < 0:
        raise RuntimeError(f"bincount needs a minlength that is not negative, not {minlength}")
    if weights is not None and spec_of(weights).shape != spec.shape:
        raise RuntimeError(f"bincount needs a weight for each of {spec}, not {weights._spec_}")
    if not spec.numel:
        return input.new_zeros(minlength, dtype=dtypes.int64)
    length = exchange.as_size(input.amax().long().clamp_min(minlength - 1) + 1, "bincount()")
    if exchange.holds((lowest := input.amin()) < 0, "bincount()"):
        raise RuntimeError(f"bincount counts non-negative integers, but there is {lowest.item()}")
    if weights is not None and weights.dtype is not dtypes.float32:
        weights = cast(weights, dtypes.float64)
    return _tally(input.long(), weights, length)


def _bin_count(name: str, bins: Any) -> int:
    if (count := symbolic.index(bins)) <= 0:
        raise RuntimeError(f"{name} needs at least one bin, not {count}")
    return count


def _span(
    name: str, values: Tensor, limits: Sequence[float] | None, margin: float
) -> tuple[Tensor, Tensor]:
    """The outer edges: `limits`, or else the extremes. Equal ones are moved `margin` apart."""
    if limits is None and values.numel():
        low, high = values.amin(), values.amax()
        message = f"{name} cannot take its range from values that are not finite"
        copies.check(low.isfinite() & high.isfinite(), RuntimeError, message)
    else:
        first, last = map(float, limits or (0, 1))
        if not -math.inf < first <= last < math.inf:
            raise RuntimeError(f"{name} needs a finite range from low to high: {first}, {last}")
        low, high = values.new_full((), first), values.new_full((), last)
    return select(low == high, low - margin, low), select(low == high, high + margin, high)


def histc(
    input: Tensor, bins: int = 100, min: float = 0, max: float = 0, *, out: Tensor | None = None
) -> Tensor:
    """The counts in equal bins from `min` to `max`; if those are equal, over all the values."""
    spec, count = spec_of(input), _bin_count("histc", bins)
    require_kind("histc", spec.dtype, "f" if input.is_cpu else "if")
    wide = dtypes.for_arithmetic(spec.dtype) if spec.dtype.is_floating_point else dtypes.float64
    x = cast(input.detach(), wide).flatten()
    low, high = _span("histc", x, None if min == max else (min, max), 1)
    places = ((x - low) * count / (high - low)).clamp(max=count - 1)
    places = select((x >= low) & (x <= high), places, count).long()  # one more bin for the rest
    return into(out, cast(_tally(places, None, count + 1)[:count], spec.dtype))


def _edges(name: str, values: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        if limits is not None:
            raise TypeError(f"{name} takes a range only with a number of bins, not with edges")
        if bins.ndim != 1 or bins.shape[0] < 2 or bins.dtype is not values.dtype:
            raise RuntimeError(f"{name} needs a vector of edges in {values.dtype}: {bins._spec_}")
        require_one_device(name, input=values, bins=bins)
        return bins.clone()
    count, (low, high) = _bin_count(name, bins), _span(name, values, limits, 0.5)
    step, low, high = (each.double() for each in ((high - low) / count, low, high))
    index = call_beside(values, copies.arange, count + 1, values.device)
    # Each half is measured from its own end, so that both ends are exact.
    edges = select(index < (count + 1) // 2, low + step * index, high - step * (count - index))
    return cast(edges, values.dtype)


def _histogram(
    name: str,
    points: Tensor,
    bins: Sequence[Any],
    limits: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> tuple[Tensor, list[Tensor]]:
    """`points` has a row for each point."""
    require_kind(name, points.dtype, "f")
    require_one_device(name, input=points, weight=weight)
    if limits is not None and len(limits) != 2 * len(bins):
        raise RuntimeError(f"{name} needs {2 * len(bins)} numbers for range, not {len(limits)}")
    if weight is not None and weight.dtype is not points.dtype:
        raise RuntimeError(f"{name} needs weights in {points.dtype}, not {weight.dtype}")
    places = points.new_zeros(points.shape[0], dtype=dtypes.int64)
    is_inside, volumes, all_edges = places == 0, points.new_ones(()), []
    for at, values in enumerate(points.unbind(1)):
        edges = _edges(name, values, bins[at], limits and limits[2 * at : 2 * at + 2])
        count = edges.shape[0] - 1
        place = searchsorted(edges, values.contiguous(), right=True).clamp(max=count) - 1
        places = places * count + place
        is_inside = is_inside & (values >= edges[0]) & (values <= edges[-1])
        volumes = volumes.unsqueeze(-1) * (edges[1:] - edges[:-1])
        all_edges.append(edges)
    total = volumes.numel()
    counts = _tally(select(is_inside, places, total), weight, total + 1)[:total]
    counts = cast(counts, points.dtype).view(volumes.shape)
    return counts / counts.sum() / volumes if density else counts, all_edges


def _flat_weights(name: str, weight: Tensor | None, shape: Sequence[int]) -> Tensor | None:
    if weight is None:
        return None
    if spec_of(weight).shape != tuple(shape):
        raise RuntimeError(f"{name} needs weights of shape {tuple(shape)}, not {weight._spec_}")
    return weight.flatten()


def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: Outs = None,
) -> matrix_results.histogram:
    """The counts and the edges of the bins, which are given as a number or as ascending edges.

    A bin holds its left edge, and the last one its right edge too.
    """
    weights = _flat_weights("histogram", weight, spec_of(input).shape)
    points = input.reshape(input.numel(), 1)
    bins = bins if isinstance(bins, Tensor) and bins.ndim else symbolic.index(bins)
    counts, (edges,) = _histogram("histogram", points, [bins], range, weights, density)
    return results(matrix_results.histogram, out, counts, edges)


def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> matrix_results.histogramdd:
    """As `histogram`, for points whose coordinates lie along the last dimension."""
    spec = spec_of(input)
    if spec.ndim < 2:
        raise RuntimeError(f"histogramdd needs at least two dimensions, not {spec}")
    *leading, width = spec.shape
    each = bins if isinstance(bins, Sequence) else [bins] * width
    if len(each) != width:
        raise RuntimeError(f"histogramdd has bins for {len(each)} of {width} coordinates")
    points = input.reshape(math.prod(leading), width)
    weights = _flat_weights("histogramdd", weight, leading)
    counts, edges = _histogram("histogramdd", points, each, range, weights, density)
    return matrix_results.histogramdd(counts, tuple(edges))
