"""The LU and LDL factorisations, and solving with them. Pivots are LAPACK's, and count from 1."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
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
    require_one_device,
    spec_of,
    with_dense_gradient,
)
from rushlight._ops.solving import system
from rushlight._primitives import copies, elimination
from rushlight._primitives._matrices import diagonal, on_diagonal
from rushlight._primitives.elimination import mirrored, rows_at
from rushlight._primitives.pointwise import fill_by_constant, select
from rushlight._primitives.solving import solve_triangular


def _lu(name: str, A: Tensor, pivot: bool, is_checked: bool) -> tuple[Tensor, Tensor]:
    require_factorisable(name, A)
    factors, pivots = elimination.lu(A, bool(pivot))
    if is_checked:
        message = f"{name} found a zero on the diagonal of U, so the matrix is singular"
        copies.check(diagonal(factors) != 0, RuntimeError, message)
    return factors, pivots


def lu_factor(
    A: Tensor, *, pivot: bool = True, out: Outs = None
) -> matrix_results.linalg_lu_factor:
    """The triangles of `lu` in one matrix, and the row swaps. A singular matrix raises."""
    return results(matrix_results.linalg_lu_factor, out, *_lu("linalg.lu_factor", A, pivot, True))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Outs = None
) -> matrix_results.linalg_lu_factor_ex:
    """As `lu_factor`, with the place of the first zero on the diagonal of U in `info`, or 0."""
    factors, pivots = _lu("linalg.lu_factor_ex", A, pivot, check_errors)
    sound = ((diagonal(factors) == 0).cumsum(-1) == 0).sum(-1)
    info = cast(select(sound == pivots.shape[-1], 0, sound + 1), dtypes.int32)
    return results(matrix_results.linalg_lu_factor_ex, out, factors, pivots, info)


def _require_pivots(name: str, factors: Tensor, pivots: Tensor, *allowed: dtypes.dtype) -> None:
    spec, shape = spec_of(pivots), (*factors.shape[:-2], min(factors.shape[-2:]))
    require_one_device(name, factors=factors, pivots=pivots)
    if spec.dtype not in allowed or spec.shape != shape:
        raise RuntimeError(f"{name} needs {allowed[0]} pivots of shape {shape}, not {spec}")


def lu_unpack(
    LU_data: Tensor,
    LU_pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
    *,
    out: Outs = None,
) -> matrix_results.lu_unpack:
    """`P`, `L` and `U` from the results of `lu_factor`. What is not unpacked is empty."""
    rows, columns = require_matrices("lu_unpack", LU_data).shape[-2:]
    permutation, lower, upper = (LU_data.new_zeros(0) for _ in range(3))
    if unpack_pivots:
        _require_pivots("lu_unpack", LU_data, LU_pivots, dtypes.int32)
        order = call(elimination.row_order, LU_pivots, rows)
        index = call_beside(order, copies.arange, rows, order.device)
        permutation = cast(index.unsqueeze(1) == order.unsqueeze(-2), LU_data.dtype)
    if unpack_data:
        below = LU_data[..., :rows].tril(-1)
        lower = call(fill_by_constant, on_diagonal(below), 1, below).contiguous()
        upper = LU_data[..., :columns, :].triu().contiguous()
    return results(matrix_results.lu_unpack, out, permutation, lower, upper)


def lu(A: Tensor, *, pivot: bool = True, out: Outs = None) -> matrix_results.linalg_lu:
    """`A = P @ L @ U`, with ones on the diagonal of `L`. Without `pivot`, `P` is empty."""
    factors = lu_unpack(*_lu("linalg.lu", A, pivot, False), unpack_pivots=pivot)
    return results(matrix_results.linalg_lu, out, *factors)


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
    factors, sides = system("linalg.lu_solve", with_dense_gradient(LU), B, left)
    _require_pivots("linalg.lu_solve", LU, pivots, dtypes.int32)
    order = call(elimination.row_order, pivots, LU.shape[-1])
    if adjoint:
        factors = factors.mH
    if bool(left) == bool(adjoint):  # transposed, so the unit triangle is the upper one
        halfway = call(solve_triangular, factors, sides, False, False)
        solution = rows_at(call(solve_triangular, factors, halfway, True, True), order.argsort(-1))
    else:
        halfway = call(solve_triangular, factors, rows_at(sides, order), False, True)
        solution = call(solve_triangular, factors, halfway, True, False)
    return into(out, by_columns(solution) if left else by_rows(solution.mT))


def _ldl(name: str, A: Tensor, hermitian: bool, is_checked: bool) -> tuple[Tensor, Tensor, Tensor]:
    require_factorisable(name, A, square=True)
    factors, pivots, info = elimination.ldl(A, bool(hermitian))
    if is_checked:
        message = f"{name} found a zero on the diagonal of D, so the matrix is singular"
        copies.check(info == 0, RuntimeError, message)
    return factors, pivots, info


def ldl_factor(
    input: Tensor, *, hermitian: bool = False, out: Outs = None
) -> matrix_results.linalg_ldl_factor:
    """The factors of `L @ D @ L.mT`, or with `L.mH`, in LAPACK's form, from the lower triangle."""
    factors, pivots, _ = _ldl("linalg.ldl_factor", input, hermitian, True)
    return results(matrix_results.linalg_ldl_factor, out, factors, pivots)


def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False, out: Outs = None
) -> matrix_results.linalg_ldl_factor_ex:
    """As `ldl_factor`, with the place of the first zero on the diagonal of D in `info`, or 0."""
    parts = _ldl("linalg.ldl_factor_ex", input, hermitian, check_errors)
    return results(matrix_results.linalg_ldl_factor_ex, out, *parts)


def ldl_solve(
    LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False, out: Tensor | None = None
) -> Tensor:
    """As `solve`, given the results of `ldl_factor` for `A`."""
    factors, sides = system("linalg.ldl_solve", LD, B)
    _require_pivots("linalg.ldl_solve", LD, pivots, dtypes.int32, dtypes.int64)
    parts = elimination.read_ldl(LD, pivots, hermitian)
    lower = parts.lower.expand(factors.shape)
    halfway = call(solve_triangular, lower, rows_at(sides, parts.order), False, True)
    halfway = elimination.solve_blocks(parts.blocks, parts.partners, halfway)
    solution = call(solve_triangular, mirrored(lower, hermitian), halfway, True, True)
    return into(out, by_columns(rows_at(solution, parts.order.argsort(-1))))
