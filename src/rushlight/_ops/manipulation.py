"""Joining, repeating, padding and rearranging tensors, and taking their diagonals and triangles."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, geometry, marks, placement, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import integers, replaced, wrap_dim
from rushlight._core.layouts import contiguous_format
from rushlight._core.state import state
from rushlight._core.symbolic import computed
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops import interop
from rushlight._ops._formats import has_channels_last, in_channels_last, keeps_channels_last
from rushlight._ops._support import (
    Operand,
    Sizes,
    as_scalar,
    cast,
    false_mask_like,
    into,
    require_apart,
    require_one_device,
    spec_of,
    with_a_dim,
    with_dense_gradient,
)
from rushlight._ops.creation import empty
from rushlight._ops.sorting import searchsorted
from rushlight._ops.views import _sizes, flatten
from rushlight._primitives import copies
from rushlight._primitives.pointwise import fill_by_constant
from rushlight._primitives.zero_gradients import connected

__operators__ = marks.Operators.FOLDED

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "cartesian_prod", "cat", "column_stack",
    "combinations", "concat", "concatenate", "constant_pad_nd", "diag", "diag_embed", "diagflat",
    "dstack", "flip", "fliplr", "flipud", "hstack", "meshgrid", "repeat_interleave", "roll",
    "rot90", "row_stack", "stack", "tile", "trace", "tril", "triu", "vstack",
]  # fmt: skip


# Joining


def _tensor_list(name: str, tensors: Any) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name} takes a list or tuple of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name} needs at least one tensor")
    return tensors


def _check_cat_target(out: Tensor, tensors: Sequence[Tensor]) -> None:
    require_apart("cat", out, tensors)
    for tensor in tensors:
        if not dtypes.can_cast(tensor.dtype, out.dtype):
            raise TypeError(f"cat's {tensor.dtype} values can't be cast to the {out.dtype} of out")


def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension."""
    joined = _joined(tensors, dim, out)
    return into(out, in_channels_last(joined) if _all_have_channels_last(tensors) else joined)


def _all_have_channels_last(tensors: Sequence[Tensor]) -> bool:
    return tensors[0]._spec_.ndim > 3 and all(has_channels_last(x._spec_) for x in tensors)


def _joined(tensors: Sequence[Tensor], dim: int, out: Tensor | None) -> Tensor:
    specs = [spec_of(tensor) for tensor in _tensor_list("cat", tensors)]
    first = specs[0]
    if out is not None:
        _check_cat_target(out, tensors)
    if len(set(specs)) == 1 and first.ndim and first.numel:
        return call(copies.cat, *tensors, geometry.wrap_dim(dim, first.ndim))
    if not all(spec.ndim for spec in specs):
        raise RuntimeError("cat cannot join 0-dim tensors; use stack")
    dtype = functools.reduce(dtypes.promote_types, {spec.dtype for spec in specs})
    # A tensor of shape (0,) may stand beside any other, as the start of a growing result.
    parts = [cast(tensor, dtype) for tensor in tensors if tensor._spec_.shape != (0,)]
    if len({spec.device for spec in specs}) > 1:
        named = [(f"tensor {at}", spec) for at, spec in enumerate(specs)]
        raise placement.device_error("cat", named, first.device)
    if not parts:
        parts, dim = [cast(tensor, dtype) for tensor in tensors], 0
    joined = call(copies.cat, *parts, geometry.wrap_dim(dim, parts[0].ndim))
    skipped = (tensor for tensor in tensors if tensor._spec_.shape == (0,))
    return functools.reduce(connected, skipped, joined)


concat = concatenate = cat


def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    specs = dict.fromkeys(map(spec_of, _tensor_list("stack", tensors)))
    first, *others = (spec.shape for spec in specs)
    for shape in others:  # not by hash, since different symbolic sizes may be equal
        if shape != first:
            raise RuntimeError(f"stack needs tensors of one shape, but got {first} and {shape}")
    is_kept = out is None and _all_have_channels_last(tensors)
    if is_kept and (at := wrap_dim(dim, len(first) + 1)) < len(first):
        return cat(tensors, at).unflatten(at, (len(tensors), first[at]))
    if out is None and len({(spec.dtype, spec.device) for spec in specs}) == 1:
        return call(copies.stack, *tensors, wrap_dim(dim, len(first) + 1))
    # Not `cat`: with one more dimension, images of shape (C, H, W) may look like `channels_last`.
    return into(out, _joined([tensor.unsqueeze(dim) for tensor in tensors], dim, out))


def _with_two_dims(tensor: Tensor) -> Tensor:
    return tensor if spec_of(tensor).ndim > 1 else with_a_dim(tensor).unsqueeze(0)


def _with_three_dims(tensor: Tensor) -> Tensor:
    return tensor if spec_of(tensor).ndim > 2 else _with_two_dims(tensor).unsqueeze(2)


def _map_tensors(function: Any, tensors: Any) -> Any:
    given = tensors[0] if len(tensors) == 1 else tensors
    return tuple(map(function, given)) if isinstance(given, (tuple, list)) else function(given)


def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, as a vector if it has no dimensions."""
    return _map_tensors(with_a_dim, tensors)


def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, as a matrix of one row if it has fewer than two dimensions."""
    return _map_tensors(_with_two_dims, tensors)


def atleast_3d(*tensors: Any) -> Any:
    """Each tensor as `atleast_2d` gives it, and a matrix with a last dimension of size 1."""
    return _map_tensors(_with_three_dims, tensors)


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join vectors end to end, and anything else along dimension 1."""
    parts = [with_a_dim(tensor) for tensor in _tensor_list("hstack", tensors)]
    return cat(parts, min(parts[0].ndim - 1, 1), out=out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 0, taking vectors as rows."""
    return cat([_with_two_dims(tensor) for tensor in _tensor_list("vstack", tensors)], out=out)


row_stack = vstack


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 2, after `atleast_3d`."""
    return cat([_with_three_dims(tensor) for tensor in _tensor_list("dstack", tensors)], 2, out=out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 1, taking vectors as columns."""
    parts = [with_a_dim(tensor) for tensor in _tensor_list("column_stack", tensors)]
    return cat([part.unsqueeze(1) if part.ndim == 1 else part for part in parts], 1, out=out)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector is a row."""
    if not tensors:
        return empty(1, 0)
    for at, tensor in enumerate(tensors):
        if spec_of(tensor).ndim > 2:
            raise RuntimeError(f"block_diag needs matrices, but tensor {at} is {tensor._spec_}")
    blocks = atleast_2d(tensors)
    width, before, bands = sum(block.shape[1] for block in blocks), 0, []
    for block in blocks:
        bands.append(constant_pad_nd(block, (before, width - before - block.shape[1])))
        before += block.shape[1]
    return cat(bands)


# Repeating and padding


def _copy_of(view: Tensor) -> Tensor:
    return view.clone(memory_format=contiguous_format)


def repeat(self: Tensor, *counts: Sizes, repeats: Sizes | None = None) -> Tensor:
    """Whole copies side by side: so many along each dimension, with new dimensions in front."""
    times = integers(counts if repeats is None else (repeats,))
    if len(times) < self.ndim or any(count < 0 for count in times):
        raise RuntimeError(
            f"repeat needs a non-negative count for each of {self.ndim} dimensions, not {times}"
        )
    pairs = list(zip(times, (1,) * (len(times) - self.ndim) + self._spec_.shape, strict=True))
    source = self.reshape([size for _, own in pairs for size in (1, own)])
    copied = _copy_of(source.expand([size for pair in pairs for size in pair]))
    return copied.view([count * own for count, own in pairs])


def tile(input: Tensor, *counts: Sizes, dims: Sizes | None = None) -> Tensor:
    """As `repeat`, but leading dimensions without a count are left as they are."""
    times = integers(counts if dims is None else (dims,))
    return repeat(input, (1,) * (spec_of(input).ndim - len(times)) + times)


def _repeated_positions(counts: Tensor, total: int | None) -> Tensor:
    """Each index, as often as its count says. If the `total` is given, no value is read."""
    if counts.ndim != 1 or counts.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"repeats must be a vector of int64 or int32, not {counts._spec_}")
    if total is None:
        how = "repeating by a tensor of counts"
        if (
            state.stack.recorder is None
            and (positions := interop.repeat_indices(counts, how)) is not None
        ):
            return positions
        if interop.as_bool((counts < 0).any(), how):
            raise RuntimeError("repeats cannot be negative")
        total = interop.as_size(counts.sum(), how)
    else:
        message = "repeats cannot be negative, and must add up to output_size, {}"
        copies.check((counts >= 0).all() & (counts.sum() == total), RuntimeError, message, total)
    steps = counts.new_zeros(total + 1).scatter(0, counts.cumsum(0), 1, reduce="add")
    return steps[:total].cumsum(0, dtype=counts.dtype)


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each position along `dim` repeated in place: equally often, or as a tensor lists."""
    if repeats is None:
        result, dim = _repeated_positions(input, output_size), 0
    else:
        source = input.flatten() if dim is None else input
        length, dim = source.size(dim or 0), wrap_dim(dim or 0, source.ndim)
        if isinstance(repeats, Tensor):
            if repeats.ndim > 1 or repeats.numel() not in (1, length):
                raise RuntimeError(f"expected 1 or {length} repeats, not {repeats._spec_}")
            result = source.index_select(
                dim, _repeated_positions(repeats.expand(length), output_size)
            )
        elif symbolic.index(repeats) < 0:
            raise RuntimeError(f"repeats cannot be negative, but is {repeats}")
        else:
            spread = source.unsqueeze(dim + 1).expand(replaced(source.shape, dim, length, repeats))
            result = _copy_of(spread).flatten(dim, dim + 1)
    if output_size not in (None, result.shape[dim]):
        raise RuntimeError(f"output_size is {output_size}, but the result has {result.shape[dim]}")
    return result


@keeps_channels_last(4, 5)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Operand = 0) -> Tensor:
    """A copy with so many `value`s before and after each dimension, from the last backwards.

    A negative amount removes elements.
    """
    ndim, amounts = spec_of(input).ndim, integers((pad,))
    if len(amounts) % 2 or len(amounts) > 2 * ndim:
        raise RuntimeError(f"pad needs a pair for each of at most {ndim} dimensions, not {amounts}")
    filler, result = as_scalar("constant_pad_nd", value, input), with_dense_gradient(input)
    for at in range(len(amounts) // 2):
        dim, (before, after) = ndim - 1 - at, amounts[2 * at : 2 * at + 2]
        kept = input.shape[dim] + min(before, 0) + min(after, 0)
        if kept < 0:
            raise RuntimeError(f"pad {amounts} removes more than dimension {dim} of {input._spec_}")
        if kept != input.shape[dim]:
            result = result.narrow(dim, max(-before, 0), kept)
        if before > 0 or after > 0:
            ends = [filler.expand(replaced(result.shape, dim, max(n, 0))) for n in (before, after)]
            result = cat([ends[0], result, ends[1]], dim)
    if max(amounts, default=0) <= 0:
        return result.clone()
    return result.contiguous()


# Flipping and rolling


def flip(input: Tensor, *which: Sizes, dims: Sizes | None = None) -> Tensor:
    """A copy with the order reversed along `dims`."""
    named = _sizes(which, dims)
    return call(copies.flip, input, named and geometry.wrap_dims(named, spec_of(input).ndim))


def fliplr(input: Tensor) -> Tensor:
    """A copy with the order of the columns reversed."""
    if spec_of(input).ndim < 2:
        raise RuntimeError(f"fliplr needs at least 2 dimensions, not {input._spec_}")
    return input.flip(1)


def flipud(input: Tensor) -> Tensor:
    """A copy with the order of the rows reversed."""
    if not spec_of(input).ndim:
        raise RuntimeError("flipud needs a tensor with at least one dimension")
    return input.flip(0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy after `k` quarter turns, each from the first of `dims` towards the second."""
    ndim, plane = spec_of(input).ndim, integers((dims,))
    if len(plane) != 2 or ndim < 2 or wrap_dim(plane[0], ndim) == wrap_dim(plane[1], ndim):
        raise RuntimeError(f"rot90 needs two different dimensions of {input._spec_}, not {plane}")
    turns = operator.index(k) % 4
    if turns % 2:
        return input.flip(plane[turns == 1]).transpose(*plane)
    return input.flip(plane) if turns else input.clone(memory_format=contiguous_format)


def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """Shift along `dims`, or in the flattened tensor. What leaves one end enters at the other."""
    shape, steps = spec_of(input).shape, integers((shifts,))
    named = () if dims is None else integers((dims,))
    if len(steps) != max(len(named), 1):
        raise RuntimeError(f"roll needs one shift for each dimension, not {steps} for {named}")
    if not named:
        return roll(input.flatten(), steps, 0).view(shape)
    for step, dim in zip(steps, named, strict=True):
        length = input.size(dim)
        moved = step % (length or 1)
        input = cat(input.split([length - moved, moved], dim)[::-1], dim)
    return input


# Grids and combinations


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views that give each vector's value at every point of the grid that the vectors span."""
    if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)):
        tensors = tuple(tensors[0])
    specs = [spec_of(tensor) for tensor in _tensor_list("meshgrid", tensors)]
    if any(spec.ndim > 1 or spec.dtype is not specs[0].dtype for spec in specs):
        raise RuntimeError(f"meshgrid needs vectors of one dtype, not {specs}")
    require_one_device("meshgrid", **{f"tensor {at}": each for at, each in enumerate(tensors)})
    if indexing is None:
        warn("meshgrid without indexing= means indexing='ij', unlike NumPy's; say which is meant")
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f"indexing must be 'ij' or 'xy', not {indexing!r}")
    dims = list(range(len(specs)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [specs[dim].numel for dim in dims]
    return tuple(
        tensor.view(replaced([1] * len(dims), dim, shape[dim])).expand(shape)
        for tensor, dim in zip(tensors, dims, strict=True)
    )


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A lone vector is returned."""
    if not tensors or any(spec_of(tensor).ndim != 1 for tensor in tensors):
        raise RuntimeError(f"cartesian_prod needs vectors, not {[x._spec_ for x in tensors]}")
    if len(tensors) == 1:
        return tensors[0]
    return stack(meshgrid(tensors, indexing="ij"), -1).flatten(0, -2)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector, in the order of `itertools`."""
    if spec_of(input).ndim != 1 or operator.index(r) < 0:
        raise RuntimeError(f"combinations needs a vector and r >= 0, not {input._spec_} and {r}")
    if not r:
        return input.new_empty(0)
    # Without replacement, the positions less 0, 1, 2... are a choice with it from fewer elements.
    choices = len(input) if with_replacement else max(len(input) - r + 1, 0)
    count = computed(math.comb, choices + r - 1, r, lowest=0)
    # `tables[k][n]` counts the ways to make k + 1 choices among the last n elements.
    tables = [call_beside(input, copies.arange, choices, input.device)]
    while len(tables) < r:
        tables.append(tables[-1].cumsum(0))
    later_rows, columns = count - 1 - call_beside(input, copies.arange, count, input.device), []
    for place, table in enumerate(reversed(tables)):
        from_the_end = searchsorted(table, later_rows, right=True) - 1
        later_rows = later_rows - table.index_select(0, from_the_end)
        columns.append(choices - 1 + (0 if with_replacement else place) - from_the_end)
    return input.take(stack(columns, 1))


# Diagonals and triangles


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros in `dim1` and `dim2`, with the last dimension on a diagonal."""
    *shape, _ = spec_of(input).shape or (0,)
    side = input.size(-1) + abs(offset)
    for dim in sorted(wrap_dim(each, input.ndim + 1) for each in (dim1, dim2)):
        shape.insert(dim, side)
    return input.new_zeros(shape).diagonal_scatter(input, offset, dim1, dim2)


def diag(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """A matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
    if spec_of(input).ndim not in (1, 2):
        raise RuntimeError(f"diag needs a vector or a matrix, not {input._spec_}")
    if input.ndim == 1:
        return into(out, diag_embed(input, diagonal))
    return into(out, _copy_of(input.diagonal(diagonal)))


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements on a diagonal."""
    return diag_embed(flatten(input), offset)


def fill_diagonal_(self: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    """Fill the main diagonal. With `wrap`, a tall matrix skips a row and starts another."""
    if self.ndim < 2 or (self.ndim > 2 and self.shape.count(len(self)) < self.ndim):
        raise RuntimeError(f"fill_diagonal_ needs a matrix or equal sizes, not {self._spec_}")
    rest, period = self, self.shape[1] + 1
    if wrap and len(self) > period:
        blocks = len(self) // period
        self[: blocks * period].unflatten(0, (blocks, period)).diagonal(0, 1, 2).fill_(fill_value)
        rest = self[blocks * period :]
    while rest.ndim > 1:
        rest = rest.diagonal()
    rest.fill_(fill_value)
    return self


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if spec_of(input).ndim != 2:
        raise RuntimeError(f"trace needs a matrix, not {input._spec_}")
    return input.diagonal().sum()


def _diagonal_numbers(input: Tensor) -> Tensor:
    """For each element of a matrix, how far above the main diagonal it lies."""
    if spec_of(input).ndim < 2:
        raise RuntimeError(f"a triangle needs at least 2 dimensions, not {input._spec_}")
    rows, columns = (
        call_beside(input, copies.arange, size, input.device) for size in input.shape[-2:]
    )
    return columns - rows.unsqueeze(1)


def _cleared(input: Tensor, mask: Tensor) -> Tensor:
    return call(fill_by_constant, mask, False, input).contiguous()


def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return into(out, _cleared(input, _diagonal_numbers(input) > symbolic.index(diagonal)))


def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return into(out, _cleared(input, _diagonal_numbers(input) < symbolic.index(diagonal)))


def written_by_tril(x: Tensor, diagonal: int = 0) -> Tensor:
    return ~(~false_mask_like(x)).tril(diagonal)


def written_by_triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return ~(~false_mask_like(x)).triu(diagonal)
