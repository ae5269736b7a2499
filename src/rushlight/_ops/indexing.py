"""Operators that read and write the elements that an index tensor names."""

from __future__ import annotations

import operator
from typing import Any

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call
from rushlight._core.geometry import wrap_dim
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops import exchange, written
from rushlight._ops._support import (
    Operand,
    as_scalar,
    cast,
    into,
    into_exactly,
    overwrite,
    require_one_device,
    respelled,
    scaled,
    spec_of,
    with_a_dim,
)
from rushlight._primitives import indexing, scatters

__all__ = [
    "gather",
    "index_add",
    "index_select",
    "masked_select",
    "nonzero",
    "scatter",
    "scatter_add",
    "take",
    "take_along_dim",
]


def vector_index(name: str, index: Tensor) -> Tensor:
    if spec_of(index).ndim > 1:
        raise IndexError(f"{name} needs a vector of indices, not shape {tuple(index.shape)}")
    if index.dtype._kind != "i":
        raise RuntimeError(f"{name} needs int64 or int32 indices, not {index.dtype}")
    return with_a_dim(index)


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The indices of the elements that are not 0: a row each, or a vector for each dimension."""
    if as_tuple and out is not None:
        raise TypeError("nonzero takes as_tuple=True or out, not both")
    source = with_a_dim(input) if as_tuple else input
    how = "a mask or nonzero()"
    if state.stack.recorder is None:  # one pass, and one read
        rows = exchange.adopt(indexing.nonzero_rows(exchange.read(source, how)), input.device)
    else:
        marks = cast(source.detach(), dtypes.bool_)
        rows = call(indexing.nonzero, marks, exchange.as_size(marks.sum(), how))
    return rows.unbind(1) if as_tuple else into_exactly("nonzero", out, rows)


def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where `mask` holds. The two broadcast."""
    if spec_of(mask).dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select needs a boolean mask, not {mask.dtype}")
    require_one_device("masked_select", input=input, mask=mask)
    shape = geometry.broadcast(spec_of(input).shape, mask.shape)
    return into_exactly("masked_select", out, input.expand(shape)[mask.expand(shape)], input, mask)


def index_select(
    input: Tensor, dim: Any = None, index: Any = None, *, out: Tensor | None = None, **aliases: Any
) -> Tensor:
    """The positions along `dim` that `index` lists."""
    if aliases:
        return respelled(index_select, aliases, input, dim=dim, index=index, out=out)
    index, dim = vector_index("index_select", index), wrap_dim(dim, spec_of(input).ndim)
    result = call(indexing.index, with_a_dim(input), index, dim, False)
    return into_exactly(
        "index_select", out, result if input.ndim else result.view(()), input, index
    )


def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions in the flattened tensor, in the shape of `index`."""
    require_one_device("take", input=input, index=index)
    if spec_of(index).dtype is not dtypes.int64:
        raise RuntimeError(f"take needs int64 indices, not {index.dtype}")
    return into_exactly(
        "take", out, call(indexing.index, input.flatten(), index, 0, True), input, index
    )


def take_along_dim(
    input: Tensor,
    indices: Tensor,
    dim: int | None = None,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """As `gather`, but the other dimensions broadcast. Without `dim`, both are flattened."""
    if aliases:
        return respelled(take_along_dim, aliases, input, indices, dim=dim, out=out)
    if spec_of(indices).dtype is not dtypes.int64:
        raise RuntimeError(f"take_along_dim needs int64 indices, not {indices.dtype}")
    if dim is None:
        return gather(input.flatten(), 0, indices.flatten(), out=out)
    if spec_of(input).ndim != indices.ndim:
        raise RuntimeError(
            f"take_along_dim needs equal ranks, not {input._spec_}, {indices._spec_}"
        )
    size, dim = input.size(dim), wrap_dim(dim, input.ndim)
    shape = geometry.broadcast(*(geometry.replaced(x.shape, dim, 1) for x in (input, indices)))
    wrapped = (indices + size).where(indices < 0, indices)
    source, index = (x.expand(geometry.replaced(shape, dim, -1)) for x in (input, wrapped))
    return gather(source, dim, index, out=out)


def slice_operands(
    name: str, input: Tensor, dim: int, index: Tensor, source: Tensor
) -> tuple[Tensor, Tensor, int]:
    """The source, index and dimension of a write of whole slices, checked."""
    require_one_device(name, input=input, index=index, source=source)
    index, dim = vector_index(name, index), wrap_dim(dim, spec_of(input).ndim)
    expected = geometry.replaced(with_a_dim(input)._spec_.shape, dim, len(index))
    source = with_a_dim(source)
    if source._spec_.shape != expected:
        raise RuntimeError(f"{name} needs a source of shape {expected}, not {source._spec_.shape}")
    return source, index, dim


def put_slices(
    input: Tensor, source: Tensor, index: Tensor, dim: int, *, accumulate: bool, in_place: bool
) -> Tensor:
    base = with_a_dim(input)
    target = base if in_place else None
    result = call(indexing.index_put, base, source, index, dim, False, accumulate, into=target)
    return input if in_place else result.contiguous() if input.ndim else result.view(())


def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """A copy with `alpha * source` added at the positions along `dim` that `index` lists."""
    operands = slice_operands("index_add", input, dim, index, scaled(source, alpha))
    return into(out, put_slices(input, *operands, accumulate=True, in_place=False))


def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    """As `index_add`, in place."""
    operands = slice_operands("index_add", self, dim, index, scaled(source, alpha))
    return put_slices(self, *operands, accumulate=True, in_place=True)


def gather(
    input: Tensor,
    dim: Any = None,
    index: Any = None,
    *,
    sparse_grad: bool = False,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor:
    """For each element of `index`, the element of `input` at that position along `dim`."""
    if aliases:
        return respelled(
            gather, aliases, input, dim=dim, index=index, sparse_grad=sparse_grad, out=out
        )
    if sparse_grad:
        raise NotImplementedError("sparse gradients are not implemented; use sparse_grad=False")
    dim, source = wrap_dim(dim, spec_of(input).ndim), with_a_dim(input)
    picks = with_a_dim(index) if spec_of(index).numel else _no_picks(index, source)
    result = call(indexing.gather, source, picks, dim)
    result = result if result._spec_.shape == index._spec_.shape else result.view(index.shape)
    return into_exactly("gather", out, result, input, index)


def _no_picks(index: Tensor, source: Tensor) -> Tensor:
    """An empty index may have any dtype and rank. This is one that the primitives take."""
    index, shape = cast(index, dtypes.int64), (0,) * source.ndim
    return index if index._spec_.shape == shape else index.view(shape)


def scatter_operands(
    name: str, input: Tensor, dim: int, index: Tensor, src: Tensor | None, value: Any = None
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The operands as the primitive takes them. `value` stands for a source that is all alike."""
    if not isinstance(src, Tensor):
        src = as_scalar(name, value if src is None else src, input).expand(spec_of(index).shape)
    require_one_device(name, input=input, index=index, src=src)
    dim, index, src = wrap_dim(dim, spec_of(input).ndim), with_a_dim(index), with_a_dim(src)
    if not index._spec_.numel:
        index = _no_picks(index, with_a_dim(input))
        src = src[:0].reshape(index.shape)
    if src.ndim != index.ndim or any(map(operator.gt, index.shape, src.shape)):
        raise RuntimeError(
            f"{name} needs a source that covers the index, but their shapes are "
            f"{tuple(src.shape)} and {tuple(index.shape)}"
        )
    if src.shape != index.shape:
        src = src[tuple(map(slice, index.shape))]
    return with_a_dim(input), index, src, dim


def _scatter(
    input: Tensor, operands: tuple[Tensor, Tensor, Tensor, int], reduce: str | None, in_place: bool
) -> Tensor:
    base, *others = operands
    if reduce == "multiply":  # the tape saves the old values, which a write would destroy
        result = scatters.combined(base.clone(), *operands[1:], "prod", True)
        if in_place:
            overwrite(base, result, lambda: written.by_scatter(base, operands[3], operands[1]))
    elif reduce in (None, "add"):
        target = base if in_place else None
        result = call(indexing.scatter, base, *others, reduce == "add", into=target)
    else:
        raise RuntimeError(f"reduce must be 'add' or 'multiply', not {reduce!r}")
    return input if in_place else result.contiguous() if input.ndim else result.view(())


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A copy with each element of `src` written at its position along `dim` in `index`.

    With `reduce`, it is combined with what is there, by "add" or "multiply".
    """
    operands = scatter_operands("scatter", input, dim, index, src, value)
    return into(out, _scatter(input, operands, reduce, in_place=False))


def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
) -> Tensor:
    """As `scatter`, in place."""
    operands = scatter_operands("scatter", self, dim, index, src, value)
    return _scatter(self, operands, reduce, in_place=True)


def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """A copy with each element of `src` added at its position along `dim` in `index`."""
    operands = scatter_operands("scatter_add", input, dim, index, src)
    return into(out, _scatter(input, operands, "add", in_place=False))


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter_add`, in place."""
    operands = scatter_operands("scatter_add", self, dim, index, src)
    return _scatter(self, operands, "add", in_place=True)
