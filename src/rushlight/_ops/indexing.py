"""Reading and writing the elements that an index tensor or a mask names."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Unpack

from rushlight._core import dtypes, geometry, marks, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import dense_strides, integers, replaced, wrap_dim
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops import interop, sparsity
from rushlight._ops._support import (
    Operand,
    as_scalar,
    cast,
    false_mask_like,
    into,
    into_exactly,
    laid_out_like,
    overwrite,
    require_one_device,
    scaled,
    spec_of,
    with_a_dim,
)
from rushlight._ops.creation import Options, apply_options, default_spec, requested_spec
from rushlight._ops.manipulation import stack
from rushlight._ops.sorting import searchsorted
from rushlight._ops.views import slice_params
from rushlight._primitives import copies, indexing, pointwise, scatters, views
from rushlight._primitives.pointwise_helpers import select

__operators__ = marks.Operators.FOLDED

__all__ = [
    "argwhere", "as_strided_scatter", "diagonal_scatter", "gather", "index_add", "index_copy",
    "index_fill", "index_reduce", "index_select", "masked_fill", "masked_scatter", "masked_select",
    "nonzero", "nonzero_static", "put", "scatter", "scatter_add", "scatter_reduce",
    "select_scatter", "slice_scatter", "take", "take_along_dim", "tril_indices", "triu_indices",
    "unravel_index",
]  # fmt: skip


# Finding indices


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The indices of the elements that are not 0: a row each, or a vector for each dimension."""
    if as_tuple and out is not None:
        raise TypeError("nonzero takes as_tuple=True or out, not both")
    source = with_a_dim(input) if as_tuple else input
    how = "a mask or nonzero()"
    if state.stack.recorder is None:  # one pass, and one read
        rows = interop.adopt(indexing.nonzero_rows(interop.read(source, how)), input.device)
    else:
        flags = cast(source.detach(), dtypes.bool_)
        rows = call(indexing.nonzero, flags, interop.as_size(flags.sum(), how))
    return rows.unbind(1) if as_tuple else into_exactly("nonzero", out, rows)


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element that is not 0. This reads the values."""
    return nonzero(input)


def nonzero_static(
    input: Tensor, *, size: int, fill_value: int = -1, out: Tensor | None = None
) -> Tensor:
    """The first `size` rows of `nonzero`, and rows of `fill_value` if there are fewer."""
    spec, size, fill_value = spec_of(input), symbolic.index(size), symbolic.index(fill_value)
    if size < 0:
        raise RuntimeError(f"nonzero_static needs a non-negative size, not {size}")
    if spec.ndim and spec.numel:
        wanted = call_beside(input, copies.arange, size, spec.device)
        places = searchsorted((input != 0).flatten().cumsum(0), wanted, right=True)
        rows = stack(unravel_index(places, spec.shape), 1)
        rows = rows.masked_fill((places == spec.numel).unsqueeze(1), fill_value)
    else:
        rows = input.new_full((size, spec.ndim), fill_value, dtype=dtypes.int64)
    return into_exactly("nonzero_static", out, rows)


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For each dimension of `shape`, the coordinates of positions in the flattened tensor.

    They are views of one tensor, in which a position's coordinates lie side by side.
    """
    if spec_of(indices).dtype._kind != "i":
        raise TypeError(f"unravel_index needs integer indices, not {indices.dtype}")
    sizes = integers((shape,))
    if any(size < 0 for size in sizes):
        raise ValueError(f"shape {sizes} has a negative size")
    if indices.numel() and not math.prod(sizes):
        raise RuntimeError(f"shape {sizes} has no elements for the indices to name")
    places = cast(indices, dtypes.int64)
    coordinates = [
        places // step % size for step, size in zip(dense_strides(sizes), sizes, strict=True)
    ]
    return tuple(stack(coordinates, -1).unbind(-1)) if coordinates else ()


def _count_below(row: int, col: int, offset: int) -> int:
    """How many elements of a matrix lie on or below a diagonal."""

    def count_in_rows(height: int) -> int:
        sloping = min(max(height, 0), col)
        return sloping * (sloping + 1) // 2 + max(height - col, 0) * col

    return count_in_rows(row + offset) - count_in_rows(offset)


def _triangle(row: int, col: int, offset: int, is_lower: bool, options: Options) -> Tensor:
    row, col, offset = integers((row, col, offset))
    if row < 0 or col < 0:
        raise RuntimeError(f"a matrix cannot have {row} rows and {col} columns")
    spec = requested_spec(default_spec((), (), dtypes.int64), options)
    if spec.dtype not in (dtypes.int64, dtypes.int32):
        raise NotImplementedError(f"a triangle's indices are int64 or int32, not {spec.dtype}")
    last_below = offset if is_lower else offset - 1
    count = symbolic.computed(_count_below, row, col, last_below, lowest=0)
    widths = (call(copies.arange, row, spec.device) + (last_below + 1)).clamp(0, col)
    ends = (widths if is_lower else col - widths).cumsum(0)
    places = call(copies.arange, count if is_lower else row * col - count, spec.device)
    rows = searchsorted(ends, places, right=True)
    columns = places - (ends - (widths if is_lower else col)).index_select(0, rows)
    return apply_options(cast(stack([rows, columns]), spec.dtype), options)


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and beneath them the columns, of a matrix's elements on or below a diagonal."""
    return _triangle(row, col, offset, True, options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and beneath them the columns, of a matrix's elements on or above a diagonal."""
    return _triangle(row, col, offset, False, options)


# Selecting and gathering


def _vector_index(name: str, index: Tensor) -> Tensor:
    if spec_of(index).ndim > 1:
        raise IndexError(f"{name} needs a vector of indices, not shape {tuple(index.shape)}")
    if index.dtype._kind != "i":
        raise RuntimeError(f"{name} needs int64 or int32 indices, not {index.dtype}")
    return with_a_dim(index)


def _require_int64(name: str, index: Tensor, error: type[Exception] = RuntimeError) -> None:
    if spec_of(index).dtype is not dtypes.int64:
        raise error(f"{name} needs int64 indices, not {index.dtype}")


def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where `mask` holds. The two broadcast."""
    if spec_of(mask).dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select needs a boolean mask, not {mask.dtype}")
    require_one_device("masked_select", input=input, mask=mask)
    shape = geometry.broadcast(spec_of(input).shape, mask.shape)
    return into_exactly("masked_select", out, input.expand(shape)[mask.expand(shape)], input, mask)


def index_select(
    input: Tensor, dim: Any = None, index: Any = None, *, out: Tensor | None = None
) -> Tensor:
    """The positions along `dim` that `index` lists."""
    index, dim = _vector_index("index_select", index), wrap_dim(dim, spec_of(input).ndim)
    result = call(indexing.index, with_a_dim(input), index, dim, False)
    return into_exactly(
        "index_select", out, result if input.ndim else result.view(()), input, index
    )


def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions in the flattened tensor, in the shape of `index`."""
    require_one_device("take", input=input, index=index)
    _require_int64("take", index)
    return into_exactly(
        "take", out, call(indexing.index, input.flatten(), index, 0, True), input, index
    )


def take_along_dim(
    input: Tensor,
    indices: Tensor,
    dim: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `gather`, but the other dimensions broadcast. Without `dim`, both are flattened."""
    _require_int64("take_along_dim", indices)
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


def gather(
    input: Tensor,
    dim: Any = None,
    index: Any = None,
    *,
    sparse_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """For each element of `index`, the element of `input` at that position along `dim`."""
    dim, source = wrap_dim(dim, spec_of(input).ndim), with_a_dim(input)
    if sparse_grad and out is None:
        return sparsity.gathered(input, dim, index)
    picks = with_a_dim(index) if spec_of(index).numel else _empty_index(index, source)
    result = call(indexing.gather, source, picks, dim)
    result = result if result._spec_.shape == index._spec_.shape else result.view(index.shape)
    return into_exactly("gather", out, result, input, index)


def _empty_index(index: Tensor, source: Tensor) -> Tensor:
    """An empty index of any dtype and rank, as int64 with the rank of `source`."""
    index, shape = cast(index, dtypes.int64), (0,) * source.ndim
    return index if index._spec_.shape == shape else index.view(shape)


# Writing slices, at the indices in a vector


def _slice_operands(
    name: str, input: Tensor, dim: int, index: Tensor, source: Tensor
) -> tuple[Tensor, Tensor, int]:
    """The source, index and dimension of a write of whole slices, checked."""
    require_one_device(name, input=input, index=index, source=source)
    index, dim = _vector_index(name, index), wrap_dim(dim, spec_of(input).ndim)
    expected = geometry.replaced(with_a_dim(input)._spec_.shape, dim, len(index))
    source = with_a_dim(source)
    if source._spec_.shape != expected:
        raise RuntimeError(f"{name} needs a source of shape {expected}, not {source._spec_.shape}")
    return source, index, dim


def _put_slices(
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
    operands = _slice_operands("index_add", input, dim, index, scaled(source, alpha))
    return into(out, _put_slices(input, *operands, accumulate=True, in_place=False))


def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    """As `index_add`, in place."""
    operands = _slice_operands("index_add", self, dim, index, scaled(source, alpha))
    return _put_slices(self, *operands, accumulate=True, in_place=True)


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
    count = len(_vector_index("index_copy", index))
    if spec_of(source).ndim != spec_of(input).ndim and source.ndim and input.ndim:
        raise IndexError(f"index_copy needs a source of {input.ndim} dimensions: {source._spec_}")
    if with_a_dim(source).size(dim) != count:
        raise IndexError(f"index_copy has {count} indices for dimension {dim} of {source._spec_}")
    operands = _slice_operands("index_copy", input, dim, index, source)
    return _put_slices(input, *operands, accumulate=False, in_place=in_place)


def index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """A copy with the slices of `source` at the positions along `dim` that `index` lists."""
    return into(out, _index_copy(input, dim, index, source, in_place=False))


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """As `index_copy`, in place."""
    return _index_copy(self, dim, index, source, in_place=True)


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
    source, index, dim = _slice_operands("index_reduce", input, dim, index, source)
    size = with_a_dim(input).shape[dim]
    message = "an index is out of bounds for dimension {} of size {}"
    copies.check((index >= 0) & (index < size), IndexError, message, dim, size)
    spread = index.view(replaced([1] * source.ndim, dim, len(index))).expand(source.shape)
    return scatter_reduce(input, dim, spread, source, reduce, include_self=include_self, out=out)


# Scattering single elements


def _scatter_operands(
    name: str, input: Tensor, dim: int, index: Tensor, src: Tensor | None, value: Any = None
) -> tuple[Tensor, Tensor, Tensor, int]:
    """Check a scatter's operands, and shape them for the primitive. A number is expanded."""
    if not isinstance(src, Tensor):
        src = as_scalar(name, value if src is None else src, input).expand(spec_of(index).shape)
    require_one_device(name, input=input, index=index, src=src)
    dim, index, src = wrap_dim(dim, spec_of(input).ndim), with_a_dim(index), with_a_dim(src)
    if not index._spec_.numel:
        index = _empty_index(index, with_a_dim(input))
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
            overwrite(base, result, lambda: written_by_scatter(base, operands[3], operands[1]))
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
    operands = _scatter_operands("scatter", input, dim, index, src, value)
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
    operands = _scatter_operands("scatter", self, dim, index, src, value)
    return _scatter(self, operands, reduce, in_place=True)


def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """A copy with each element of `src` added at its position along `dim` in `index`."""
    operands = _scatter_operands("scatter_add", input, dim, index, src)
    return into(out, _scatter(input, operands, "add", in_place=False))


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter_add`, in place."""
    operands = _scatter_operands("scatter_add", self, dim, index, src)
    return _scatter(self, operands, "add", in_place=True)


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
    """As `scatter`, but values for one element are combined by "sum", "prod", "mean", "amax" or
    "amin".

    Without `include_self`, an element of `input` counts only if no index names it.
    """
    spec_of(src)
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"reduce must be sum, prod, mean, amax or amin, not {reduce!r}")
    operands = _scatter_operands("scatter_reduce", input, dim, index, src)
    result = scatters.combined(*operands, reduce, bool(include_self))
    return into(out, result.contiguous() if input.ndim else result.view(()))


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
        mask = lambda: put(false_mask_like(self), index, ~false_mask_like(index))
        return overwrite(self, put(self, index, source, accumulate), mask)
    operands, flat = _put_operands(self, index, source), self.view(self.numel())
    call(indexing.index_put, flat, *operands, 0, True, bool(accumulate), into=flat)
    return self


# Writing under a mask


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` wherever `mask` holds."""
    is_on_cpu = spec_of(input).device.type == "cpu"
    require_one_device("masked_fill", input=input, mask=mask, value=value if is_on_cpu else None)
    if isinstance(value, Tensor) and value.is_complex() and not input.is_complex():
        message = f"masked_fill cannot store an imaginary part in {input.dtype}"
        copies.check(value.imag == 0, RuntimeError, message)
        value = value.real
    return select(mask, as_scalar("masked_fill", value, input), input).contiguous()


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, one after another, wherever `mask` holds."""
    require_one_device("masked_scatter", input=input, mask=mask, source=source)
    if spec_of(mask).dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_scatter needs a boolean mask, not {mask.dtype}")
    if spec_of(source).dtype is not spec_of(input).dtype:
        raise RuntimeError(f"cannot scatter {source.dtype} values into a tensor of {input.dtype}")
    shape = geometry.broadcast(input.shape, mask.shape)
    flags, supply = mask.expand(shape).flatten(), source.flatten()
    message = "masked_scatter's mask asks for more than the {} elements of its source"
    copies.check(flags.sum() <= len(supply), RuntimeError, message, len(supply))
    if not len(supply):
        supply = supply.sum(0, keepdim=True, dtype=supply.dtype)
    spread = supply.index_select(0, (flags.cumsum(0) - 1).clamp_min(0)).view(shape)
    return call(pointwise.where, mask, spread, input).contiguous()


# Writing where a view would be


def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy of `input` with `src` in place of a slice."""
    params = slice_params(input, dim, slice(start, end, step))
    return call(views.view_scatter, input, src, views.slice_, params)


def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` at one position along `dim`."""
    return call(views.view_scatter, input, src, views.select, integers((dim, index)))


def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy of `input` with `src` on a diagonal."""
    return call(views.view_scatter, input, src, views.diagonal, integers((offset, dim1, dim2)))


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


# The elements that an in-place form sets, as a mask. Each takes that form's arguments.


def written_by_mask(x: Tensor, mask: Tensor, *_: object, **__: object) -> Tensor:
    return mask


def written_by_scatter(x: Tensor, dim: int, index: Tensor, *_: object, **__: object) -> Tensor:
    return false_mask_like(x).scatter(dim, index, True)


def written_by_index(x: Tensor, dim: int, index: Tensor, *_: object, **__: object) -> Tensor:
    return false_mask_like(x).index_fill(dim, index.long(), True)
