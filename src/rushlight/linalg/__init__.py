"""Linear algebra."""

from typing import TYPE_CHECKING

from rushlight.core import marks as _marks

__calls__ = _marks.Calls.INTERNAL

from rushlight._missing import missing_name
from rushlight.arrays.lapack import LinAlgError
from rushlight.operators.contraction import multi_dot
from rushlight.operators.elimination import (
    ldl_factor,
    ldl_factor_ex,
    ldl_solve,
    lu,
    lu_factor,
    lu_factor_ex,
    lu_solve,
)
from rushlight.operators.factorisations import (
    cholesky,
    cholesky_ex,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from rushlight.operators.least_squares import householder_product, lstsq
from rushlight.operators.matrices import cross_along as cross
from rushlight.operators.matrices import last_diagonal as diagonal
from rushlight.operators.matrices import rising_powers as vander
from rushlight.operators.norms import cond, matrix_norm, vector_norm
from rushlight.operators.norms import vector_or_matrix_norm as norm
from rushlight.operators.products import matmul, vecdot
from rushlight.operators.solving import (
    inv,
    inv_ex,
    matrix_exp,
    matrix_power,
    matrix_rank,
    pinv,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
