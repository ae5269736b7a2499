"""Transposing, selecting and joining."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import geometry, symbolic
from rushlight._core.geometry import replaced, wrap_dim
from rushlight._ops import manipulation
from rushlight._ops._support import is_position, spec_of
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.sparse import _entries as entries
from rushlight.sparse import _unstored as unstored
from rushlight.sparse._conversion import assign
from rushlight.sparse._tensor import (
    COO,
    CSC,
    CSR,
    SparseTensor,
    compressed,
    coo,
    implements,
    indexed_dims,
    refuse,
    require_layout,
    viewed,
)


@implements("permute")
@unstored.linear(Tensor.permute)
def permute(input: SparseTensor, *order: Any, dims: Any = None) -> SparseTensor:
    listed = [wrap_dim(each, input.ndim) for each in geometry.integers(order or (dims,))]
    depth, values = indexed_dims(input), input._values_
    if sorted(listed) != list(range(input.ndim)):
        raise RuntimeError(f"{listed} is no permutation of {input.ndim} dimensions")
    if any(each >= depth for each in listed[:depth]):
        raise RuntimeError("a sparse dimension cannot change places with a dense one")
    shape, in_order = [input.shape[each] for each in listed], list(range(depth))
    leading = values.ndim - (input.ndim - depth)
    values = values.permute(*range(leading), *(each - depth + leading for each in listed[depth:]))
    if input._pointers_ is None:
        is_coalesced = input._is_coalesced_ and listed[:depth] == in_order
        rows = [input._indices_[each] for each in listed[:depth]]
        indices = manipulation.stack(rows) if rows else input._indices_
        return coo(indices, values.clone(), shape, is_coalesced)
    if listed[: depth - 2] != in_order[:-2]:
        refuse("moving a batch dimension of a compressed layout")
    kind = input._kind_ if listed[:depth] == in_order else {CSR: CSC, CSC: CSR}[input._kind_]
    return compressed(kind, input._pointers_, input._indices_, viewed(values), shape)


@implements("transpose swapdims swapaxes")
def transpose(input: SparseTensor, dim0: int, dim1: int) -> SparseTensor:
    order, first, second = list(range(input.ndim)), *(wrap_dim(x, input.ndim) for x in (dim0, dim1))
    if order:
        order[first], order[second] = second, first
    return permute(input, order)


@implements("t")
def t(input: SparseTensor) -> SparseTensor:
    if input.ndim > 2:
        raise RuntimeError(f"t needs at most 2 dimensions, not {input.ndim}; use transpose")
    return transpose(input, 0, -1)


@implements("adjoint")
def adjoint(input: SparseTensor) -> Tensor:
    result = transpose(input, -2, -1)
    return result.conj() if input.is_complex() else result


implements("t_")(lambda x: assign(x, t(x)))
implements("transpose_")(lambda x, dim0, dim1: assign(x, transpose(x, dim0, dim1)))
for _name, _getter in {
    "T": lambda x: permute(x, list(range(x.ndim))[::-1]),
    "mT": lambda x: transpose(x, -2, -1),
    "H": adjoint,
    "mH": adjoint,
}.items():
    setattr(SparseTensor, _name, property(_getter))


def _with_row(indices: Tensor, dim: int, *rows: Tensor) -> Tensor:
    """The indices with any number of rows in place of one."""
    return manipulation.cat([indices[:dim], *(row[None] for row in rows), indices[dim + 1 :]])


@implements("index_select")
@unstored.linear(Tensor.index_select)
def index_select(input: SparseTensor, dim: int, index: Tensor) -> SparseTensor:
    require_layout("index_select", input, COO)
    x, dim, depth = input, wrap_dim(dim, input.ndim), indexed_dims(input)
    if spec_of(index).ndim != 1 or index.dtype._kind != "i":
        raise IndexError(f"index_select needs a vector of integers, not {index._spec_}")
    size, shape = x.shape[dim], replaced(x.shape, dim, len(index))
    check(
        (index >= -size) & (index < size), IndexError, "an index is out of bounds for size {}", size
    )
    index = index.long() % max(size, 1)
    if dim >= depth:
        values = x._values_.index_select(dim - depth + 1, index)
        return coo(x._indices_.clone(), values, shape, x._is_coalesced_)
    ordered, order = x._indices_[dim].sort(stable=True)
    wanted, places = entries.matches(ordered, index)
    indices = _with_row(x._indices_.index_select(1, order[places]), dim, wanted)
    return coo(indices, x._values_.index_select(0, order[places]), shape)


@implements("narrow_copy")
@unstored.linear(Tensor.narrow_copy)
def narrow_copy(input: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    x, dim = entries.as_coo(input), wrap_dim(dim, input.ndim)
    if not 0 <= start <= start + length <= x.shape[dim]:
        raise RuntimeError(f"length {length} from {start} does not fit a size of {x.shape[dim]}")
    indices, depth = x._indices_, indexed_dims(x)
    if dim >= depth:
        indices, values = indices.clone(), x._values_.narrow_copy(dim - depth + 1, start, length)
    else:
        x = entries.kept(x, (indices[dim] >= start) & (indices[dim] < start + length))
        indices, values = _with_row(x._indices_, dim, x._indices_[dim] - start), x._values_
    return coo(indices, values, replaced(x.shape, dim, length), x._is_coalesced_)


@implements("select")
@unstored.linear(Tensor.select)
def select(input: SparseTensor, dim: int, index: int) -> Tensor:
    dim, index, depth = wrap_dim(dim, input.ndim), symbolic.index(index), indexed_dims(input)
    size, shape = input.shape[dim], replaced(input.shape, dim)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} of size {size}")
    if input._pointers_ is not None and dim < depth - 2:
        parts = (x.select(dim, index) for x in (input._pointers_, input._indices_, input._values_))
        return compressed(input._kind_, *parts, shape)  # type: ignore[call-arg, arg-type]
    x = narrow_copy(input, dim, index % size, 1)
    if dim >= depth:
        result = coo(x._indices_, x._values_.squeeze(dim - depth + 1), shape, x._is_coalesced_)
        return entries.laid_out_like(result, input)
    if depth == 1:
        return x._values_.sum(0, dtype=x.dtype)
    is_coalesced = input._is_coalesced_
    return coo(_with_row(x._indices_, dim), x._values_, shape, is_coalesced)


@implements("__getitem__")
def getitem(x: Tensor, key: Any) -> Tensor:
    dim = 0
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is int or (isinstance(part, Tensor) and is_position(part)):
            x = x.select(dim, int(part))
        elif isinstance(part, slice) and part == slice(None):
            dim += 1
        else:
            refuse("indexing with more than integers and `:`")
    return x


@implements("unbind")
def unbind(input: SparseTensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(select(input, dim, at) for at in range(input.size(dim)))


@implements("unsqueeze")
@unstored.linear(Tensor.unsqueeze)
def unsqueeze(input: SparseTensor, dim: int) -> SparseTensor:
    require_layout("unsqueeze", input, COO)
    dim, indices, values = wrap_dim(dim, input.ndim + 1), input._indices_, input._values_.clone()
    if dim <= len(indices):
        indices = manipulation.cat(
            [indices[:dim], indices.new_zeros(1, len(values)), indices[dim:]]
        )
    else:
        indices, values = indices.clone(), values.unsqueeze(dim - len(indices) + 1)
    return coo(indices, values, (*input.shape[:dim], 1, *input.shape[dim:]), input._is_coalesced_)


@implements("cat concat concatenate")
def cat(tensors: Sequence[SparseTensor], dim: int = 0) -> SparseTensor:
    for each in tensors:
        require_layout("cat with a sparse tensor", each, COO)
    dim, depth = wrap_dim(dim, tensors[0].ndim), indexed_dims(tensors[0])
    rest = replaced(tensors[0].shape, dim)
    if any((replaced(x.shape, dim), indexed_dims(x)) != (rest, depth) for x in tensors):
        shapes = [tuple(x.shape) for x in tensors]
        raise RuntimeError(f"cat needs the same sparse dimensions and other sizes, not {shapes}")
    length, start, indices, values = sum(x.shape[dim] for x in tensors), 0, [], []
    for x in tensors:
        end = start + x.shape[dim]
        if dim < depth:
            indices.append(_with_row(x._indices_, dim, x._indices_[dim] + start))
            values.append(x._values_)
        else:
            padding = [0, 0] * (x.ndim - 1 - dim) + [start, length - end]
            indices.append(x._indices_)
            values.append(manipulation.constant_pad_nd(x._values_, padding))
        start = end
    shape = replaced(tensors[0].shape, dim, length)
    result = coo(manipulation.cat(indices, 1), manipulation.cat(values), shape)
    return unstored.jointly_linear(result, manipulation.cat, tensors, dim)


@implements("stack")
def stack(tensors: Sequence[SparseTensor], dim: int = 0) -> SparseTensor:
    return cat([unsqueeze(each, dim) for each in tensors], dim)


implements("vstack row_stack")(lambda xs: stack(xs) if xs[0].ndim == 1 else cat(xs))
implements("hstack")(lambda xs: cat(xs, min(xs[0].ndim - 1, 1)))
