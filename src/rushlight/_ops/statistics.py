"""Variances, covariances, quantiles and histograms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._backends.tuning import MIN_GENERATED
from rushlight._core import dtypes, marks, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape, wrap_dim, wrap_dims
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops import interop, return_types
from rushlight._ops._support import (
    Dims,
    Outs,
    cast,
    into,
    named_result,
    require_differentiable,
    require_one_device,
    rounded_once,
    spec_of,
    with_a_dim,
)
from rushlight._ops.sorting import few_integers, searchsorted
from rushlight._primitives import copies, norms, reductions
from rushlight._primitives.families import require_kind
from rushlight._primitives.pointwise import select

__operators__ = marks.Operators.FOLDED

__all__ = [
    "bincount", "corrcoef", "cov", "histc", "histogram", "histogramdd", "nanquantile", "quantile",
    "std", "std_mean", "var", "var_mean",
]  # fmt: skip


# Variances and covariances


def _correction(name: str, count: int, unbiased: bool | None, correction: float | None) -> float:
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name} takes unbiased or correction, not both")
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    if count <= correction:
        warn(f"{name} has no degrees of freedom: {count} elements, and correction={correction}")
    return correction


def _var_or_std(
    name: str,
    input: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Tensor]:
    """The variance or the standard deviation, as `name` says, and the mean."""
    require_differentiable(name, input)
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    dims: Shape = wrap_dims(dim, input.ndim)
    correction = _correction(name, math.prod(input.shape[d] for d in dims), unbiased, correction)
    x = copies.widened(input)
    mean = call(reductions.guarded_mean, x, dims, True)
    deviations = x - mean
    # Removing the mean's rounding error makes the spread of equal values exactly 0.
    deviations = deviations - call(reductions.guarded_mean, deviations.detach(), dims, True)
    primitive = norms.root_mean_square if name.startswith("std") else norms.mean_square
    spread = call(primitive, deviations, dims, bool(keepdim), correction)
    return cast(spread, input.dtype.to_real()), cast(mean.view(spread.shape), input.dtype)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The variance over `dim`, dividing by the count less `correction`, which defaults to 1."""
    return into(out, _var_or_std("var", input, dim, unbiased, keepdim, correction)[0])


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The square root of `var`. Its gradient is 0 where it is."""
    return into(out, _var_or_std("std", input, dim, unbiased, keepdim, correction)[0])


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
    return _var_or_std("var_mean", input, dim, unbiased, keepdim, correction)


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
    return _var_or_std("std_mean", input, dim, unbiased, keepdim, correction)


def _require_weights(name: str, weights: Tensor, kind: str, count: int) -> None:
    spec = spec_of(weights)
    if spec.ndim > 1 or spec.numel != count or spec.dtype._kind != kind:
        values = "integers" if kind == "i" else "floating values"
        raise RuntimeError(f"cov needs {name} to be a vector of {count} {values}, not {spec}")
    copies.check(weights >= 0, RuntimeError, f"cov needs {name} that are not negative")


def _rescaled(rows: Tensor) -> Tensor:
    """Divide each row by a power of two near its largest value, so that its squares fit."""
    if not (spec_of(rows).dtype._differentiable and rows.numel()):
        return rows
    scales = (rows.detach().abs().amax(-1, keepdim=True).log2().floor() - 1).exp2()
    return rows / scales.where(scales > 0, 1)


@rounded_once
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows. A column counts `fweights` times, and weighs `aweights`."""
    spec = spec_of(input)
    if spec.ndim > 2 or spec.dtype is dtypes.bool_:
        raise RuntimeError(f"cov needs numbers in at most two dimensions, not {spec}")
    require_one_device("cov", input=input, fweights=fweights, aweights=aweights)
    x = input if spec.ndim == 2 else input.reshape(1, spec.numel)
    count, weights = x.shape[1], None
    if fweights is not None:
        _require_weights("fweights", fweights, "i", count)
        weights = fweights
    if aweights is not None:
        _require_weights("aweights", aweights, "f", count)
        aweights = _rescaled(aweights)
        weights = aweights if weights is None else weights * aweights
    freedom: Tensor | float
    if weights is None:
        weighted = deviations = x - x.sum(1, keepdim=True) / count
        freedom = max(count - _correction("cov", count, None, correction), 0)
    else:
        total = weights.sum()
        copies.check(total != 0, RuntimeError, "cov needs weights that do not sum to zero")
        deviations = x - (x * weights).sum(1, keepdim=True) / total
        weighted = deviations * weights
        lost = correction if aweights is None else correction * (weights * aweights).sum() / total
        freedom = (total - lost).clamp(min=0)
    terms = max(count, 1)  # their mean may fit where their sum does not
    return (deviations @ (weighted / terms).mH / (freedom / terms)).squeeze()


@rounded_once
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of the rows."""
    covariances = cov(_rescaled(input))
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().real.sqrt()
    ratios = covariances / deviations.unsqueeze(1) / deviations
    # Only rounding leaves [-1, 1].
    if ratios.is_complex():
        return ratios.real.clamp(-1, 1) + 1j * ratios.imag.clamp(-1, 1)
    return ratios.clamp(-1, 1)


# Quantiles

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}
_INTERPOLATIONS = ("linear", "midpoint", *_ROUNDINGS)

# Beyond this, float32 skips some ranks.
_MOST_SINGLE_RANKS = 2**24


def _fractions(name: str, input: Tensor, q: float | Tensor) -> Tensor:
    if not isinstance(q, Tensor):
        if not isinstance(q, dtypes.NUMBER_TYPES):
            raise TypeError(f"{name} needs a number or a tensor for q, not {type(q).__name__}")
        if not 0 <= q <= 1:
            raise RuntimeError(f"{name} needs q between 0 and 1, not {q}")
        return input.new_full((), q)
    if q.ndim > 1 or q.dtype is not input.dtype:
        raise RuntimeError(f"{name} needs q to be 0-dim or a vector of {input.dtype}: {q._spec_}")
    require_one_device(name, input=input, q=q)
    copies.check((q >= 0) & (q <= 1), RuntimeError, f"{name} needs every q between 0 and 1")
    return q


def _at_ranks(ordered: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    if interpolation in _ROUNDINGS:
        return ordered.gather(-1, getattr(ranks, _ROUNDINGS[interpolation])().long())
    below = ranks.long()
    weights = 0.5 if interpolation == "midpoint" else cast(ranks - below, ordered.dtype)
    return ordered.gather(-1, below).lerp(ordered.gather(-1, ranks.ceil().long()), weights)


def _quantile(
    name: str, input: Tensor, q: float | Tensor, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    spec = spec_of(input)
    if not spec.numel or spec.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{name} needs some values, in float32 or float64, not {spec}")
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(f"{name} interpolates by one of {_INTERPOLATIONS}: {interpolation!r}")
    q = _fractions(name, input, q)
    dims = spec.dims if dim is None else (wrap_dim(dim, spec.ndim),)
    rows = input.flatten() if dim is None else with_a_dim(input).movedim(dims[0], -1)
    ordered, last = rows.sort(dim=-1, stable=True).values, rows.shape[-1] - 1
    fractions = cast(q, dtypes.float64 if last > _MOST_SINGLE_RANKS else None).reshape(-1)
    if name == "nanquantile":
        ranks = fractions * (last - ordered.isnan().sum(-1, keepdim=True)).clamp(min=0)
    else:  # NaN sorts last
        ranks = select(ordered[..., -1:].isnan(), last, fractions * last)
    kept = [1 if d in dims else n for d, n in enumerate(spec.shape) if keepdim or d not in dims]
    result = _at_ranks(ordered, ranks, interpolation).contiguous().view((*kept, *q.shape))
    return result.movedim(-1, 0) if q.ndim else result


def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Tensor | None = None,
) -> Tensor:
    """The value that lies a fraction `q` of the way through the sorted elements along `dim`.

    A vector of fractions makes a new first dimension. Between two elements, `interpolation` is
    "linear", "midpoint", "lower", "higher" or "nearest".
    """
    return into(out, _quantile("quantile", input, q, dim, keepdim, interpolation))


def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Tensor | None = None,
) -> Tensor:
    """As `quantile`, among the elements that are not NaN."""
    return into(out, _quantile("nanquantile", input, q, dim, keepdim, interpolation))


# Histograms


def _bin_totals(bins: Tensor, weights: Tensor | None, length: int) -> Tensor:
    """The total weight in each bin, or else its count, in int64 so that it stays exact."""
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
    values = few_integers(input, "bincount()") if weights is None else None
    # Without their signs, negative values are large too.
    if values is not None and max(values.view(np.uint64).max(), minlength) < MIN_GENERATED:
        return interop.adopt(np.bincount(values, None, minlength), spec.device)
    length = interop.as_size(input.amax().long().clamp_min(minlength - 1) + 1, "bincount()")
    if interop.as_bool((lowest := input.amin()) < 0, "bincount()"):
        raise RuntimeError(f"bincount counts non-negative integers, but there is {lowest.item()}")
    if weights is not None and weights.dtype is not dtypes.float32:
        weights = cast(weights, dtypes.float64)
    return _bin_totals(input.long(), weights, length)


def _bin_count(name: str, bins: Any) -> int:
    if (count := symbolic.index(bins)) <= 0:
        raise RuntimeError(f"{name} needs at least one bin, not {count}")
    return count


def _outer_edges(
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
    low, high = _outer_edges("histc", x, None if min == max else (min, max), 1)
    places = ((x - low) * count / (high - low)).clamp(max=count - 1)
    places = select((x >= low) & (x <= high), places, count).long()  # one more bin for the rest
    return into(out, cast(_bin_totals(places, None, count + 1)[:count], spec.dtype))


def _edges(name: str, values: Tensor, bins: Any, limits: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        if limits is not None:
            raise TypeError(f"{name} takes a range only with a number of bins, not with edges")
        if bins.ndim != 1 or bins.shape[0] < 2 or bins.dtype is not values.dtype:
            raise RuntimeError(f"{name} needs a vector of edges in {values.dtype}: {bins._spec_}")
        require_one_device(name, input=values, bins=bins)
        return bins.clone()
    count, (low, high) = _bin_count(name, bins), _outer_edges(name, values, limits, 0.5)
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
    """The counts, and the edges along each coordinate. `points` has a row for each point."""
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
    counts = _bin_totals(select(is_inside, places, total), weight, total + 1)[:total]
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
) -> return_types.histogram:
    """The counts and the edges of the bins, which are given as a number or as ascending edges.

    A bin holds its left edge, and the last one its right edge too.
    """
    weights = _flat_weights("histogram", weight, spec_of(input).shape)
    points = input.reshape(input.numel(), 1)
    bins = bins if isinstance(bins, Tensor) and bins.ndim else symbolic.index(bins)
    counts, (edges,) = _histogram("histogram", points, [bins], range, weights, density)
    return named_result(return_types.histogram, out, counts, edges)


def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> return_types.histogramdd:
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
    return return_types.histogramdd(counts, tuple(edges))
