"""What a dense tensor has to do with sparse ones. The package `sparse` loads at the first need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes, layouts
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, named, spec_of


def only_for_sparse(name: str) -> Callable[..., Any]:
    """A method that the class of sparse tensors overrides."""

    def refuse(self: Tensor, *args: object) -> None:
        raise RuntimeError(f"{name}() needs a sparse tensor, and this one is strided")

    refusal: Callable[..., Any] = named(refuse, name, "Only a sparse tensor has this.")
    return refusal


def sparse_dim(self: Tensor) -> int:
    """How many dimensions are stored as indices."""
    return 0


def dense_dim(self: Tensor) -> int:
    """How many of the last dimensions are stored whole."""
    return spec_of(self).ndim


def to_dense(
    self: Tensor, dtype: dtypes.dtype | None = None, *, masked_grad: bool | None = None
) -> Tensor:
    """The tensor in the strided layout."""
    return cast(self, dtype)


def to_sparse(
    self: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: layouts.layout | None = None,
    blocksize: Sequence[int] | None = None,
    dense_dim: int | None = None,
) -> Tensor:
    """The elements that are not 0, by default in the COO layout. This reads the values."""
    from rushlight.sparse._conversion import to_layout

    if blocksize is not None:
        raise NotImplementedError("the sparse layouts in blocks, BSR and BSC, are not implemented")
    return to_layout(self, layout or layouts.sparse_coo, sparse_dim, dense_dim)


def to_sparse_coo(self: Tensor) -> Tensor:
    """The tensor as a list of coordinates and values."""
    return to_sparse(self)


def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor as compressed sparse rows."""
    return to_sparse(self, layout=layouts.sparse_csr, dense_dim=dense_dim)


def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor as compressed sparse columns."""
    return to_sparse(self, layout=layouts.sparse_csc, dense_dim=dense_dim)


def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor with this one's values, at the positions that `mask` stores."""
    from rushlight.sparse._conversion import masked

    return masked(self, mask)


def zeros(layout: layouts.layout, shape: Sequence[int], model: Tensor) -> Tensor:
    """A tensor that stores nothing, with the dtype, device and `requires_grad` of `model`."""
    from rushlight.sparse._conversion import zeros

    return zeros(layout, shape, len(shape), model)


def rows_of(table: Tensor, indices: Tensor, padding_row: int | None) -> Tensor:
    """`index_select` along dimension 0, with a sparse gradient that leaves one row out."""
    from rushlight.sparse._gradients import rows_of

    return rows_of(table, indices, padding_row)


def gathered(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, with a sparse gradient."""
    from rushlight.sparse._gradients import gather

    return gather(input, dim, index)
