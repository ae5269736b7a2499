"""QR in LAPACK's format, where Q is a product of reflections `I - tau * v @ v.mH`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives._matrices import (
    column_major,
    diagonal_spec,
    on_diagonal,
)
from rushlight._primitives.batching import vectorized
from rushlight._primitives.elimination import unpivoted_lu_gradient
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.pointwise import select
from rushlight._primitives.solving import solve_triangular
from rushlight._primitives.triangular import reduced_qr_gradient


def block_reflector(stored: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """`V` and the upper triangle `T` for which the reflections multiply to `I - V @ T @ V.mH`."""
    below = stored[..., : tau.shape[-1]].tril(-1)
    vectors = select(on_diagonal(below), 1, below)
    overlaps = tau.unsqueeze(-1) * (vectors.mH @ vectors)
    return vectors, call(solve_triangular, overlaps, tau.diag_embed(), True, True)


def first_columns(vectors: Tensor, triangle: Tensor, count: int) -> Tensor:
    """Those of the product of the reflections."""
    turned = vectors @ (triangle @ vectors[..., :count, :].mH)
    return select(on_diagonal(turned), 1 - turned, -turned)


def _geqrf(x: Array) -> tuple[Array, Array]:
    transposed, tau = np.linalg.qr(x, "raw")
    return transposed.mT, tau


def _geqrf_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    """The first columns of `I - Q` have LU factors with `V` for L, and `tau` on U's diagonal."""
    (stored, tau), (of_stored, of_tau) = out, g
    (vectors, triangle), count = block_reflector(stored, tau), tau.shape[-1]
    upper = triangle @ vectors[..., :count, :].mH
    upper = select(on_diagonal(upper) & (upper == 0), 1, upper)  # a reflection that was not needed
    factors = call(copies.cat, upper, vectors[..., count:, :], tau.ndim - 1).triu() + vectors.tril(
        -1
    )
    of_factors = select(on_diagonal(vectors), of_tau.unsqueeze(-2), of_stored[..., :count].tril())
    q, of_q = first_columns(vectors, triangle, count), -unpivoted_lu_gradient(of_factors, factors)
    r, of_r = stored[..., :count, :].triu(), of_stored[..., :count, :].triu()
    return reduced_qr_gradient(q, r, of_q, of_r)


geqrf = MultipleResults(
    "geqrf",
    "x",
    spec=lambda x: (column_major(x), diagonal_spec(x)),
    compute=_geqrf,
    derivatives=[_geqrf_gradient],
    batch=vectorized,
)
