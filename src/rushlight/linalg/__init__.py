"""Linear algebra."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._ops.contraction import multi_dot
from rushlight._ops.elimination import (
    ldl_factor,
    ldl_factor_ex,
    ldl_solve,
    lu,
    lu_factor,
    lu_factor_ex,
    lu_solve,
)
from rushlight._ops.factorisations import (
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
from rushlight._ops.least_squares import householder_product, lstsq
from rushlight._ops.matrices import cross_along as cross
from rushlight._ops.matrices import last_diagonal as diagonal
from rushlight._ops.matrices import rising_powers as vander
from rushlight._ops.norms import cond, matrix_norm, vector_norm
from rushlight._ops.norms import vector_or_matrix_norm as norm
from rushlight._ops.products import matmul, vecdot
from rushlight._ops.solving import (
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

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
