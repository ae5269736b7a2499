"""The linear algebra that also has a name outside `linalg`, mostly with an older signature."""

from __future__ import annotations

import math

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import return_types
from rushlight._ops._support import Outs, into, into_each, named_result
from rushlight._ops.linalg import decompositions, solvers
from rushlight._ops.linalg._support import as_column_major, require_factorisable
from rushlight._ops.linalg.decompositions import householder_product
from rushlight._primitives import copies
from rushlight._primitives.linalg.matrices import diagonal
from rushlight._primitives.linalg.solving import solve_triangular
from rushlight._primitives.zero_gradients import connected

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "inverse", "logdet", "lu", "lu_solve",
    "orgqr", "pinverse", "qr", "slogdet", "svd", "triangular_solve",
]  # fmt: skip


def det(input: Tensor) -> Tensor:
    """The determinant, as `linalg.det`."""
    return decompositions.det(input)


def slogdet(input: Tensor, *, out: Outs = None) -> return_types.slogdet:
    """The sign of the determinant and the logarithm of its size, as `linalg.slogdet`."""
    return named_result(return_types.slogdet, out, *decompositions.slogdet(input))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN where a real one is negative."""
    sign, size = decompositions.slogdet(input)
    return sign.log() + size if sign.is_complex() else size.masked_fill(sign < 0, math.nan)


def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `linalg.inv`."""
    return solvers.inv(input, out=out)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The pseudoinverse, as `linalg.pinv`."""
    return solvers.pinv(input, rcond)


def svd(
    input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Outs = None
) -> return_types.svd:
    """`input = U @ diag(S) @ V.mH`. Without `compute_uv`, `U` and `V` are square and zero."""
    if compute_uv:
        u, s, vh = decompositions.svd(input, not some)
    else:
        s = decompositions.svdvals(input)
        u, vh = (input.new_zeros((*s.shape[:-1], size, size)) for size in input.shape[-2:])
    return named_result(return_types.svd, out, u, s, vh.mH)


def qr(input: Tensor, some: bool = True, *, out: Outs = None) -> return_types.qr:
    """`input = Q @ R`, as `linalg.qr`: reduced with `some`, and else complete."""
    factors = decompositions.qr(input, "reduced" if some else "complete")
    return named_result(return_types.qr, out, *factors)


def cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The Cholesky factor, as `linalg.cholesky`."""
    return decompositions.cholesky(input, upper=upper, out=out)


def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`."""
    factor, sides = solvers.linear_system("cholesky_solve", input2, input)
    lower = factor.mH if upper else factor
    halfway = call(solve_triangular, lower, sides, False, False)
    return into(out, call(solve_triangular, lower.mH, halfway, True, False))


def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a matrix, from its Cholesky factor."""
    spec = require_factorisable("cholesky_inverse", input, square=True)
    message = "the matrix is singular: its Cholesky factor has a zero on the diagonal"
    copies.check(diagonal(input) != 0, LinAlgError, message)
    return cholesky_solve(input.new_ones(spec.shape[-1]).diag_embed(), input, upper, out=out)


def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    *,
    out: Outs = None,
) -> return_types.triangular_solve:
    """`X` with `A @ X = input`, or `A.mT @ X = input`, for a triangle `A`; and a copy of `A`."""
    A, sides = solvers.linear_system("triangular_solve", A, input)
    is_upper = bool(upper) != bool(transpose)
    triangle = A.mT if transpose else A
    solution = call(solve_triangular, triangle, sides, is_upper, bool(unitriangular))
    return named_result(
        return_types.triangular_solve, out, solution, connected(as_column_major(A), input)
    )


def lu(
    A: Tensor, pivot: bool = True, get_infos: bool = False, out: Outs = None
) -> tuple[Tensor, ...]:
    """As `linalg.lu_factor_ex`, which does not raise for a singular matrix; `info` is optional."""
    parts = decompositions.lu_factor_ex(A, pivot=pivot)
    return tuple(into_each(out, parts if get_infos else parts[:2]))


def lu_solve(
    input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """As `linalg.lu_solve`, with the right-hand side first."""
    return solvers.lu_solve(LU_data, LU_pivots, input, out=out)


def orgqr(input: Tensor, input2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of Q from the results of `geqrf`, as `linalg.householder_product`."""
    return householder_product(input, input2, out=out)
