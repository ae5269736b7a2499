"""Operators that read and write the elements that an index tensor names."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight.core import dtypes, geometry
from rushlight.core.dispatch import call
from rushlight.core.geometry import wrap_dim
from rushlight.core.tensor_base import Tensor
from rushlight.operators import exchange
from rushlight.operators._support import Operand, cast, into, spec_of, with_a_dim
from rushlight.primitives import indexing

__all__ = [
    "gather",
    "index_add",
    "index_select",
    "masked_select",
    "nonzero",
    "scatter",
    "scatter_add",
]


def _vector_index(name: str, index: Tensor) -> Tensor:
    if spec_of(index).ndim > 1:
        raise IndexError(f"{name} needs a vector of indices, not shape {tuple(index.shape)}")
    if index.dtype._kind != "i":
        raise RuntimeError(f"{name} needs int64 or int32 indices, not {index.dtype}")
    return with_a_dim(index)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not 0: a row each, or a vector for each dimension."""
    source = with_a_dim(input) if as_tuple else input
    rows = exchange.adopt(np.argwhere(exchange.read(source, "a mask or nonzero()")), input.device)
    return rows.unbind(1) if as_tuple else rows


def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where `mask` holds. The two broadcast."""
    if spec_of(mask).dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select needs a boolean mask, not {mask.dtype}")
    shape = geometry.broadcast(spec_of(input).shape, mask.shape)
    return into(out, input.expand(shape)[mask.expand(shape)])


def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The positions along `dim` that `index` lists."""
    index, dim = _vector_index("index_select", index), wrap_dim(dim, spec_of(input).ndim)
    result = call(indexing.index, with_a_dim(input), index, dim, False)
    return into(out, result if input.ndim else result.view(()))


def _index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Operand, in_place: bool
) -> Tensor:
    index, dim = _vector_index("index_add", index), wrap_dim(dim, spec_of(input).ndim)
    base, source = with_a_dim(input), with_a_dim(source)
    expected = geometry.replaced(base._spec.shape, dim, len(index))
    if source._spec.shape != expected:
        raise RuntimeError(
            f"index_add needs a source of shape {expected}, not {source._spec.shape}"
        )
    if isinstance(alpha, Tensor) or alpha != 1:
        source = cast(source * alpha, source.dtype)
    target = base if in_place else None
    result = call(indexing.index_put, base, source, index, dim, False, True, into=target)
    return input if in_place else result.contiguous() if input.ndim else result.view(())


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    """A copy with `alpha * source` added at the positions along `dim` that `index` lists."""
    return _index_add(input, dim, index, source, alpha, in_place=False)


def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    """As `index_add`, in place."""
    return _index_add(self, dim, index, source, alpha, in_place=True)


def gather(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For each element of `index`, the element of `input` at that position along `dim`."""
    dim = wrap_dim(dim, spec_of(input).ndim)
    result = call(indexing.gather, with_a_dim(input), with_a_dim(index), dim)
    return into(out, result if index.ndim else result.view(()))


def _scatter(
    input: Tensor, dim: int, index: Tensor, src: Any, accumulate: bool, in_place: bool
) -> Tensor:
    dim, base, index = wrap_dim(dim, spec_of(input).ndim), with_a_dim(input), with_a_dim(index)
    if not isinstance(src, Tensor):
        src = input.new_full((), src).expand(index.shape)
    src = with_a_dim(src)
    if src.ndim != index.ndim or any(
        n > size for n, size in zip(index.shape, src.shape, strict=True)
    ):
        raise RuntimeError(
            f"scatter needs a source that covers the index, but their shapes are "
            f"{tuple(src.shape)} and {tuple(index.shape)}"
        )
    if src.shape != index.shape:
        src = src[tuple(map(slice, index.shape))]
    result = call(
        indexing.scatter, base, index, src, dim, accumulate, into=base if in_place else None
    )
    return input if in_place else result.contiguous() if input.ndim else result.view(())


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
) -> Tensor:
    """A copy with each element of `src` written at its position along `dim` in `index`."""
    return _scatter(
        input, dim, index, value if src is None else src, accumulate=False, in_place=False
    )


def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
) -> Tensor:
    """As `scatter`, in place."""
    return _scatter(
        self, dim, index, value if src is None else src, accumulate=False, in_place=True
    )


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with each element of `src` added at its position along `dim` in `index`."""
    return _scatter(input, dim, index, src, accumulate=True, in_place=False)


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter_add`, in place."""
    return _scatter(self, dim, index, src, accumulate=True, in_place=True)
