"""The factorisations by Gaussian elimination: LU, LDL and Cholesky."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rushlight._backends.arrays import elimination, lapack
from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.linalg import small_matrices as small
from rushlight._primitives.linalg.matrices import (
    column_major,
    diagonal,
    diagonal_spec,
    hermitian_from_lower,
    info_spec,
    on_diagonal,
)
from rushlight._primitives.linalg.solving import over_lower, solve_triangular
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.pointwise import select


def rows_at(matrices: Tensor, order: Tensor) -> Tensor:
    """The matrices with their rows in this order, which may be one for the whole stack."""
    return matrices.gather(-2, order.unsqueeze(-1).expand(matrices.shape))


def unpivoted_lu_gradient(g: Tensor, factors: Tensor) -> Tensor:
    """The gradient of `L @ U`, from that of the matrix that holds both triangles."""
    (rows, columns), count = factors.shape[-2:], min(factors.shape[-2:])
    square, of_square = factors[..., :count, :count], g[..., :count, :count]
    lower, upper = select(on_diagonal(square), 1, square.tril(-1)), square.triu()
    of_lower, of_upper, of_rest = of_square.tril(-1), of_square.triu(), None
    if rows < columns:
        of_rest = call(solve_triangular, lower.mH, g[..., count:], True, True)
        of_lower = of_lower - of_rest @ factors[..., count:].mH
    elif rows > columns:
        of_rest = over_lower(g[..., count:, :], upper.mH)
        of_upper = of_upper - factors[..., count:, :].mH @ of_rest
    if rows <= columns:  # the last pivot divides nothing, and may be zero
        is_last = call_beside(upper, copies.arange, count, upper.device) == count - 1
        upper = select(on_diagonal(upper) & is_last, 1, upper)
    middle = (lower.mH @ of_lower).tril(-1) + (of_upper @ upper.mH).triu()
    result = call(solve_triangular, lower.mH, over_lower(middle, upper.mH), True, True)
    if of_rest is None:
        return result
    return call(copies.cat, result, of_rest, g.ndim - (1 if rows < columns else 2))


def _lu_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    factors, pivots = out
    order = call(row_order, pivots, factors.shape[-2])
    return rows_at(unpivoted_lu_gradient(g[0], factors), order.argsort(-1))


class LDL(NamedTuple):
    """`A[order][:, order] = lower @ blocks @ lower.mT`, or with `lower.mH` if it is Hermitian."""

    order: Tensor
    partners: Tensor  # the other row in each row's block, or that row itself
    stored_rows: Tensor  # where LAPACK keeps each element of `lower`
    in_block: Tensor
    lower: Tensor
    blocks: Tensor


def mirrored(matrices: Tensor, is_hermitian: bool) -> Tensor:
    return matrices.mH if is_hermitian else matrices.mT


def read_ldl(factors: Tensor, pivots: Tensor, is_hermitian: bool) -> LDL:
    (order, partners, stored_rows), is_own = ldl_layout.as_views(pivots), on_diagonal(factors)
    index = call_beside(factors, copies.arange, factors.shape[-1], factors.device)
    in_block = is_own | (partners.unsqueeze(-1) == index)
    below = factors.gather(-2, stored_rows).tril(-1)
    lower = select(is_own, 1, select(in_block, 0, below))
    beside = select(in_block, below, 0)
    own = factors.real if is_hermitian else factors
    blocks = select(is_own, own, beside + mirrored(beside, is_hermitian))
    return LDL(order, partners, stored_rows, in_block, lower, blocks)


def solve_blocks(blocks: Tensor, partners: Tensor, y: Tensor) -> Tensor:
    """`inv(blocks) @ y`, by Cramer's rule within each block."""
    index = call_beside(blocks, copies.arange, blocks.shape[-1], blocks.device)
    is_alone, own = partners == index, diagonal(blocks)
    across = select(is_alone, 0, blocks.gather(-1, partners.unsqueeze(-1)).squeeze(-1))
    other = select(is_alone, 1, own.gather(-1, partners))
    determinants = own * other - across * across.gather(-1, partners)
    mixed = other.unsqueeze(-1) * y - across.unsqueeze(-1) * rows_at(y, partners)
    return mixed / determinants.unsqueeze(-1)


def _ldl_gradient(g: Sequence[Tensor], out: Sequence[Tensor], is_hermitian: bool) -> Tensor:
    """The gradient of the lower triangle, which is all that was read."""
    parts = read_ldl(out[0], out[1], is_hermitian)
    of_factors, adjoint = g[0].gather(-2, parts.stored_rows), parts.lower.mH
    shear = select(parts.in_block, 0, (adjoint @ of_factors).tril(-1))
    shear = solve_blocks(parts.blocks, parts.partners, shear.mH).mH
    middle = select(parts.in_block, of_factors.tril(), shear)
    halfway = mirrored(call(solve_triangular, adjoint, middle, True, True), is_hermitian)
    whole = call(solve_triangular, adjoint, halfway, True, True)
    whole, back = whole + mirrored(whole, is_hermitian), parts.order.argsort(-1)
    whole = rows_at(rows_at(whole, back).mT, back).mT
    return select(on_diagonal(whole), whole / 2, whole.tril(-1))


def _cholesky_gradient(g: Tensor, out: Tensor) -> Tensor:
    """The gradient, which is Hermitian, as the input is taken to be."""
    middle = hermitian_from_lower(out.mH @ g) / 2
    return over_lower(over_lower(middle, out).mH, out)


def _ldl_layout_specs(pivots: Spec) -> tuple[Spec, Spec, Spec]:
    rows = pivots.fresh(dtype=dtypes.int64)
    return rows, rows, rows.fresh((*rows.shape, rows.shape[-1]))


lu = MultipleResults(
    "linalg_lu",
    "x; is_pivoted",
    spec=lambda x, is_pivoted: (column_major(x), diagonal_spec(x, dtypes.int32)),
    compute=elimination.lu,
    derivatives=[_lu_gradient],
    batch=vectorized,
    calls_blas=True,
)
row_order = General(
    "linalg_row_order",
    "pivots; rows",
    spec=lambda pivots, rows: pivots.fresh((*pivots.shape[:-1], rows), dtypes.int64),
    compute=elimination.row_order,
    derivatives=[None],
    batch=vectorized,
    can_fail=True,
)
ldl = MultipleResults(
    "linalg_ldl",
    "x; is_hermitian",
    spec=lambda x, is_hermitian: (column_major(x), diagonal_spec(x, dtypes.int32), info_spec(x)),
    compute=elimination.ldl,
    derivatives=[_ldl_gradient],
    batch=vectorized,
    calls_blas=True,
)
ldl_layout = MultipleResults(
    "linalg_ldl_layout",
    "pivots",
    spec=_ldl_layout_specs,
    compute=elimination.ldl_layout,
    derivatives=[None],
    batch=vectorized,
    can_fail=True,
)
# These two read the lower triangle.
cholesky = General(
    "linalg_cholesky",
    "x; is_checked",
    spec=lambda x, is_checked: column_major(x),
    **small.with_formula(small.cholesky, lapack.cholesky),
    derivatives=[_cholesky_gradient],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
indefinite_minors = General(
    "linalg_cholesky_info",
    "x",
    spec=info_spec,
    compute=lapack.indefinite_minors,
    derivatives=[None],
    batch=vectorized,
    calls_blas=True,
)
