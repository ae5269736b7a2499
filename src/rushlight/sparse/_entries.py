"""The stored entries of a tensor in any layout: listing, ordering, merging and finding them.

Only `coalesce`, `kept` and `matches` give sizes that depend on values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._ops.manipulation import cat, stack
from rushlight._ops.sorting import searchsorted
from rushlight._primitives import copies, indexing
from rushlight._tensor import Tensor
from rushlight.sparse._tensor import (
    COO,
    CSR,
    Layout,
    SparseTensor,
    compressed,
    coo,
    indexed_dims,
    is_sparse,
)


def counting(count: int, model: Tensor) -> Tensor:
    return call_beside(model, copies.arange, count, model.device)


def as_coo(x: SparseTensor) -> SparseTensor:
    """The entries in the order in which they are stored, sharing memory where they can."""
    if x._pointers_ is None:
        return x
    *batch, count = x._indices_.shape
    places = counting(count, x._indices_).expand(*batch, count)
    lines = searchsorted(x._pointers_[..., 1:], places, right=True)
    leading = [
        counting(size, lines).view(size, *[1] * (len(batch) - dim)).expand(lines.shape)
        for dim, size in enumerate(batch)
    ]
    pair = [lines, x._indices_.long()]
    indices = stack([*leading, *(pair if x._kind_ is CSR else pair[::-1])])
    return coo(indices.flatten(1), x._values_.flatten(0, len(batch)), x.shape)


def from_coo(x: SparseTensor, kind: Layout, index_dtype: dtypes.dtype) -> SparseTensor:
    """A COO tensor in a layout. Its sparse dimensions but the last two become a batch."""
    if kind is COO:
        return x
    depth = len(x._indices_)
    if depth < 2:
        raise RuntimeError(f"{kind.layout} needs at least 2 sparse dimensions, not {depth}")
    shape, batch = x.shape, x.shape[: depth - 2]
    x = coalesce(x if kind is CSR else swapped(x, depth - 2, depth - 1))
    length, matrices = x.shape[depth - 2], math.prod(batch)
    count = len(x._values_) // max(matrices, 1)
    if batch:
        owners = keys_of(x._indices_[:-2], batch)
        if not owners.equal(counting(matrices, owners).repeat_interleave(count)):
            raise RuntimeError(f"in {kind.layout}, each matrix of a batch needs as many entries")
    lines, others = x._indices_[-2:].reshape(2, *batch, count).unbind()
    pointers = searchsorted(lines, counting(length + 1, lines).expand(*batch, length + 1))
    values = x._values_.reshape(*batch, count, *shape[depth:])
    return compressed(kind, pointers.to(index_dtype), others.to(index_dtype), values, shape)


def laid_out_like(x: SparseTensor, model: SparseTensor) -> SparseTensor:
    return from_coo(x, model._kind_, model._indices_.dtype)


def swapped(x: SparseTensor, first: int, second: int) -> SparseTensor:
    """A COO tensor with two sparse dimensions exchanged. It shares the values."""
    rows, shape = list(x._indices_.unbind()), list(x.shape)
    rows[first], rows[second] = rows[second], rows[first]
    shape[first], shape[second] = shape[second], shape[first]
    return coo(stack(rows), x._values_, shape)


def keys_of(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """The row-major position of each column of coordinates."""
    keys = indices.new_zeros(indices.shape[1])
    for row, size in zip(indices.unbind(), shape, strict=False):
        keys = keys * size + row
    return keys


def groups_of(keys: Tensor) -> Tensor:
    """For each key, a number below `len(keys)` that just the equal keys share."""
    return searchsorted(keys.sort().values, keys)


def summed(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, groups, values)


def spread(flags: Tensor, values: Tensor) -> Tensor:
    """One flag for each entry, shaped to broadcast over its dense dimensions."""
    return flags.view(len(flags), *[1] * (values.ndim - 1))


def coalesce(x: SparseTensor) -> SparseTensor:
    """The positions in order, each with the sum of its values."""
    if x._is_coalesced_:
        return x
    keys, groups = keys_of(x._indices_, x.shape).unique(return_inverse=True)
    indices = x._indices_.new_zeros(len(x._indices_), len(keys)).index_copy(1, groups, x._indices_)
    return coo(indices, summed(x._values_, groups, len(keys)), x.shape, True)


def totals(x: SparseTensor) -> Tensor:
    """For each entry, the sum of all the values at its position."""
    if x._is_coalesced_:
        return x._values_
    groups = groups_of(keys_of(x._indices_, x.shape))
    return summed(x._values_, groups, len(groups)).index_select(0, groups)


def is_first(x: SparseTensor) -> Tensor:
    """For each entry of a COO tensor, whether no earlier one has its position."""
    keys = keys_of(x._indices_, x.shape)
    ordered, order = keys.sort(stable=True)
    return order[searchsorted(ordered, keys)] == counting(len(keys), keys)


def merged(x: SparseTensor) -> Tensor:
    """Values for the same indices, in which a position's first entry holds its whole sum."""
    if x._is_coalesced_:
        return x._values_
    return totals(x).where(spread(is_first(x), x._values_), x._values_.new_zeros(()))


def kept(x: SparseTensor, flags: Tensor) -> SparseTensor:
    """The entries of a COO tensor whose flag holds."""
    places = flags.nonzero()[:, 0]
    indices, values = x._indices_.index_select(1, places), x._values_.index_select(0, places)
    return coo(indices, values, x.shape, x._is_coalesced_)


def found_in(x: SparseTensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The elements of a sparse tensor at these coordinates, and whether each is stored."""
    x = as_coo(x)
    keys, wanted = keys_of(x._indices_, x.shape), keys_of(indices, x.shape)
    ordered = keys.sort().values
    places = searchsorted(ordered, wanted)
    is_stored = cat([ordered, ordered.new_full((1,), -1)])[places] == wanted
    sums = summed(x._values_, searchsorted(ordered, keys), len(keys) + 1)
    return sums.index_select(0, places.where(is_stored, len(keys))), is_stored


def matches(ordered: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of a place in `wanted` and a place in `ordered` that hold the same number."""
    ends = searchsorted(ordered, wanted, right=True)
    counts = ends - searchsorted(ordered, wanted)
    askers = counting(len(counts), counts).repeat_interleave(counts)
    return askers, counting(len(askers), askers) + (ends - counts.cumsum(0))[askers]


def picked(dense: Tensor, indices: Tensor) -> Tensor:
    """The elements of a dense tensor at these coordinates."""
    if not len(indices):
        return dense.expand(indices.shape[1], *dense.shape).clone()
    return call(indexing.index, dense, *indices.unbind(), 0, False)


def placed(dense: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    """A dense tensor with values added at these coordinates."""
    if not len(indices):
        return dense + values.sum(0, dtype=dense.dtype)
    return call(indexing.index_put, dense, values, *indices.unbind(), 0, False, True)


def sampled(source: Tensor, x: SparseTensor) -> Tensor:
    """The elements of any tensor at the positions of `x`, in the shape of its values."""
    indices = as_coo(x)._indices_
    if not is_sparse(source):
        return picked(source, indices).reshape(x._values_.shape)
    require_alike("reading one sparse tensor at the positions of another", source, x)
    return found_in(source, indices)[0].reshape(x._values_.shape)


def require_alike(name: str, x: SparseTensor, y: SparseTensor) -> None:
    if x.shape != y.shape or indexed_dims(x) != indexed_dims(y):
        raise RuntimeError(
            f"{name} needs one shape and as many sparse dimensions, not {tuple(x.shape)} with "
            f"{indexed_dims(x)} and {tuple(y.shape)} with {indexed_dims(y)}"
        )
