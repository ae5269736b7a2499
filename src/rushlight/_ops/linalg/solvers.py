"""Linear systems, least squares, inverses and matrix functions. Leading dimensions broadcast."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call
from rushlight._core.symbolic import computed
from rushlight._core.tensor import Tensor
from rushlight._ops import return_types
from rushlight._ops._support import (
    Outs,
    cast,
    into,
    named_result,
    require_differentiable,
    require_one_device,
    spec_of,
    with_a_dim,
    with_dense_gradient,
)
from rushlight._ops.linalg._support import (
    as_column_major,
    as_row_major,
    require_factorisable,
    require_matrices,
)
from rushlight._ops.linalg.decompositions import eigvalsh, qr, require_pivots, svdvals
from rushlight._primitives import copies
from rushlight._primitives.linalg import elimination, matrix_exponential, solving
from rushlight._primitives.linalg.elimination import mirrored, rows_at
from rushlight._primitives.linalg.matrices import diagonal
from rushlight._primitives.pointwise import select

__all__ = ["matrix_exp", "matrix_power"]


# Linear systems

Tolerance = float | Tensor | None


def linear_system(name: str, A: Tensor, B: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
    """The two sides with one batch shape, and transposed if the unknown is on the left."""
    a, b = require_factorisable(name, A, square=True), require_matrices(name, B)
    if a.dtype is not b.dtype:
        raise RuntimeError(f"{name} needs both sides in one dtype, not {a.dtype} and {b.dtype}")
    if a.shape[-1] != b.shape[-2 if left else -1]:
        equation = "A @ X = B" if left else "X @ A = B"
        raise RuntimeError(f"{name} cannot fit shapes {a.shape} and {b.shape} into {equation}")
    if a.shape[:-2] != b.shape[:-2]:
        batch = geometry.broadcast(a.shape[:-2], b.shape[:-2])
        A, B = A.expand(batch + a.shape[-2:]), B.expand(batch + b.shape[-2:])
    return (A, B) if left else (with_dense_gradient(A).mT, B.mT)


def _solve(name: str, A: Tensor, B: Tensor, left: bool, is_checked: bool) -> Tensor:
    is_vector = spec_of(B).ndim == 1 or (B.ndim > 1 and B.shape == spec_of(A).shape[:-1])
    if is_vector and not left:
        raise RuntimeError(f"{name} with left=False needs matrices for B, not vectors {B._spec_}")
    sides = linear_system(name, A, B.unsqueeze(-1) if is_vector else B, left)
    solution = call(solving.solve, *sides, is_checked)
    return solution.squeeze(-1) if is_vector else solution if left else solution.mT


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """`X` with `A @ X = B`, or `X @ A = B`. `B` holds vectors if its shape is `A.shape[:-1]`."""
    return into(out, _solve("linalg.solve", A, B, left, True))


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Outs = None
) -> return_types.linalg_solve_ex:
    """As `solve`, with the place of the first zero pivot in `info`, or 0."""
    solution = _solve("linalg.solve_ex", A, B, left, bool(check_errors))
    info = call(solving.zero_pivots, A if left else A.mT)
    return named_result(return_types.linalg_solve_ex, out, solution, info)


def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As `solve`, reading one triangle. A zero on the diagonal gives infinities and no error."""
    if dtypes.can_cast(spec_of(B).dtype, spec_of(input).dtype):
        B = cast(B, input.dtype)
    sides = linear_system("linalg.solve_triangular", input, B, left)
    is_upper = bool(upper) == bool(left)
    solution = call(solving.solve_triangular, *sides, is_upper, bool(unitriangular))
    return into(out, solution if left else as_column_major(solution.mT))


def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As `solve`, given the results of `lu_factor` for `A`; with `adjoint`, it solves by `A.mH`."""
    factors, sides = linear_system("linalg.lu_solve", with_dense_gradient(LU), B, left)
    require_pivots("linalg.lu_solve", LU, pivots, dtypes.int32)
    order = call(elimination.row_order, pivots, LU.shape[-1])
    if adjoint:
        factors = factors.mH
    if bool(left) == bool(adjoint):  # transposed, so the unit triangle is the upper one
        halfway = call(solving.solve_triangular, factors, sides, False, False)
        solution = rows_at(
            call(solving.solve_triangular, factors, halfway, True, True), order.argsort(-1)
        )
    else:
        halfway = call(solving.solve_triangular, factors, rows_at(sides, order), False, True)
        solution = call(solving.solve_triangular, factors, halfway, True, False)
    return into(out, as_column_major(solution) if left else as_row_major(solution.mT))


def ldl_solve(
    LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False, out: Tensor | None = None
) -> Tensor:
    """As `solve`, given the results of `ldl_factor` for `A`."""
    factors, sides = linear_system("linalg.ldl_solve", LD, B)
    require_pivots("linalg.ldl_solve", LD, pivots, dtypes.int32, dtypes.int64)
    parts = elimination.read_ldl(LD, pivots, hermitian)
    lower = parts.lower.expand(factors.shape)
    halfway = call(solving.solve_triangular, lower, rows_at(sides, parts.order), False, True)
    halfway = elimination.solve_blocks(parts.blocks, parts.partners, halfway)
    solution = call(solving.solve_triangular, mirrored(lower, hermitian), halfway, True, True)
    return into(out, as_column_major(rows_at(solution, parts.order.argsort(-1))))


def tensorsolve(
    input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`X` with `tensordot(input, X, X.ndim) = other`, after moving `dims` of `input` to its end."""
    size = spec_of(other).numel
    A = input.movedim(tuple(dims), tuple(range(-len(dims), 0))) if dims else input
    shape = spec_of(A).shape[other.ndim :]
    if math.prod(shape) != size or A.numel() != size * size:
        raise RuntimeError(f"linalg.tensorsolve finds no square in {A._spec_} for {other._spec_}")
    return into(out, solve(A.reshape(size, size), other.flatten()).reshape(shape))


# Inverses and rank


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    require_factorisable("linalg.inv", A, square=True)
    return into(out, call(solving.inverse, A, True))


def inv_ex(
    A: Tensor, *, check_errors: bool = False, out: Outs = None
) -> return_types.linalg_inv_ex:
    """As `inv`, with the place of the first zero pivot in `info`, or 0."""
    require_factorisable("linalg.inv_ex", A, square=True)
    inverse = call(solving.inverse, A, bool(check_errors))
    return named_result(return_types.linalg_inv_ex, out, inverse, call(solving.zero_pivots, A))


def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot`. The first `ind` dimensions act as the rows of a matrix."""
    shape = spec_of(input).shape
    size = math.prod(shape[:ind])
    if ind <= 0 or size != math.prod(shape[ind:]):
        raise RuntimeError(f"linalg.tensorinv cannot part shape {shape} into a square at {ind}")
    return into(out, inv(input.reshape(size, size)).reshape(shape[ind:] + shape[:ind]))


def _tolerance(input: Tensor, value: float | Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        return input.new_full((), computed(float, value), dtype=dtypes.float64)
    if value.is_complex():
        raise RuntimeError(f"a tolerance must be real, not {value.dtype}")
    return value.to(dtype=dtypes.float64, device=value.device if value.ndim else input.device)


def _tolerances(input: Tensor, atol: Tolerance, rtol: Tolerance) -> tuple[Tensor, Tensor]:
    """Unless it is given, `rtol` is the rounding error, or 0 where `atol` is positive."""
    absolute = _tolerance(input, 0 if atol is None else atol)
    if rtol is not None:
        return absolute, _tolerance(input, rtol)
    rounding = dtypes.finfo(input.dtype).eps * max(input.shape[-2:])
    return absolute, select(absolute > 0, 0, _tolerance(input, rounding))


def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """The pseudoinverse. Singular values up to `max(atol, rtol * largest)` count as zero."""
    spec = require_factorisable("linalg.pinv", input, square=hermitian)
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("pinv takes rcond, or else atol and rtol")
    limits = _tolerances(input, atol, rtol if rcond is None else rcond)
    batch = geometry.broadcast(spec.shape[:-2], *(each._spec_.shape for each in limits))
    operands = input.expand(batch + spec.shape[-2:]), *(each.expand(batch) for each in limits)
    return into(out, call(solving.pseudoinverse, *operands, bool(hermitian)))


def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """How many singular values exceed `max(atol, rtol * largest)`."""
    require_factorisable("linalg.matrix_rank", input, square=hermitian)
    if tol is not None and (atol is not None or rtol is not None):
        raise TypeError("matrix_rank takes tol, or else atol and rtol")
    absolute, relative = _tolerances(input, *((atol, rtol) if tol is None else (tol, 0)))
    values = eigvalsh(input).abs() if hermitian else svdvals(input)
    largest = values.amax(-1, keepdim=True) if values.shape[-1] else values
    cutoff = absolute.unsqueeze(-1).maximum(relative.unsqueeze(-1) * largest)
    return into(out, (values > cutoff).sum(-1))


# Least squares

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def _full_rank_solution(A: Tensor, B: Tensor) -> Tensor:
    is_tall = A.shape[-2] >= A.shape[-1]
    q, r = qr(A if is_tall else A.mH)
    message = "the driver 'gels' needs a matrix of full rank; the other drivers do not"
    copies.check(diagonal(r) != 0, LinAlgError, message)
    if is_tall:
        return solve_triangular(r, q.mH @ B, upper=True)
    return q @ solve_triangular(r.mH, B, upper=False)


def lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
    out: Outs = None,
) -> return_types.linalg_lstsq:
    """The shortest `X` that brings `input @ X` nearest to `b`.

    Singular values up to `rcond` times the largest count as zero, except for the driver "gels",
    which assumes full rank and gives no `rank`. Only "gelsd" and "gelss" give `singular_values`.
    A tall matrix has `residuals` with "gels", and with those two if its rank is full.
    """
    spec, sides = require_factorisable("linalg.lstsq", input), spec_of(b)
    require_one_device("linalg.lstsq", input=input, b=b)
    driver = ("gelsy" if input.is_cpu else "gels") if driver is None else driver.lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"the driver of linalg.lstsq is one of {_DRIVERS}, not {driver!r}")
    (rows, columns), is_vector = spec.shape[-2:], sides.ndim == spec.ndim - 1
    B = b.unsqueeze(-1) if is_vector else b
    if sides.dtype is not spec.dtype or B.ndim != spec.ndim or B.shape[-2] != rows:
        raise RuntimeError(f"linalg.lstsq cannot fit {spec} and {sides} into A @ X = B")
    rank = input.new_zeros(0, dtype=dtypes.int64)
    values = input.new_zeros(0, dtype=spec.dtype.to_real())
    has_residuals = rows > columns and driver != "gelsy"
    if driver == "gels":
        solution = _full_rank_solution(input, B)
    else:
        eps = dtypes.finfo(spec.dtype).eps
        rtol = eps * max(rows, columns) if rcond is None else eps if rcond < 0 else rcond
        solution, spectrum = pinv(input, rtol=rtol) @ B, svdvals(input.detach())
        rank = (spectrum > rtol * spectrum[..., :1]).sum(-1)
        values = values if driver == "gelsy" else spectrum
        has_residuals = has_residuals and bool((rank == columns).all())
    if has_residuals:
        misfit = input @ solution - B
        residuals = (misfit.conj() * misfit).real.sum(-2)
    else:
        residuals = as_row_major(solution.real[..., :0].reshape(0))
    solution = as_row_major(solution.squeeze(-1)) if is_vector else as_column_major(solution)
    return named_result(return_types.linalg_lstsq, out, solution, residuals, rank, values)


# Matrix functions


def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of a matrix, or of `-n` copies of its inverse."""
    spec, n = require_matrices("linalg.matrix_power", input, square=True), operator.index(n)
    if n == 0:
        ones = input.new_ones(spec.shape[:-1]).diag_embed()
        return into(out, as_row_major(input).copy_(ones))  # a copy, so that its gradient is zero
    result = base = inv(input) if n < 0 else input
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return into(out, as_row_major(result) if result is input else result)


def matrix_exp(input: Tensor) -> Tensor:
    """The sum of `matrix_power(input, n) / n!` over every `n`."""
    require_matrices("linalg.matrix_exp", input, square=True)
    require_differentiable("linalg.matrix_exp", input)
    return call(matrix_exponential.matrix_exp, input)


def linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """As `diagonal`, but by default of the last two dimensions."""
    spec_of(A)
    return A.diagonal(offset, dim1, dim2)


def linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The Vandermonde matrix: a row `1, v, v**2` and so on, of length `N`, for each element."""
    x = with_a_dim(x)
    count = x.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError(f"linalg.vander needs at least two columns, not {count}")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return call(copies.cat, powers.new_ones((*x.shape, 1)), powers, x.ndim)
