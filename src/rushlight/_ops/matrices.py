"""The names that linear algebra also has outside `linalg`, most in an older form."""

from __future__ import annotations

import math

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core import geometry
from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import elimination, factorisations, matrix_results, solving
from rushlight._ops._matrix_support import Outs, by_columns, require_factorisable, results
from rushlight._ops._precision import rounded_once
from rushlight._ops._support import into, into_each, spec_of, with_a_dim
from rushlight._ops.elimination import lu_unpack
from rushlight._ops.least_squares import (
    geqrf,
    householder_product,
    ormqr,
    pca_lowrank,
    svd_lowrank,
)
from rushlight._ops.solving import matrix_exp, matrix_power
from rushlight._primitives import copies
from rushlight._primitives._matrices import diagonal
from rushlight._primitives.connections import connected
from rushlight._primitives.solving import solve_triangular

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cross",
    "det",
    "geqrf",
    "inverse",
    "logdet",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matrix_exp",
    "matrix_power",
    "orgqr",
    "ormqr",
    "pca_lowrank",
    "pinverse",
    "qr",
    "slogdet",
    "svd",
    "svd_lowrank",
    "triangular_solve",
]


def det(input: Tensor) -> Tensor:
    """The determinant, as `linalg.det`."""
    return factorisations.det(input)


def slogdet(input: Tensor, *, out: Outs = None) -> matrix_results.slogdet:
    """The sign of the determinant and the logarithm of its size, as `linalg.slogdet`."""
    return results(matrix_results.slogdet, out, *factorisations.slogdet(input))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN where a real one is negative."""
    sign, size = factorisations.slogdet(input)
    return sign.log() + size if sign.is_complex() else size.masked_fill(sign < 0, math.nan)


def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `linalg.inv`."""
    return solving.inv(input, out=out)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The pseudoinverse, as `linalg.pinv`."""
    return solving.pinv(input, rcond)


def svd(
    input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Outs = None
) -> matrix_results.svd:
    """`input = U @ diag(S) @ V.mH`. Without `compute_uv`, `U` and `V` are square and zero."""
    if compute_uv:
        u, s, vh = factorisations.svd(input, not some)
    else:
        s = factorisations.svdvals(input)
        u, vh = (input.new_zeros((*s.shape[:-1], size, size)) for size in input.shape[-2:])
    return results(matrix_results.svd, out, u, s, vh.mH)


def qr(input: Tensor, some: bool = True, *, out: Outs = None) -> matrix_results.qr:
    """`input = Q @ R`, as `linalg.qr`: reduced with `some`, and else complete."""
    factors = factorisations.qr(input, "reduced" if some else "complete")
    return results(matrix_results.qr, out, *factors)


def cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The Cholesky factor, as `linalg.cholesky`."""
    return factorisations.cholesky(input, upper=upper, out=out)


def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`."""
    factor, sides = solving.system("cholesky_solve", input2, input)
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
) -> matrix_results.triangular_solve:
    """`X` with `A @ X = input`, or `A.mT @ X = input`, for a triangle `A`; and a copy of `A`."""
    A, sides = solving.system("triangular_solve", A, input)
    is_upper = bool(upper) != bool(transpose)
    triangle = A.mT if transpose else A
    solution = call(solve_triangular, triangle, sides, is_upper, bool(unitriangular))
    return results(matrix_results.triangular_solve, out, solution, connected(by_columns(A), input))


def lu(
    A: Tensor, pivot: bool = True, get_infos: bool = False, out: Outs = None
) -> tuple[Tensor, ...]:
    """As `linalg.lu_factor_ex`, which does not raise for a singular matrix; `info` is optional."""
    parts = elimination.lu_factor_ex(A, pivot=pivot)
    return tuple(into_each(out, parts if get_infos else parts[:2]))


def lu_solve(
    input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """As `linalg.lu_solve`, with the right-hand side first."""
    return elimination.lu_solve(LU_data, LU_pivots, input, out=out)


def orgqr(input: Tensor, input2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of Q from the results of `geqrf`, as `linalg.householder_product`."""
    return householder_product(input, input2, out=out)


def last_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """As `diagonal`, but by default of the last two dimensions."""
    spec_of(A)
    return A.diagonal(offset, dim1, dim2)


def rising_powers(x: Tensor, *, N: int | None = None) -> Tensor:
    """The Vandermonde matrix: a row `1, v, v**2` and so on, of length `N`, for each element."""
    x = with_a_dim(x)
    count = x.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError(f"linalg.vander needs at least two columns, not {count}")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return call(copies.cat, powers.new_ones((*x.shape, 1)), powers, x.ndim)


@rounded_once
def cross_along(
    input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None
) -> Tensor:
    """The cross products of the vectors of length 3 along `dim`. Other dimensions broadcast."""
    x, y = spec_of(input), spec_of(other)
    if x.dtype is not y.dtype or x.ndim != y.ndim:
        raise RuntimeError(f"cross needs one dtype and one number of dimensions, not {x} and {y}")
    dim = geometry.wrap_dim(dim, x.ndim)
    if input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(f"cross needs length 3 in dimension {dim}, not {x} and {y}")
    shifted = input * other.roll(-1, dim) - input.roll(-1, dim) * other
    return into(out, shifted.roll(-1, dim).contiguous())


def cross(
    input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """As `linalg.cross`, but by default along the first dimension of length 3."""
    if dim is None:
        if 3 not in spec_of(input).shape:
            raise RuntimeError(f"cross needs a dimension of length 3, which {input._spec_} lacks")
        dim = input.shape.index(3)
    return cross_along(input, other, dim=dim, out=out)
