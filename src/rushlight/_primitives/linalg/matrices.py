"""Specs, masks and views that the primitives of linear algebra share."""

from __future__ import annotations

import functools
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dispatch import call_beside
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.pointwise import select


@functools.lru_cache(maxsize=256)
def column_major(x: Spec, shape: Shape | None = None, dtype: dtypes.dtype | None = None) -> Spec:
    """A stack like `x` in LAPACK's layout, as PyTorch returns it. `shape` is that of one matrix."""
    batch, (rows, columns) = x.shape[:-2], shape or x.shape[-2:]
    transposed = x.fresh((*batch, columns, rows), dtype)
    *outer, across, down = transposed.strides
    return transposed.strided((*batch, rows, columns), (*outer, down, across))


def diagonal_spec(x: Spec, dtype: dtypes.dtype | None = None) -> Spec:
    """A vector for each matrix, as long as its diagonal."""
    return x.fresh((*x.shape[:-2], min(x.shape[-2:])), dtype)


def info_spec(x: Spec) -> Spec:
    """LAPACK's status code for each matrix."""
    return x.fresh(x.shape[:-2], dtypes.int32)


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def on_diagonal(matrices: Tensor) -> Tensor:
    """The identity as a mask."""
    rows, columns = matrices.shape[-2:]
    index = call_beside(matrices, copies.arange, max(rows, columns), matrices.device)
    if rows == columns:
        return index == index.unsqueeze(1)
    return index[:columns] == index[:rows, None]


def hermitian_from_lower(matrices: Tensor) -> Tensor:
    """The Hermitian matrices that have this lower triangle, but for its imaginary diagonal."""
    below = matrices.tril(-1)
    return select(on_diagonal(matrices), matrices.real, below + below.mH)


def with_directions(name: str, add_direction: Rule, **kernels: Any) -> General:
    """A matrix function of `x`, differentiated along each of any number of `directions`.

    `add_direction` is its derivative rule by `x`. It is linear in each direction, so the rule by
    one of those is the same rule, without that direction.
    """

    def by_direction(g: Tensor, x: Tensor, position: int, *directions: Tensor) -> Tensor:
        return add_direction(g, x, *directions[:position], *directions[position + 1 :])

    return General(
        name,
        "x, *directions",
        spec=lambda x, *directions: x.fresh(),
        **kernels,
        derivatives=[add_direction, by_direction],
        batch=vectorized,
        calls_blas=True,
    )
