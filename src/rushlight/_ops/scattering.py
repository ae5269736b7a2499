"""Operators that fill, overwrite or combine the elements that an index or a mask names."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import replaced, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Operand,
    as_scalar,
    into,
    laid_out_like,
    overwrite,
    places_of,
    require_one_device,
    spec_of,
    with_a_dim,
)
from rushlight._ops.indexing import put_slices, scatter_operands, slice_operands, vector_index
from rushlight._primitives import copies, indexing, pointwise, scatters, views

__all__ = [
    "as_strided_scatter",
    "index_copy",
    "index_fill",
    "index_reduce",
    "masked_scatter",
    "put",
    "scatter_reduce",
]


def _require_int64(name: str, index: Tensor, error: type[Exception] = RuntimeError) -> None:
    if spec_of(index).dtype is not dtypes.int64:
        raise error(f"{name} needs int64 indices, not {index.dtype}")


def _index_fill(input: Tensor, dim: int, index: Tensor, value: Operand, in_place: bool) -> Tensor:
    require_one_device("index_fill", input=input, index=index)
    _require_int64("index_fill", index, IndexError)
    if index.ndim > 1:
        raise RuntimeError(f"index_fill needs a vector of indices, not shape {tuple(index.shape)}")
    dim, base, index = wrap_dim(dim, spec_of(input).ndim), with_a_dim(input), with_a_dim(index)
    filler = as_scalar("index_fill", value, input)
    if isinstance(value, Tensor):
        # Through a mask, so that the value's gradient counts a repeated position once.
        unmarked = call_beside(
            base, copies.full, 0, base._spec_.fresh((base.shape[dim],), dtypes.bool_)
        )
        marked = call(indexing.index_put, unmarked, unmarked.new_ones(()), index, 0, True, False)
        marked = marked.view(-1, *[1] * (base.ndim - dim - 1)) if len(marked) else marked.any()
        result = call(pointwise.where, marked, filler, base).view(input.shape)
        mask = lambda: marked if input.ndim else marked.view(())
        return overwrite(input, result, mask) if in_place else laid_out_like(result, input)
    target = base if in_place else None
    result = call(indexing.index_put, base, filler, index, dim, True, False, into=target)
    return input if in_place else result if input.ndim else result.view(())


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with `value` at the positions along `dim` that `index` lists."""
    return _index_fill(input, dim, index, value, in_place=False)


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """As `index_fill`, in place."""
    return _index_fill(self, dim, index, value, in_place=True)


def _index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor, in_place: bool) -> Tensor:
    _require_int64("index_copy", index)
    count = len(vector_index("index_copy", index))
    if spec_of(source).ndim != spec_of(input).ndim and source.ndim and input.ndim:
        raise IndexError(f"index_copy needs a source of {input.ndim} dimensions: {source._spec_}")
    if with_a_dim(source).size(dim) != count:
        raise IndexError(f"index_copy has {count} indices for dimension {dim} of {source._spec_}")
    operands = slice_operands("index_copy", input, dim, index, source)
    return put_slices(input, *operands, accumulate=False, in_place=in_place)


def index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """A copy with the slices of `source` at the positions along `dim` that `index` lists."""
    return into(out, _index_copy(input, dim, index, source, in_place=False))


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """As `index_copy`, in place."""
    return _index_copy(self, dim, index, source, in_place=True)


def _put_operands(input: Tensor, index: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    require_one_device("put", input=input, index=index, source=source)
    _require_int64("put", index)
    if spec_of(source).numel != index.numel():
        raise IndexError(f"put has {index.numel()} indices for {source.numel()} values")
    return source.flatten(), index.flatten()


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written, or added, at positions in the flattened tensor."""
    operands = _put_operands(input, index, source)
    flat = call(indexing.index_put, input.flatten(), *operands, 0, True, bool(accumulate))
    return laid_out_like(flat.view(input.shape), input)


def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """As `put`, in place."""
    if not self.is_contiguous():
        mask = lambda: put(places_of(self), index, ~places_of(index))
        return overwrite(self, put(self, index, source, accumulate), mask)
    operands, flat = _put_operands(self, index, source), self.view(self.numel())
    call(indexing.index_put, flat, *operands, 0, True, bool(accumulate), into=flat)
    return self


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, one after another, wherever `mask` holds."""
    require_one_device("masked_scatter", input=input, mask=mask, source=source)
    if spec_of(mask).dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_scatter needs a boolean mask, not {mask.dtype}")
    if spec_of(source).dtype is not spec_of(input).dtype:
        raise RuntimeError(f"cannot scatter {source.dtype} values into a tensor of {input.dtype}")
    shape = geometry.broadcast(input.shape, mask.shape)
    marks, supply = mask.expand(shape).flatten(), source.flatten()
    message = "masked_scatter's mask asks for more than the {} elements of its source"
    copies.check(marks.sum() <= len(supply), RuntimeError, message, len(supply))
    if not len(supply):
        supply = supply.sum(0, keepdim=True, dtype=supply.dtype)
    spread = supply.index_select(0, (marks.cumsum(0) - 1).clamp_min(0)).view(shape)
    return call(pointwise.where, mask, spread, input).contiguous()


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `scatter`, but what meets is combined: by "sum", "prod", "mean", "amax" or "amin".

    Without `include_self`, an element of `input` counts only if nothing arrives there.
    """
    spec_of(src)
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"reduce must be sum, prod, mean, amax or amin, not {reduce!r}")
    operands = scatter_operands("scatter_reduce", input, dim, index, src)
    result = scatters.combined(*operands, reduce, bool(include_self))
    return into(out, result.contiguous() if input.ndim else result.view(()))


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `index_add`, but by "prod", "mean", "amax" or "amin". See `scatter_reduce`."""
    if reduce not in ("prod", "mean", "amax", "amin"):
        raise RuntimeError(f"reduce must be prod, mean, amax or amin, not {reduce!r}")
    source, index, dim = slice_operands("index_reduce", input, dim, index, source)
    size = with_a_dim(input).shape[dim]
    message = "an index is out of bounds for dimension {} of size {}"
    copies.check((index >= 0) & (index < size), IndexError, message, dim, size)
    spread = index.view(replaced([1] * source.ndim, dim, len(index))).expand(source.shape)
    return scatter_reduce(input, dim, spread, source, reduce, include_self=include_self, out=out)


def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """A copy of `input` with `src` at the elements that `as_strided` would show."""
    if spec_of(input).repeats_elements:
        input = input.clone()
    spec, window = input._spec_, input.as_strided(size, stride, storage_offset)
    shown = window._spec_
    if spec_of(src).shape != shown.shape or shown.repeats_elements:
        raise RuntimeError(
            f"as_strided_scatter needs a source of shape {shown.shape} and no stride of 0, "
            f"but got shape {tuple(src.shape)} and strides {shown.strides}"
        )
    # Through a copy of the memory, since a gradient need not be laid out as `input` is.
    skipped = (window._offset_ - input._offset_) // spec.dtype.itemsize
    before = max(-skipped, 0)
    owned = spec.shape, spec.strides, before
    written = shown.shape, shown.strides, before + skipped
    end = max(spec.span, skipped * spec.dtype.itemsize + shown.span) // spec.dtype.itemsize
    memory = call_beside(input, copies.full, 0, spec.fresh((before + end,)))
    for values, places in ((input, owned), (src.to(input), written)):
        memory = call(views.view_scatter, memory, values, views.as_strided, places)
    return call(copies.convert, call(views.as_strided, memory, *owned), spec.like())
