"""Sums, norms and softmax over the stored entries."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.geometry import wrap_dim
from rushlight._ops._support import Dims, cast
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.manipulation import cat
from rushlight._primitives.copies import widened
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._tensor import (
    COO,
    SparseTensor,
    coo,
    implements,
    refuse,
    require_layout,
    with_values,
)


def _dims_of(dim: Dims, ndim: int) -> list[int]:
    listed = [wrap_dim(x, ndim) for x in (dim if isinstance(dim, Sequence) else [dim or 0])]
    if len(set(listed)) < len(listed):
        raise RuntimeError(f"the dimensions {dim} name one twice")
    return list(range(ndim)) if dim is None or not listed else listed


@implements("sum")
def total(
    input: SparseTensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    return unstored.settled(_sum(input, dim, keepdim, dtype=dtype))


@unstored.linear(Tensor.sum)
def _sum(input: SparseTensor, dim: Dims, keepdim: bool, *, dtype: dtypes.dtype | None) -> Tensor:
    x, dims = entries.as_coo(input), _dims_of(dim, input.ndim)
    depth = len(x._indices_)
    values = cast(x._values_, dtype or (None if x.dtype._differentiable else dtypes.int64))
    if dense := [each - depth + 1 for each in dims if each >= depth]:
        values = values.sum(dense, keepdim, dtype=values.dtype)
    left = [each for each in range(depth) if keepdim or each not in dims]
    if not left:
        return values.sum(0, dtype=values.dtype)
    indices = cat([x._indices_[each, None] * (each not in dims) for each in left])
    shape = [1 if each in dims else x.shape[each] for each in left]
    result = entries.coalesce(coo(indices, values.clone(), (*shape, *values.shape[1:])))
    return entries.laid_out_like(result, input) if len(left) == depth else result


def sum(input: Tensor, dim: Dims = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over some dimensions. It is sparse, unless no sparse dimension is left."""
    require_layout("sparse.sum", input, COO)
    return total(unstored.stored(input), dim, dtype=dtype)


@implements("any")
def any_(input: SparseTensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if dim is not None or keepdim:
        refuse("any along a dimension")
    return entries.merged(input).any()


@implements("linalg.vector_norm")
def whole_norm(
    x: SparseTensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    if isinstance(ord, str) or ord < 0 or keepdim or len(_dims_of(dim, x.ndim)) < x.ndim:
        refuse("a norm other than that of all the elements, of an order from 0 up,")
    values = entries.merged(x).flatten()
    return vector_norm(cat([values, values.new_zeros(1)]), ord, dtype=dtype)


@implements("norm")
def norm(
    input: SparseTensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    return whole_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)  # type: ignore[arg-type]


def _log_softmax(
    name: str, input: Tensor, dim: int, dtype: dtypes.dtype | None, exponentiates: bool
) -> Tensor:
    require_layout(name, input, COO)
    x, dim = entries.coalesce(input.to(dtype)), wrap_dim(dim, input.ndim)  # type: ignore[arg-type]
    if not x.is_floating_point():
        raise RuntimeError(f"{name} needs a floating tensor, not {x.dtype}")
    values, depth = widened(x._values_), len(x._indices_)
    if dim >= depth:
        logs = values.log_softmax(dim - depth + 1)
    else:
        others = cat([x._indices_[:dim], x._indices_[dim + 1 :]])
        groups = entries.groups_of(entries.keys_of(others, x.shape[:dim] + x.shape[dim + 1 :]))
        index = entries.spread(groups, values).expand(values.shape)
        floor = values.new_full(values.shape, -math.inf)
        shifted = values - floor.scatter_reduce(0, index, values.detach(), "amax")[groups]
        logs = shifted - entries.summed(shifted.exp(), groups, len(groups))[groups].log()
    return with_values(x, cast(logs.exp() if exponentiates else logs, x.dtype))


def softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """The softmax of the stored entries, as if the others were minus infinity."""
    return _log_softmax("sparse.softmax", input, dim, dtype, True)


def log_softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _log_softmax("sparse.log_softmax", input, dim, dtype, False)
