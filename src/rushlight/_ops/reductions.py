"""Operators that combine the elements along some dimensions."""

from __future__ import annotations

import builtins
import functools
from typing import Any

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, wrap_dim, wrap_dims
from rushlight._core.primitive import Primitive
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Dims,
    cast,
    into,
    require_differentiable,
    respelled,
    spec_of,
)
from rushlight._primitives import reductions

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "mean",
    "nanmean",
    "nansum",
    "sum",
]


def _reduce(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    ndim = spec_of(input).ndim
    is_plain = type(dim) is int and -ndim <= dim < ndim
    dims = (dim % ndim,) if is_plain else wrap_dims(dim, ndim)  # type: ignore[operator]
    return call(primitive, input, dims, bool(keepdim))


def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The sum over `dim`, or over everything. Integers and booleans sum to int64."""
    if aliases:
        return respelled(sum, aliases, input, dim=dim, keepdim=keepdim, dtype=dtype, out=out)
    if dtype is None and out is None:
        if dim is None and keepdim is False and isinstance(input, Tensor):
            return call(reductions.sum_, input, input._spec_.dims, False)
        return _reduce(reductions.sum_, input, dim, keepdim)
    return into(out, cast(_reduce(reductions.sum_, cast(input, dtype), dim, keepdim), dtype))


def count_nonzero(input: Tensor, dim: Dims = None, **aliases: Any) -> Tensor:
    """How many elements over `dim` are not 0."""
    if aliases:
        return respelled(count_nonzero, aliases, input, dim=dim)
    return sum(cast(input, dtypes.bool_), dim)


def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """Sum down to a shape that expands to this tensor's."""
    shape, own = geometry.integers(size), self._spec_.shape
    if geometry.same_shape(shape, own):
        return self if own or self.dtype._differentiable else sum(self)
    dims, keepdim, needs_view = _sum_leading_to(shape, own)
    total = call(reductions.sum_, self, dims, keepdim)
    return total.view(shape) if needs_view else total


@functools.lru_cache(maxsize=256)
def _sum_leading_to(shape: Shape, own: Shape) -> tuple[Shape, bool, bool]:
    """The dimensions to sum, whether to keep them, and whether that misses some of size 1."""
    if not geometry.expands_to(shape, own):
        raise RuntimeError(f"shape {shape} does not expand to {own}, so no sum leads to it")
    extra = len(own) - len(shape)
    shrunk = [dim for dim in range(extra, len(own)) if shape[dim - extra] != own[dim]]
    return (*range(extra), *shrunk), not extra, bool(extra and shrunk)


def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The mean over `dim`, or over everything."""
    if aliases:
        return respelled(mean, aliases, input, dim=dim, keepdim=keepdim, dtype=dtype, out=out)
    spec = spec_of(input)
    dtype = spec.dtype if dtype is None else dtypes.as_dtype(dtype)
    if not dtype._differentiable:
        raise RuntimeError(f"mean needs a floating or complex tensor, not {dtype}; give dtype=")
    terms = cast(input, dtypes.for_arithmetic(dtype))
    return into(out, cast(_reduce(reductions.mean, terms, dim, keepdim), dtype))


def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """As `sum`, with NaN counting as 0."""
    if aliases:
        return respelled(nansum, aliases, input, dim=dim, keepdim=keepdim, dtype=dtype, out=out)
    terms = input.masked_fill(input.isnan(), 0) if spec_of(input).dtype._differentiable else input
    return sum(terms, dim, keepdim, dtype=dtype, out=out)


def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The mean of the elements over `dim` that are not NaN; NaN if there are none."""
    if aliases:
        return respelled(nanmean, aliases, input, dim=dim, keepdim=keepdim, dtype=dtype, out=out)
    require_differentiable("nanmean", input)
    dtype = input.dtype if dtype is None else dtypes.as_dtype(dtype)
    if not dtype._differentiable:
        raise RuntimeError(f"nanmean needs a floating or complex dtype, not {dtype}")
    total = nansum(input, dim, keepdim, dtype=dtypes.for_arithmetic(dtype))
    return into(out, cast(total / sum(~input.isnan(), dim, keepdim), dtype))


def _extreme(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if not spec_of(input).numel and dim in (None, (), []):
        raise RuntimeError(f"{primitive.name} has nothing to choose from in an empty tensor")
    return _reduce(primitive, input, dim, keepdim)


def amax(
    input: Tensor,
    dim: Dims = (),
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The largest value over `dim`. Tied elements share its gradient."""
    if aliases:
        return respelled(amax, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return into(out, _extreme(reductions.amax, input, dim, keepdim))


def amin(
    input: Tensor,
    dim: Dims = (),
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """The smallest value over `dim`. Tied elements share its gradient."""
    if aliases:
        return respelled(amin, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return into(out, _extreme(reductions.amin, input, dim, keepdim))


def _position(primitive: Primitive, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    ndim = spec_of(input).ndim
    if dim is not None:
        return _reduce(primitive, input, wrap_dim(dim, ndim), keepdim)
    position = _reduce(primitive, input.flatten(), 0, keepdim=False)
    return position.view((1,) * ndim) if keepdim else position


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False, **aliases: Any) -> Tensor:
    """The first position of the largest value along `dim`, or in the flattened tensor."""
    if aliases:
        return respelled(argmax, aliases, input, dim=dim, keepdim=keepdim)
    return _position(reductions.argmax, input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False, **aliases: Any) -> Tensor:
    """The first position of the smallest value along `dim`, or in the flattened tensor."""
    if aliases:
        return respelled(argmin, aliases, input, dim=dim, keepdim=keepdim)
    return _position(reductions.argmin, input, dim, keepdim)


def _decide(primitive: Primitive, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    flags = cast(input, dtypes.bool_)
    if dim in ((), []):
        verdict = flags.clone()
    elif builtins.all(flags.shape):
        verdict = _reduce(primitive, flags, dim, keepdim)
    else:  # amax and amin refuse to choose from nothing
        verdict = (sum(flags, dim, keepdim) == 0) == (primitive is reductions.amin)
    return cast(verdict, dtypes.uint8) if input.dtype is dtypes.uint8 else verdict


def any(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """Whether some element over `dim` is not 0."""
    if aliases:
        return respelled(any, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return into(out, _decide(reductions.amax, input, dim, keepdim))


def all(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """Whether no element over `dim` is 0."""
    if aliases:
        return respelled(all, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return into(out, _decide(reductions.amin, input, dim, keepdim))
