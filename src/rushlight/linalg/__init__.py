"""Linear algebra."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.arrays.lapack import LinAlgError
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
from rushlight.operators.matrices import cross_along as cross
from rushlight.operators.norms import cond, matrix_norm, vector_norm
from rushlight.operators.norms import vector_or_matrix_norm as norm
from rushlight.operators.products import matmul
from rushlight.operators.solving import (
    inv,
    inv_ex,
    matrix_power,
    matrix_rank,
    pinv,
    solve,
    solve_ex,
    solve_triangular,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "inv_ex",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "vector_norm",
]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
