"""QR, as two matrices and in LAPACK's format.

There Q is a product of Householder reflections, each `I - tau * v @ v.mH`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core.dispatch import call
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import vectorized
from rushlight._primitives.linalg import solving
from rushlight._primitives.linalg.elimination import unpivoted_lu_gradient
from rushlight._primitives.linalg.matrices import (
    column_major,
    diagonal_spec,
    hermitian_from_lower,
    on_diagonal,
)
from rushlight._primitives.linalg.solving import over_lower, solve_triangular
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.pointwise import select


def _qr_specs(x: Spec, is_complete: bool) -> tuple[Spec, Spec]:
    rows, columns = x.shape[-2:]
    inner = rows if is_complete else min(rows, columns)
    return column_major(x, (rows, inner)), column_major(x, (inner, columns))


def _tall_gradient(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
    return over_lower(of_q + q @ hermitian_from_lower(r @ of_r.mH - of_q.mH @ q), r.mH)


def _through_completion(q: Tensor, of_rest: Tensor) -> Tensor:
    """The gradient of the first columns of a complete Q, from that of the rest.

    Q is a product of as many reflections as there are first columns, so those decide it: with `w`
    for the first columns of `Q - I`, and `top` for the square on top of `w`, it is
    `I + w @ inv(top.mH) @ w.mH`.
    """
    count = q.shape[-1]
    top, bottom = q[..., :count, :], q[..., count:, :]
    top = select(on_diagonal(top), top - 1, top)
    weights = call(solving.solve, top.mH, bottom.mH, False)
    pulled = call(solving.solve, top, call(copies.cat, top, bottom, q.ndim - 2).mH @ of_rest, False)
    return of_rest @ weights.mH + call(copies.cat, -weights @ pulled.mH, pulled.mH, q.ndim - 2)


def _reduced_qr_gradient(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
    count, columns = r.shape[-2:]
    if count == columns:
        return _tall_gradient(q, r, of_q, of_r)
    rest, of_rest = r[..., count:], of_r[..., count:]  # these columns are only turned by Q
    of_q = of_q + q @ (rest @ of_rest.mH)
    of_square = _tall_gradient(q, r[..., :count], of_q, of_r[..., :count])
    return call(copies.cat, of_square, q @ of_rest, q.ndim - 1)


def _qr_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    (q, r), (of_q, of_r) = out, g
    inner, columns = r.shape[-2:]
    if inner > columns:  # only a complete Q has more columns than the matrix
        q, r, of_r = q[..., :columns], r[..., :columns, :], of_r[..., :columns, :]
        of_q = of_q[..., :columns] + _through_completion(q, of_q[..., columns:])
    return _reduced_qr_gradient(q, r, of_q, of_r)


def block_reflector(stored: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """`V` and the upper triangle `T` for which the reflections multiply to `I - V @ T @ V.mH`."""
    below = stored[..., : tau.shape[-1]].tril(-1)
    vectors = select(on_diagonal(below), 1, below)
    overlaps = tau.unsqueeze(-1) * (vectors.mH @ vectors)
    return vectors, call(solve_triangular, overlaps, tau.diag_embed(), True, True)


def first_columns(vectors: Tensor, triangle: Tensor, count: int) -> Tensor:
    """The first `count` columns of the product of the reflections."""
    turned = vectors @ (triangle @ vectors[..., :count, :].mH)
    return select(on_diagonal(turned), 1 - turned, -turned)


def _geqrf(x: Array) -> tuple[Array, Array]:
    transposed, tau = np.linalg.qr(x, "raw")
    return transposed.mT, tau


def _geqrf_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    """By way of LU: the first columns of `I - Q` have `V` for L, and `tau` on U's diagonal."""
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
    return _reduced_qr_gradient(q, r, of_q, of_r)


qr = MultipleResults(
    "linalg_qr",
    "x; is_complete",
    spec=_qr_specs,
    compute=lapack.qr,
    derivatives=[_qr_gradient],
    batch=vectorized,
    calls_blas=True,
)
geqrf = MultipleResults(
    "geqrf",
    "x",
    spec=lambda x: (column_major(x), diagonal_spec(x)),
    compute=_geqrf,
    derivatives=[_geqrf_gradient],
    batch=vectorized,
    calls_blas=True,
)
