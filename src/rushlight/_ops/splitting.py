"""Operators that divide a tensor into views along one dimension."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, symbolic
from rushlight._core.dispatch import call
from rushlight._core.geometry import integers, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ops._support import respelled, spec_of
from rushlight._ops.shapes import narrow, select, slice_params
from rushlight._primitives import views

__all__ = [
    "chunk",
    "dsplit",
    "hsplit",
    "split",
    "split_with_sizes",
    "tensor_split",
    "unbind",
    "unsafe_chunk",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "vsplit",
]


def _length_to_divide(name: str, input: Tensor, dim: int) -> int:
    if not spec_of(input).ndim:
        raise RuntimeError(f"{name} needs a tensor with at least one dimension")
    return input._spec_.shape[wrap_dim(dim, input.ndim)]


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, the last perhaps shorter, or of listed sizes."""
    length = _length_to_divide("split", tensor, dim)
    if isinstance(split_size_or_sections, (tuple, list)):
        sizes = list(integers((split_size_or_sections,)))
        if sum(sizes) != length or any(size < 0 for size in sizes):
            raise RuntimeError(f"split sizes {sizes} must be non-negative and sum to {length}")
    else:
        size = symbolic.index(split_size_or_sections)
        if size < 0 or (length and not size):
            raise RuntimeError(
                f"a dimension of size {length} cannot be split into pieces of {size}"
            )
        sizes, rest = [], length
        while rest > size:
            sizes.append(size)
            rest -= size
        sizes.append(rest)
    pieces, start = [], 0
    for size in sizes:
        pieces.append(narrow(tensor, dim, start, size))
        start += size
    return tuple(pieces)


def split_method(self: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, the last perhaps shorter, or of listed sizes."""
    return split(self, split_size, dim)


split_method.__name__ = split_method.__qualname__ = "split"


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of the listed sizes."""
    if not isinstance(split_sizes, (tuple, list)):
        raise TypeError(f"split_sizes must be a list of sizes, not {type(split_sizes).__name__}")
    return split(input, split_sizes, dim)


def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """As `split` with one size. Autograd follows writes to these views too."""
    return split(input, symbolic.index(split_size), dim)


def chunk(input: Tensor, chunks: int, dim: int = 0, **aliases: Any) -> tuple[Tensor, ...]:
    """Views of at most `chunks` pieces of equal size, the last perhaps shorter."""
    if aliases:
        return respelled(chunk, aliases, input, chunks, dim=dim)
    length = _length_to_divide("chunk", input, dim)
    if chunks <= 0:
        raise RuntimeError(f"chunks must be positive, not {chunks}")
    return split(input, -(-length // chunks) if length else [0] * chunks, dim)


def unbind(input: Tensor, dim: int = 0, **aliases: Any) -> tuple[Tensor, ...]:
    """A view of each position along `dim`."""
    if aliases:
        return respelled(unbind, aliases, input, dim=dim)
    return tuple(select(input, dim, index) for index in range(input.size(dim)))


def tensor_split(
    input: Tensor,
    indices_or_sections: Any = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
    tensor_indices_or_sections: Tensor | None = None,
    **aliases: Any,
) -> tuple[Tensor, ...]:
    """Views of so many nearly equal pieces along `dim`, or of those between listed positions."""
    spellings = indices_or_sections, sections, indices, tensor_indices_or_sections
    given: list[Any] = [each for each in spellings if each is not None]
    if len(given) != 1:
        raise TypeError("tensor_split takes either a number of sections or the split points")
    if aliases:
        return respelled(tensor_split, aliases, input, given[0], dim=dim)
    if not spec_of(input).ndim:
        raise RuntimeError("tensor_split needs a tensor with at least one dimension")
    points, length = given[0], input.size(dim)
    if isinstance(points, Tensor):
        if not points.is_cpu:
            raise RuntimeError(
                f"tensor_split reads its split points, so they must be on the cpu, not on device "
                f"{points.device}. Move them with .to('cpu')"
            )
        if points.ndim > 1 or points.dtype is not dtypes.int64:
            raise RuntimeError(f"split points are an int64 scalar or vector, not {points._spec_}")
        points = points.tolist()
    if not isinstance(points, (tuple, list, range)):
        if operator.index(points) <= 0:
            raise RuntimeError(f"tensor_split needs a positive number of sections, not {points}")
        size, longer = divmod(length, points)
        points = [
            piece * size + symbolic.computed(min, piece, longer) for piece in range(1, points)
        ]
    bounds = itertools.pairwise((0, *integers((points,)), length))
    return tuple(call(views.slice_, input, *slice_params(input, dim, slice(*b))) for b in bounds)


def _split_evenly(name: str, input: Tensor, dim: int, points: Any) -> tuple[Tensor, ...]:
    if spec_of(input).ndim < (needed := {"hsplit": 1, "vsplit": 2, "dsplit": 3}[name]):
        raise RuntimeError(f"{name} needs {needed} or more dimensions, not {input._spec_}")
    if not isinstance(points, (tuple, list)):
        points, length = operator.index(points), input.shape[dim]
        if points <= 0 or length % points:
            raise RuntimeError(f"{name} cannot divide a size of {length} into {points} equal parts")
    return tensor_split(input, points, dim)


def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `tensor_split`, of the columns or of a vector. A number of sections must divide them."""
    return _split_evenly("hsplit", input, int(spec_of(input).ndim > 1), indices_or_sections)


def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `hsplit`, along dimension 0."""
    return _split_evenly("vsplit", input, 0, indices_or_sections)


def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """As `hsplit`, along dimension 2."""
    return _split_evenly("dsplit", input, 2, indices_or_sections)


# PyTorch's forms that skip a check on writes, which costs nothing here.
unsafe_chunk = chunk
unsafe_split_with_sizes = split_with_sizes
