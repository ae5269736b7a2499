"""Operators that build a tensor from the elements of others: repeated, rolled, stacked, masked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import integers, replaced, wrap_dim
from rushlight._core.layouts import contiguous_format
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops import exchange
from rushlight._ops._support import (
    Operand,
    into,
    require_one_device,
    respelled,
    spec_of,
    with_a_dim,
)
from rushlight._ops.copying import cat, tensor_list
from rushlight._ops.shapes import flatten
from rushlight._primitives import copies
from rushlight._primitives.pointwise import fill_by_constant

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "column_stack",
    "diag",
    "diag_embed",
    "diagflat",
    "dstack",
    "hstack",
    "meshgrid",
    "repeat_interleave",
    "roll",
    "row_stack",
    "tile",
    "trace",
    "tril",
    "triu",
    "vstack",
]


def _copy_of(view: Tensor) -> Tensor:
    return view.clone(memory_format=contiguous_format)


def repeat(self: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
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


def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    """As `repeat`, but leading dimensions without a count are left as they are."""
    times = integers(counts if dims is None else (dims,))
    return repeat(input, (1,) * (spec_of(input).ndim - len(times)) + times)


def _repeated_positions(counts: Tensor, total: int | None) -> Tensor:
    """With their `total` given, no value is read."""
    if counts.ndim != 1 or counts.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"repeats must be a vector of int64 or int32, not {counts._spec_}")
    if total is None:
        how = "repeating by a tensor of counts"
        if (
            state.stack.recorder is None
            and (positions := exchange.repeated(counts, how)) is not None
        ):
            return positions
        if exchange.holds((counts < 0).any(), how):
            raise RuntimeError("repeats cannot be negative")
        total = exchange.as_size(counts.sum(), how)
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
    **aliases: Any,
) -> Tensor:
    """Each position along `dim` repeated in place: equally often, or as a tensor lists."""
    if aliases:
        return respelled(
            repeat_interleave, aliases, input, repeats, dim=dim, output_size=output_size
        )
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


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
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


def _with_two_dims(tensor: Tensor) -> Tensor:
    return tensor if spec_of(tensor).ndim > 1 else with_a_dim(tensor).unsqueeze(0)


def _with_three_dims(tensor: Tensor) -> Tensor:
    return tensor if spec_of(tensor).ndim > 2 else _with_two_dims(tensor).unsqueeze(2)


def _each(function: Any, tensors: Any) -> Any:
    given = tensors[0] if len(tensors) == 1 else tensors
    return tuple(map(function, given)) if isinstance(given, (tuple, list)) else function(given)


def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, as a vector if it has no dimensions."""
    return _each(with_a_dim, tensors)


def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, as a matrix of one row if it has fewer than two dimensions."""
    return _each(_with_two_dims, tensors)


def atleast_3d(*tensors: Any) -> Any:
    """Each tensor as `atleast_2d` gives it, and a matrix with a last dimension of size 1."""
    return _each(_with_three_dims, tensors)


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join vectors end to end, and anything else along dimension 1."""
    parts = [with_a_dim(tensor) for tensor in tensor_list("hstack", tensors)]
    return cat(parts, min(parts[0].ndim - 1, 1), out=out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 0, taking vectors as rows."""
    return cat([_with_two_dims(tensor) for tensor in tensor_list("vstack", tensors)], out=out)


row_stack = vstack


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 2, after `atleast_3d`."""
    return cat([_with_three_dims(tensor) for tensor in tensor_list("dstack", tensors)], 2, out=out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 1, taking vectors as columns."""
    parts = [with_a_dim(tensor) for tensor in tensor_list("column_stack", tensors)]
    return cat([part.unsqueeze(1) if part.ndim == 1 else part for part in parts], 1, out=out)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views that give each vector's value at every point of the grid that the vectors span."""
    if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)):
        tensors = tuple(tensors[0])
    specs = [spec_of(tensor) for tensor in tensor_list("meshgrid", tensors)]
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
