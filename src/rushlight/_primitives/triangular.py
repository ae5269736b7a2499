"""The factorisations with a triangular factor: Cholesky and QR."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core.dispatch import call
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies, solving
from rushlight._primitives._matrices import (
    column_major,
    hermitian_from_lower,
    info_spec,
    on_diagonal,
)
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.pointwise import select
from rushlight._primitives.solving import over_lower


def _cholesky_gradient(g: Tensor, out: Tensor) -> Tensor:
    """It is Hermitian, as the input is taken to be."""
    middle = hermitian_from_lower(out.mH @ g) / 2
    return over_lower(over_lower(middle, out).mH, out)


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


def reduced_qr_gradient(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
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
    return reduced_qr_gradient(q, r, of_q, of_r)


# These two read the lower triangle.
cholesky = General(
    "linalg_cholesky",
    "x; is_checked",
    spec=lambda x, is_checked: column_major(x),
    compute=lapack.cholesky,
    derivatives=[_cholesky_gradient],
    batch=vectorized,
    can_fail=True,
)
indefinite_minors = General(
    "linalg_cholesky_info",
    "x",
    spec=info_spec,
    compute=lapack.indefinite_minors,
    derivatives=[None],
    batch=vectorized,
)
qr = MultipleResults(
    "linalg_qr",
    "x; is_complete",
    spec=_qr_specs,
    compute=lambda x, is_complete: np.linalg.qr(x, "complete" if is_complete else "reduced"),
    derivatives=[_qr_gradient],
    batch=vectorized,
)
