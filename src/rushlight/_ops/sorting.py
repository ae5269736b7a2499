"""Sorting, selection by rank or frequency, and searching. NaN sorts as the largest value."""

from __future__ import annotations

import math
from typing import Any, overload

import numpy as np

from rushlight._backends.tuning import MIN_PACKED_SORT
from rushlight._core import dtypes, marks, symbolic
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import wrap_dim
from rushlight._core.primitive import Primitive
from rushlight._core.state import state
from rushlight._core.tensor import Array, Tensor
from rushlight._ops import interop, pointwise, reductions, return_types
from rushlight._ops._support import (
    Operand,
    Outs,
    along,
    cast,
    into,
    named_result,
    require_one_device,
    spec_of,
    with_a_dim,
)
from rushlight._ops.properties import result_type
from rushlight._ops.reductions import cummax, gather_selection
from rushlight._ops.return_types import Selection
from rushlight._primitives import copies, sorting

__operators__ = marks.Operators.FOLDED

__all__ = [
    "argsort", "bucketize", "isin", "kthvalue", "median", "mode", "msort", "nanmedian",
    "searchsorted", "sort", "topk", "unique", "unique_consecutive",
]  # fmt: skip


# Sorting


def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The positions that would sort along `dim`. The sort is always stable."""
    return along(sorting.argsort, input, dim, bool(descending))


def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Outs = None,
) -> Selection:
    """The elements in order along `dim`, and where each came from. The sort is always stable."""
    index = argsort(input, dim, descending)
    values = input.gather(dim, index)
    if not index.is_contiguous():
        values = call(copies.convert, values, input._spec_.like())
    return named_result(return_types.sort, out, values, index)


def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements in order along the first dimension."""
    return into(out, sort(input, 0).values)


def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Outs = None,
) -> Selection:
    """The `k` largest or smallest elements along `dim`, always in order, and their positions."""
    params = symbolic.index(k), wrap_dim(dim, spec_of(input).ndim), bool(largest)
    index = call(sorting.argtopk, with_a_dim(input), *params)
    if not input.ndim:
        index = index.new_zeros(())
    return named_result(return_types.topk, out, input.gather(dim, index), index)


# Order statistics


def _length_to_choose_from(name: str, input: Tensor, dim: int) -> int:
    spec = spec_of(input)
    dim = wrap_dim(dim, spec.ndim)
    if spec.ndim and not spec.shape[dim]:
        raise IndexError(f"{name} has nothing to choose from: dimension {dim} has size 0")
    return spec.shape[dim] if spec.ndim else 1


def kthvalue(
    input: Tensor,
    k: int,
    dim: int = -1,
    keepdim: bool = False,
    *,
    out: Outs = None,
) -> Selection:
    """The `k`th smallest element along `dim`, counting from 1, and its position."""
    length = _length_to_choose_from("kthvalue", input, dim)
    if not 1 <= symbolic.index(k) <= length:
        raise RuntimeError(f"kthvalue needs k from 1 to {length}, not {k}")
    index = argsort(input, dim)
    if input.ndim:
        index = index.narrow(dim, k - 1, 1)
        index = call(copies.convert, index, index._spec_.fresh())
    return gather_selection(return_types.kthvalue, input, dim, index, keepdim, out)


def _median_of_all(primitive: Primitive, input: Tensor, keepdim: bool, out: Outs) -> Tensor:
    if keepdim or out is not None:
        raise TypeError(f"{primitive} takes keepdim and out only together with dim")
    spec = spec_of(input)
    return call(primitive, input, spec.dims) if spec.numel else input.sum() + math.nan


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False, *, out: Outs = None) -> Selection: ...
def median(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Outs = None,
) -> Any:
    """The lower middle element; or those along `dim`, with indices. NaN wins."""
    spec = spec_of(input)
    if dim is None:
        return _median_of_all(sorting.median, input, keepdim, out)
    index = reductions.argmax(input, dim, keepdim=True)  # the first NaN, if there is one
    if spec.ndim:
        middle = argsort(input, dim).narrow(dim, (input.size(dim) - 1) // 2, 1)
        index = pointwise.where(input.isnan().any(dim, keepdim=True), index, middle).contiguous()
    return gather_selection(return_types.median, input, dim, index, keepdim, out)


def nanmedian(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    out: Outs = None,
) -> Any:
    """As `median`, among the elements that are not NaN."""
    if dim is None:
        return _median_of_all(sorting.nanmedian, input, keepdim, out)
    _length_to_choose_from("nanmedian", input, dim)
    count = (~input.isnan()).sum(dim, keepdim=True)
    index = argsort(input, dim).gather(dim, (count - 1).clamp_min(0) >> 1)
    return gather_selection(return_types.nanmedian, input, dim, index, keepdim, out)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False, *, out: Outs = None) -> Selection:
    """The commonest element along `dim`, or the smallest of those, and its last position."""
    _length_to_choose_from("mode", input, dim)
    return gather_selection(
        return_types.mode, input, dim, along(sorting.argmode, input, dim), keepdim, out
    )


# Searching and unique values


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    out: Tensor | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its row of a sorted sequence: before its equals, or `right`.

    A vector serves for all the values. `sorter` gives the positions that sort the sequence.
    """
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"side must be 'left' or 'right', and agree with right; got {side!r}")
    require_one_device("searchsorted", sequence=sorted_sequence, values=input, sorter=sorter)
    spec, dtype = spec_of(sorted_sequence), result_type(sorted_sequence, input)
    if sorter is not None:
        if (spec_of(sorter).shape, sorter.dtype) != (spec.shape, dtypes.int64):
            raise RuntimeError(f"sorter must be int64 of shape {spec.shape}, not {sorter._spec_}")
        # If `sorter` does not sort, the ranks must still not depend on how the search goes.
        sorted_sequence = cummax(sorted_sequence.gather(-1, sorter), -1).values
    values = (
        input
        if isinstance(input, Tensor)
        else call_beside(sorted_sequence, copies.full, input, spec.fresh((), dtype))
    )
    operands = cast(sorted_sequence, dtype), cast(values, dtype)
    ranks = call(sorting.searchsorted, *operands, bool(right) or side == "right")
    ranks = cast(ranks, dtypes.int32) if out_int32 else ranks
    if out is not None and spec_of(out).dtype is not ranks.dtype:
        raise RuntimeError(f"with out_int32={out_int32}, out must be {ranks.dtype}")
    return into(out, ranks)


def bucketize(
    input: Operand,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """How many of the sorted `boundaries` lie below each value, or with `right`, not above it."""
    if spec_of(boundaries).ndim != 1:
        raise RuntimeError(f"bucketize needs a vector of boundaries, not {boundaries._spec_}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right, out=out)


def isin(
    elements: Operand,
    test_elements: Operand,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Where an element is among `test_elements`, or with `invert`, is not.

    `assume_unique` is a promise that the search does not need.
    """
    operands = elements, test_elements
    tensors = [each for each in operands if isinstance(each, Tensor)]
    if not tensors:
        raise TypeError("isin needs a tensor as elements or as test_elements")
    require_one_device("isin", elements=elements, test_elements=test_elements)
    for kind in (result_type(each, each) for each in operands):
        if kind._kind not in "if":
            raise RuntimeError(f"isin needs integers or real numbers, not {kind}")
    scalar = tensors[0]._spec_.fresh((), result_type(*operands))
    values, members = (
        cast(each.detach(), scalar.dtype)
        if isinstance(each, Tensor)
        else call_beside(tensors[0], copies.full, each, scalar)
        for each in operands
    )
    if members.numel():
        members = sort(members.flatten()).values
        ranks = searchsorted(members, values).clamp_max(len(members) - 1)
        found = members.take(ranks) == values.contiguous()
    else:
        found = values.new_zeros(values.shape, dtype=dtypes.bool_)
    return into(out, ~found if invert else found)


def few_integers(input: Tensor, how: str) -> Array | None:
    """The values of a small int64 tensor, if nothing needs to see the calls that are made on it.

    NumPy then does in one call what would be a dozen primitives, which a read keeps from folding.
    """
    spec = spec_of(input)
    is_plain = state.stack.is_empty and type(input._array_) is np.ndarray and spec.device is CPU
    is_few = is_plain and spec.dtype is dtypes.int64 and 0 < spec.numel < MIN_PACKED_SORT
    return interop.read(input, how) if is_few and spec.ndim else None


def _unique(
    input: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    """The first of each run of equal slices along `dim`, or of equal elements."""
    if sorts and spec_of(input).dtype.is_complex:
        raise NotImplementedError(f"unique cannot put {input.dtype} values in order")
    source = input.flatten() if dim is None else input
    length, axis = source.size(dim or 0), dim or 0
    rows = source.detach().movedim(axis, 0)
    rows = rows.reshape(length, math.prod(rows.shape[1:]))
    order, is_first = sorting.runs_of_rows.as_views(rows, sorts)
    starts = is_first.nonzero()[:, 0]
    results = [source.index_select(axis, order[starts])]
    if return_inverse:
        inverse = order.scatter(0, order, is_first.cumsum(0) - 1)
        results.append(inverse.reshape(input.shape) if dim is None else inverse)
    if return_counts:
        ends = call(copies.cat, starts, starts.new_full((1,), length), 0)[1:]
        results.append(ends - starts)
    return tuple(results) if len(results) > 1 else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order. This reads the values.

    `return_inverse` adds where each original went, and `return_counts` how often each occurs.
    """
    if dim is not None or (values := few_integers(input, "unique()")) is None:
        return _unique(input, dim, True, return_inverse, return_counts)
    ordered = np.sort(values, None)
    found = [distinct := np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])]
    if return_inverse:
        found.append(distinct.searchsorted(values))
    if return_counts:
        found.append(ordered.searchsorted(distinct, "right") - ordered.searchsorted(distinct))
    results = tuple(interop.adopt(each, CPU) for each in found)
    return results if len(results) > 1 else results[0]


def unique_consecutive(
    input: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """As `unique`, but only equal neighbours merge."""
    return _unique(input, dim, False, return_inverse, return_counts)
