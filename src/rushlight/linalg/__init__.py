"""Linear algebra."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL
__operators__ = _marks.Operators.FOLDED

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._ops.linalg.decompositions import (
    cholesky,
    cholesky_ex,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    householder_product,
    ldl_factor,
    ldl_factor_ex,
    lu,
    lu_factor,
    lu_factor_ex,
    qr,
    slogdet,
    svd,
    svdvals,
)
from rushlight._ops.linalg.norms import cond, matrix_norm, vector_norm
from rushlight._ops.linalg.norms import linalg_norm as norm
from rushlight._ops.linalg.solvers import (
    inv,
    inv_ex,
    ldl_solve,
    lstsq,
    lu_solve,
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
from rushlight._ops.linalg.solvers import linalg_diagonal as diagonal
from rushlight._ops.linalg.solvers import linalg_vander as vander
from rushlight._ops.products import linalg_cross as cross
from rushlight._ops.products import matmul, multi_dot, vecdot
from rushlight._subclasses.interception import expose as _expose

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "householder_product", "inv", "inv_ex", "ldl_factor", "ldl_factor_ex",
    "ldl_solve", "lstsq", "lu", "lu_factor", "lu_factor_ex", "lu_solve", "matmul", "matrix_exp",
    "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet",
    "solve", "solve_ex", "solve_triangular", "svd", "svdvals", "tensorinv", "tensorsolve", "vander",
    "vecdot", "vector_norm",
]  # fmt: skip

_expose(globals())
_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
