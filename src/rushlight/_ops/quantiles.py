"""Quantiles, by sorting."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.geometry import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    cast,
    into,
    require_one_device,
    respelled,
    spec_of,
    with_a_dim,
)
from rushlight._primitives import copies
from rushlight._primitives.pointwise import select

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
    **aliases: Any,
) -> Tensor:
    """The value that lies a fraction `q` of the way through the sorted elements along `dim`.

    A vector of fractions makes a new first dimension. Between two elements, `interpolation` is
    "linear", "midpoint", "lower", "higher" or "nearest".
    """
    if aliases:
        options = {"interpolation": interpolation, "out": out}
        return respelled(quantile, aliases, input, q, dim=dim, keepdim=keepdim, **options)
    return into(out, _quantile("quantile", input, q, dim, keepdim, interpolation))


def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """As `quantile`, among the elements that are not NaN."""
    if aliases:
        options = {"interpolation": interpolation, "out": out}
        return respelled(nanquantile, aliases, input, q, dim=dim, keepdim=keepdim, **options)
    return into(out, _quantile("nanquantile", input, q, dim, keepdim, interpolation))
