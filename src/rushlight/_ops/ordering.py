"""Operators that choose elements by their order. NaN counts as the largest, and wins `min` too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar, overload

from rushlight._core import symbolic
from rushlight._core.dispatch import call
from rushlight._core.geometry import wrap_dim
from rushlight._core.primitive import Primitive
from rushlight._core.tensor import Tensor
from rushlight._ops import pointwise, reductions, return_types
from rushlight._ops._support import along, into_each, respelled, spec_of, with_a_dim
from rushlight._ops.return_types import Selection
from rushlight._primitives import copies, sorting

__all__ = ["argsort", "max", "median", "min", "sort", "topk"]

S = TypeVar("S", bound=Selection)
Pair = Sequence[Tensor] | None


def chosen(kind: type[S], input: Tensor, dim: int, index: Tensor, keepdim: bool, out: Pair) -> S:
    """The elements along `dim` that `index` names."""
    values = input.gather(dim, index)
    if not keepdim:
        values, index = values.squeeze(dim), index.squeeze(dim)
    return kind(*into_each(out, (values, index)))


_EXTREMES: dict[type[Selection], Any] = {
    return_types.max: (pointwise.maximum, reductions.amax, reductions.argmax),
    return_types.min: (pointwise.minimum, reductions.amin, reductions.argmin),
}


def _extreme(
    kind: type[Selection], input: Tensor, dim: Any, keepdim: bool, other: Any, out: Any
) -> Any:
    of_two, of_all, position = _EXTREMES[kind]
    if isinstance(dim, Tensor) or other is not None:
        return of_two(input, dim if other is None else other, out=out)
    if dim is not None:
        return chosen(kind, input, dim, position(input, dim, keepdim=True), keepdim, out)
    if keepdim:
        raise TypeError(f"{kind.__name__} takes keepdim only together with dim")
    if not spec_of(input).numel:
        raise RuntimeError(f"{kind.__name__} has nothing to choose from in an empty tensor")
    return of_all(input, out=out)


@overload
def max(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False, *, out: Pair = None) -> Selection: ...
def max(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
    **aliases: Any,
) -> Any:
    """The largest element; the largest along `dim`, with indices; or the larger of two tensors."""
    if aliases:
        return respelled(max, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return _extreme(return_types.max, input, dim, keepdim, other, out)


@overload
def min(input: Tensor, other: Tensor = ..., /, *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False, *, out: Pair = None) -> Selection: ...
def min(
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
    **aliases: Any,
) -> Any:
    """The least element; the least along `dim`, with indices; or the lesser of two tensors."""
    if aliases:
        return respelled(min, aliases, input, dim=dim, keepdim=keepdim, out=out)
    return _extreme(return_types.min, input, dim, keepdim, other, out)


def whole_median(primitive: Primitive, input: Tensor, keepdim: bool, out: Pair) -> Tensor:
    if keepdim or out is not None:
        raise TypeError(f"{primitive} takes keepdim and out only together with dim")
    spec = spec_of(input)
    return call(primitive, input, spec.dims) if spec.numel else input.sum() + math.nan


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False, *, out: Pair = None) -> Selection: ...
def median(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Pair = None,
    **aliases: Any,
) -> Any:
    """The lower middle element; or those along `dim`, with indices. NaN wins."""
    if aliases:
        return respelled(median, aliases, input, dim=dim, keepdim=keepdim, out=out)
    spec = spec_of(input)
    if dim is None:
        return whole_median(sorting.median, input, keepdim, out)
    index = reductions.argmax(input, dim, keepdim=True)  # the first NaN, if there is one
    if spec.ndim:
        middle = argsort(input, dim).narrow(dim, (input.size(dim) - 1) // 2, 1)
        index = pointwise.where(input.isnan().any(dim, keepdim=True), index, middle).contiguous()
    return chosen(return_types.median, input, dim, index, keepdim, out)


def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False, **aliases: Any
) -> Tensor:
    """The positions that would sort along `dim`. The sort is always stable."""
    if aliases:
        return respelled(argsort, aliases, input, dim=dim, descending=descending)
    return along(sorting.argsort, input, dim, bool(descending))


def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Pair = None,
    **aliases: Any,
) -> Selection:
    """The elements in order along `dim`, and where each came from. The sort is always stable."""
    if aliases:
        return respelled(sort, aliases, input, dim=dim, descending=descending, out=out)
    index = argsort(input, dim, descending)
    values = input.gather(dim, index)
    if not index.is_contiguous():
        values = call(copies.convert, values, input._spec_.like())
    return return_types.sort(*into_each(out, (values, index)))


def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Pair = None,
    **aliases: Any,
) -> Selection:
    """The `k` largest or smallest elements along `dim`, always in order, and their positions."""
    if aliases:
        return respelled(topk, aliases, input, k, dim=dim, largest=largest, out=out)
    params = symbolic.index(k), wrap_dim(dim, spec_of(input).ndim), bool(largest)
    index = call(sorting.argtopk, with_a_dim(input), *params)
    if not input.ndim:
        index = index.new_zeros(())
    return return_types.topk(*into_each(out, (input.gather(dim, index), index)))
