"""The methods of a tensor that are products, statistics and linear algebra."""

from rushlight._core import marks
from rushlight._core.tensor import TensorBase
from rushlight._methods import copied_back, method
from rushlight._ops import (
    counting,
    distances,
    matrices,
    norms,
    products,
    reductions,
    statistics,
)

__calls__ = marks.Calls.INTERNAL


class MatrixMethods(TensorBase):
    __slots__ = ()

    cholesky = method(matrices.cholesky)
    cholesky_inverse = method(matrices.cholesky_inverse)
    cholesky_solve = method(matrices.cholesky_solve)
    cross = method(matrices.cross)
    det = method(matrices.det)
    geqrf = method(matrices.geqrf)
    inverse = method(matrices.inverse)
    logdet = method(matrices.logdet)
    lu = method(matrices.lu)
    lu_solve = method(matrices.lu_solve)
    matrix_exp = method(matrices.matrix_exp)
    matrix_power = method(matrices.matrix_power)
    orgqr = method(matrices.orgqr)
    ormqr = method(matrices.ormqr)
    pinverse = method(matrices.pinverse)
    qr = method(matrices.qr)
    slogdet = method(matrices.slogdet)
    svd = method(matrices.svd)
    triangular_solve = method(matrices.triangular_solve)

    addbmm = method(products.addbmm)
    addbmm_ = copied_back(products.addbmm)
    addmm_ = copied_back(products.addmm)
    addmv = method(products.addmv)
    addmv_ = copied_back(products.addmv)
    addr = method(products.addr)
    addr_ = copied_back(products.addr)
    baddbmm = method(products.baddbmm)
    baddbmm_ = copied_back(products.baddbmm)
    inner = method(products.inner)
    kron = method(products.kron)
    vdot = method(products.vdot)

    bincount = method(counting.bincount)
    corrcoef = method(statistics.corrcoef)
    cov = method(statistics.cov)
    dist = method(distances.dist)
    histc = method(counting.histc)
    histogram = method(counting.histogram)
    nanmean = method(reductions.nanmean)
    nanquantile = method(counting.nanquantile)
    nansum = method(reductions.nansum)
    quantile = method(counting.quantile)
    renorm = method(norms.renorm)
    renorm_ = copied_back(norms.renorm)
