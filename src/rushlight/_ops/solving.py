"""The linear systems, inverses and powers of `linalg`. Leading dimensions broadcast."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call
from rushlight._core.symbolic import computed
from rushlight._core.tensor import Tensor
from rushlight._ops import matrix_results
from rushlight._ops._matrix_support import (
    Outs,
    by_columns,
    by_rows,
    require_factorisable,
    require_matrices,
    results,
)
from rushlight._ops._support import (
    cast,
    into,
    require_differentiable,
    spec_of,
    with_dense_gradient,
)
from rushlight._ops.factorisations import eigvalsh, svdvals
from rushlight._primitives import matrix_exponential, solving
from rushlight._primitives.pointwise import select

Tolerance = float | Tensor | None


def system(name: str, A: Tensor, B: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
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
    sides = system(name, A, B.unsqueeze(-1) if is_vector else B, left)
    solution = call(solving.solve, *sides, is_checked)
    return solution.squeeze(-1) if is_vector else solution if left else solution.mT


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """`X` with `A @ X = B`, or `X @ A = B`. `B` holds vectors if its shape is `A.shape[:-1]`."""
    return into(out, _solve("linalg.solve", A, B, left, True))


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Outs = None
) -> matrix_results.linalg_solve_ex:
    """As `solve`, with the place of the first zero pivot in `info`, or 0."""
    solution = _solve("linalg.solve_ex", A, B, left, bool(check_errors))
    info = call(solving.zero_pivots, A if left else A.mT)
    return results(matrix_results.linalg_solve_ex, out, solution, info)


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
    sides = system("linalg.solve_triangular", input, B, left)
    is_upper = bool(upper) == bool(left)
    solution = call(solving.solve_triangular, *sides, is_upper, bool(unitriangular))
    return into(out, solution if left else by_columns(solution.mT))


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    require_factorisable("linalg.inv", A, square=True)
    return into(out, call(solving.inverse, A, True))


def inv_ex(
    A: Tensor, *, check_errors: bool = False, out: Outs = None
) -> matrix_results.linalg_inv_ex:
    """As `inv`, with the place of the first zero pivot in `info`, or 0."""
    require_factorisable("linalg.inv_ex", A, square=True)
    inverse = call(solving.inverse, A, bool(check_errors))
    return results(matrix_results.linalg_inv_ex, out, inverse, call(solving.zero_pivots, A))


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


def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of a matrix, or of `-n` copies of its inverse."""
    spec, n = require_matrices("linalg.matrix_power", input, square=True), operator.index(n)
    if n == 0:
        ones = input.new_ones(spec.shape[:-1]).diag_embed()
        return into(out, by_rows(input).copy_(ones))  # a copy, so that its gradient is zero
    result = base = inv(input) if n < 0 else input
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return into(out, by_rows(result) if result is input else result)


def matrix_exp(input: Tensor) -> Tensor:
    """The sum of `matrix_power(input, n) / n!` over every `n`."""
    require_matrices("linalg.matrix_exp", input, square=True)
    require_differentiable("linalg.matrix_exp", input)
    return call(matrix_exponential.matrix_exp, input)


def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot`. The first `ind` dimensions act as the rows of a matrix."""
    shape = spec_of(input).shape
    size = math.prod(shape[:ind])
    if ind <= 0 or size != math.prod(shape[ind:]):
        raise RuntimeError(f"linalg.tensorinv cannot part shape {shape} into a square at {ind}")
    return into(out, inv(input.reshape(size, size)).reshape(shape[ind:] + shape[:ind]))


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
