"""What the primitives of linear algebra share. Their operands are stacks of matrices.

A primitive has one result, so a factorisation packs its factors: each is flattened, and they are
joined along the last dimension. Real factors of a complex matrix are complex while they are packed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dispatch import call_beside
from rushlight._core.geometry import Shape
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.pointwise import select


def column_major(spec: Spec) -> Spec:
    """LAPACK's layout, in which PyTorch returns matrices."""
    *batch, rows, columns = spec.shape
    *outer, across, down = spec.fresh((*batch, columns, rows)).strides
    return spec.strided(spec.shape, (*outer, down, across))


def packed_spec(x: Spec, shapes: Sequence[Shape], dtype: dtypes.dtype | None = None) -> Spec:
    return x.fresh((*x.shape[:-2], sum(map(math.prod, shapes))), dtype)


def packed(x: Array, factors: Sequence[Array]) -> Array:
    batch = x.shape[:-2]
    flat = [np.reshape(each, (*batch, math.prod(each.shape[len(batch) :]))) for each in factors]
    return np.concatenate(flat, -1)


def unpacked(whole: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    """The factors, or their gradients. `shapes` are those for a single matrix."""
    factors, start = [], 0
    for shape in shapes:
        length = math.prod(shape)
        factors.append(whole.narrow(-1, start, length).reshape((*whole.shape[:-1], *shape)))
        start += length
    return factors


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
