"""Linear systems and inverses. All operands of one call have the same leading dimensions.

With `is_checked` a singular matrix raises. No rule checks again: it gives infinities and NaN.
"""

from __future__ import annotations

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.linalg import small_matrices as small
from rushlight._primitives.linalg.matrices import column_major, info_spec


def _solve_gradients(g: Tensor, x: Tensor, out: Tensor, wanted: list[bool]) -> list[Tensor | None]:
    of_y = call(solve, x.mH, g, False)
    return [-of_y @ out.mH if wanted[0] else None, of_y]


def _substitution_gradients(
    g: Tensor, x: Tensor, out: Tensor, upper: bool, has_unit_diagonal: bool, wanted: list[bool]
) -> list[Tensor | None]:
    of_y = call(solve_triangular, x.mH, g, not upper, has_unit_diagonal)
    if not wanted[0]:
        return [None, of_y]
    whole, skipped = -of_y @ out.mH, int(has_unit_diagonal)
    return [whole.triu(skipped) if upper else whole.tril(-skipped), of_y]


def over_lower(y: Tensor, triangle: Tensor) -> Tensor:
    """`y @ inv(triangle)`, for a lower triangle."""
    return call(solve_triangular, triangle.mT, y.mT, True, False).mT


def _pseudoinverse(x: Array, atol: Array, rtol: Array, is_hermitian: bool) -> Array:
    if is_hermitian:  # its diagonal is taken to be real
        x = np.where(np.eye(x.shape[-1], dtype=bool), x.real, x)
    return lapack.pseudoinverse(x, atol, rtol, is_hermitian)


def _pseudoinverse_gradient(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """Golub and Pereyra's formula, which holds as long as the rank does not change."""
    if x.shape[-2] > x.shape[-1]:  # so that every square product is the small one
        return _pseudoinverse_gradient(g.mH, x.mH, out.mH).mH
    across = g.mH @ out
    off_range = (across - (x @ out) @ across) @ out.mH
    off_rows = (out.mH @ out) @ (g.mH - across @ x)
    return off_range + off_rows - across.mH @ out.mH


solve: General = General(
    "linalg_solve",
    "x, y; is_checked",
    spec=lambda x, y, is_checked: column_major(y),
    **small.with_formula(small.solution, lapack.solve),
    derivatives=[_solve_gradients] * 2,
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
solve_triangular: General = General(
    "linalg_solve_triangular",
    "x, y; upper, has_unit_diagonal",
    spec=lambda x, y, upper, has_unit_diagonal: column_major(y),
    **small.with_formula(small.substitution, lapack.solve_triangular),
    derivatives=[_substitution_gradients] * 2,
    batch=vectorized,
    calls_blas=True,
)
inverse = General(
    "linalg_inv",
    "x; is_checked",
    spec=lambda x, is_checked: column_major(x),
    **small.with_formula(small.inverse, lapack.inverse),
    derivatives=[lambda g, out: -(out.mH @ g @ out.mH)],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
zero_pivots = General(
    "linalg_lu_info",
    "x",
    spec=info_spec,
    compute=lapack.zero_pivots,
    derivatives=[None],
    batch=vectorized,
    calls_blas=True,
)
# There is a pair of tolerances for each matrix.
pseudoinverse = General(
    "linalg_pinv",
    "x, atol, rtol; is_hermitian",
    spec=lambda x, atol, rtol, is_hermitian: x.fresh((*x.shape[:-2], x.shape[-1], x.shape[-2])),
    compute=_pseudoinverse,
    derivatives=[_pseudoinverse_gradient, None, None],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
