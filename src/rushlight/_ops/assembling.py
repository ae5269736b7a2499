"""Operators that turn, pad and combine tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from rushlight._core.dispatch import call_beside
from rushlight._core.geometry import integers, replaced, wrap_dim
from rushlight._core.layouts import channels_last, channels_last_3d, contiguous_format
from rushlight._core.symbolic import computed
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand, as_scalar, spec_of, with_dense_gradient
from rushlight._ops.arranging import atleast_2d, meshgrid
from rushlight._ops.coordinates import (
    argwhere,
    nonzero_static,
    tril_indices,
    triu_indices,
    unravel_index,
)
from rushlight._ops.copying import cat, stack
from rushlight._ops.creation import empty
from rushlight._ops.selection import searchsorted
from rushlight._ops.splitting import (
    chunk,
    dsplit,
    hsplit,
    split,
    split_with_sizes,
    tensor_split,
    unbind,
    unsafe_chunk,
    unsafe_split,
    unsafe_split_with_sizes,
    vsplit,
)
from rushlight._primitives import copies

__all__ = [
    "argwhere",
    "block_diag",
    "cartesian_prod",
    "chunk",
    "combinations",
    "constant_pad_nd",
    "dsplit",
    "fliplr",
    "flipud",
    "hsplit",
    "nonzero_static",
    "rot90",
    "split",
    "split_with_sizes",
    "tensor_split",
    "tril_indices",
    "triu_indices",
    "unbind",
    "unravel_index",
    "unsafe_chunk",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "vsplit",
]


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
    formats = contiguous_format, channels_last, channels_last_3d
    return result.contiguous(next(filter(input.is_contiguous, formats), contiguous_format))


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
