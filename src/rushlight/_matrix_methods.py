"""The methods of a tensor that are linear algebra."""

from rushlight._methods import method
from rushlight.core.tensor_base import TensorBase
from rushlight.operators import matrices


class MatrixMethods(TensorBase):
    __slots__ = ()

    cholesky = method(matrices.cholesky)
    cholesky_inverse = method(matrices.cholesky_inverse)
    cholesky_solve = method(matrices.cholesky_solve)
    cross = method(matrices.cross)
    det = method(matrices.det)
    inverse = method(matrices.inverse)
    logdet = method(matrices.logdet)
    matrix_power = method(matrices.matrix_power)
    pinverse = method(matrices.pinverse)
    qr = method(matrices.qr)
    slogdet = method(matrices.slogdet)
    svd = method(matrices.svd)
    triangular_solve = method(matrices.triangular_solve)
