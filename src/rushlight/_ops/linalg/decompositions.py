"""Matrix decompositions and determinants. Leading dimensions are a batch."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.dispatch import call, call_beside
from rushlight._core.faking import beside
from rushlight._core.tensor import Tensor
from rushlight._ops import return_types
from rushlight._ops._support import Outs, cast, into, named_result, require_one_device, spec_of
from rushlight._ops.linalg._support import (
    as_column_major,
    as_row_major,
    call_folded,
    require_factorisable,
    require_matrices,
)
from rushlight._ops.sampling import randn
from rushlight._primitives import copies
from rushlight._primitives.linalg import determinants, elimination, householder, spectral
from rushlight._primitives.linalg.matrices import diagonal, on_diagonal
from rushlight._primitives.pointwise import fill_by_constant, select

__all__ = ["geqrf", "lu_unpack", "ormqr", "pca_lowrank", "svd_lowrank"]


# Eigenvalues and singular values


def _eigenpairs(name: str, input: Tensor) -> tuple[Tensor, Tensor]:
    require_factorisable(name, input, square=True)
    values, vectors = spectral.eig.as_views(input)
    return call(spectral.eig_values, input, values, vectors), vectors


def eig(input: Tensor, *, out: Outs = None) -> return_types.linalg_eig:
    """Complex eigenvalues in no particular order, and eigenvectors as columns of length 1."""
    values, vectors = _eigenpairs("linalg.eig", input)
    return named_result(return_types.linalg_eig, out, values, as_column_major(vectors))


def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex eigenvalues, in no particular order."""
    return into(out, _eigenpairs("linalg.eigvals", input)[0])


def _is_upper(UPLO: str) -> bool:
    if not isinstance(UPLO, str):
        raise TypeError(f"UPLO must be a string, not {type(UPLO).__name__}")
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"UPLO names a triangle as 'L' or 'U', not as {UPLO!r}")
    return UPLO.upper() == "U"


def eigh(input: Tensor, UPLO: str = "L", *, out: Outs = None) -> return_types.linalg_eigh:
    """Ascending eigenvalues and orthonormal eigenvectors, from one triangle of a Hermitian."""
    require_factorisable("linalg.eigh", input, square=True)
    values, vectors = spectral.eigh.as_views(input, _is_upper(UPLO), by=call_folded)
    values = call(spectral.eigh_values, input, values, vectors)
    return named_result(return_types.linalg_eigh, out, values, as_column_major(vectors))


def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """Ascending eigenvalues, from one triangle of a Hermitian matrix."""
    require_factorisable("linalg.eigvalsh", input, square=True)
    return into(out, call(spectral.eigvalsh, input, _is_upper(UPLO)))


def _refuse_driver(driver: str | None) -> None:
    if driver is not None:
        raise NotImplementedError(f"driver={driver!r} names a method of cuSOLVER; leave it None")


def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Outs = None
) -> return_types.linalg_svd:
    """`A = U @ diag(S) @ Vh`, with `S` descending. Vectors beyond `len(S)` pass no gradient."""
    spec, is_full = require_factorisable("linalg.svd", A), bool(full_matrices)
    _refuse_driver(driver)
    u, s, vh = factors = spectral.svd.as_views(A, is_full, by=call_folded)
    s = call(spectral.svd_values, A, s, *factors)
    rows, columns = spec.shape[-2:]
    if not spec.dtype.is_complex and rows > columns:
        vh = call(spectral.svd_short_vectors, A, vh, *factors)
    elif not spec.dtype.is_complex and rows < columns:
        u = call(spectral.svd_short_vectors, A, u, *factors)
    return named_result(return_types.linalg_svd, out, as_column_major(u), s, as_column_major(vh))


def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, descending."""
    require_factorisable("linalg.svdvals", A)
    _refuse_driver(driver)
    return into(out, call(spectral.svdvals, A))


def _range_basis(A: Tensor, count: int, iterations: int) -> Tensor:
    """Orthonormal columns that nearly span `A`, by subspace iteration (Halko et al., 2011)."""
    with beside(A):
        probes = randn(A.shape[-1], count, dtype=A.dtype, device=A.device)
    basis = qr(A @ probes).Q
    for _ in range(iterations):
        basis = qr(A @ qr(A.mH @ basis).Q).Q
    return basis


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` for about the `q` largest singular values of `A - M`, by random probes."""
    rows, columns = require_factorisable("svd_lowrank", A).shape[-2:]
    target = A if M is None else A - M.expand(A.shape)
    target = target.mH if rows < columns else target
    basis = _range_basis(target, 6 if q is None else q, 2 if niter is None else niter)
    u, s, vh = svd(basis.mH @ target, False)
    return (vh.mH, s, basis @ u) if rows < columns else (basis @ u, s, vh.mH)


def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the centred rows. The columns of `V` are the principal directions."""
    most = min(require_factorisable("pca_lowrank", A).shape[-2:])
    if q is not None and not 0 <= q <= most:
        raise ValueError(f"pca_lowrank can find from 0 to {most} directions here, not q={q}")
    if niter < 0:
        raise ValueError(f"pca_lowrank needs an niter that is not negative, not {niter}")
    mean = A.mean(-2, keepdim=True) if center else None
    return svd_lowrank(A, min(6, most) if q is None else q, niter, mean)


# QR


def qr(A: Tensor, mode: str = "reduced", *, out: Outs = None) -> return_types.linalg_qr:
    """`A = Q @ R`. `Q` is square in mode "complete", and empty in mode "r"."""
    require_factorisable("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"the mode of qr is 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = householder.qr(A, mode == "complete", by=call_folded)
    q = as_row_major(q[..., :0].reshape(0)) if mode == "r" else q
    return named_result(return_types.linalg_qr, out, q, r)


def geqrf(input: Tensor, *, out: Outs = None) -> return_types.geqrf:
    """QR in LAPACK's form: R, with Householder vectors below it, and their scales `tau`."""
    require_factorisable("geqrf", input)
    return named_result(return_types.geqrf, out, *householder.geqrf(input))


def _block_reflector(name: str, stored: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    spec, scales = require_factorisable(name, stored), spec_of(tau)
    require_one_device(name, input=stored, tau=tau)
    fits = scales.ndim and scales.shape[:-1] == spec.shape[:-2] and scales.dtype is spec.dtype
    if not fits or scales.shape[-1] > min(spec.shape[-2:]):
        raise RuntimeError(f"{name} needs a tau for each reflection in {spec}, not {scales}")
    return householder.block_reflector(stored, tau)


def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of Q, from the results of `geqrf`."""
    vectors, triangle = _block_reflector("linalg.householder_product", input, tau)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"linalg.householder_product needs no more columns than rows: {columns}")
    return into(out, as_column_major(householder.first_columns(vectors, triangle, columns)))


def ormqr(
    input: Tensor,
    input2: Tensor,
    input3: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`Q @ input3` or `input3 @ Q`, or with `Q.mH`, where `geqrf` gave `input` and `input2`."""
    other = require_factorisable("ormqr", input3)
    vectors, triangle = _block_reflector("ormqr", input, input2)
    rows, count = vectors.shape[-2:]
    if other.shape[:-2] != input.shape[:-2] or other.shape[-2 if left else -1] != rows:
        raise RuntimeError(f"ormqr cannot multiply {other} by the Q of {input._spec_}")
    if count != min(input.shape[-2:]):
        raise RuntimeError(f"ormqr needs a tau for each reflection in {input._spec_}, not {count}")
    triangle = triangle.mH if transpose else triangle
    if left:
        return into(out, as_column_major(input3 - vectors @ (triangle @ (vectors.mH @ input3))))
    return into(out, as_column_major(input3 - input3 @ vectors @ triangle @ vectors.mH))


# Cholesky, LU and LDL. Pivots are LAPACK's, and count from 1.


def _cholesky(name: str, input: Tensor, upper: bool, is_checked: bool) -> Tensor:
    require_factorisable(name, input, square=True)
    factor = call(elimination.cholesky, input.mT if upper else input, is_checked)
    return as_column_major(factor.mT) if upper else factor


def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangle `L` with `input = L @ L.mH`, or `L.mH`. It reads that same triangle."""
    return into(out, _cholesky("linalg.cholesky", input, upper, True))


def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Outs = None
) -> return_types.linalg_cholesky_ex:
    """As `cholesky`, with the order of the first minor that is not positive in `info`, or 0."""
    factor = _cholesky("linalg.cholesky_ex", input, upper, bool(check_errors))
    info = call(elimination.indefinite_minors, input.mT if upper else input)
    return named_result(return_types.linalg_cholesky_ex, out, factor, info)


def _lu(name: str, A: Tensor, pivot: bool, is_checked: bool) -> tuple[Tensor, Tensor]:
    require_factorisable(name, A)
    factors, pivots = elimination.lu(A, bool(pivot), by=call_folded)
    if is_checked:
        message = f"{name} found a zero on the diagonal of U, so the matrix is singular"
        copies.check(diagonal(factors) != 0, RuntimeError, message)
    return factors, pivots


def lu_factor(A: Tensor, *, pivot: bool = True, out: Outs = None) -> return_types.linalg_lu_factor:
    """The triangles of `lu` in one matrix, and the row swaps. A singular matrix raises."""
    return named_result(
        return_types.linalg_lu_factor, out, *_lu("linalg.lu_factor", A, pivot, True)
    )


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Outs = None
) -> return_types.linalg_lu_factor_ex:
    """As `lu_factor`, with the place of the first zero on the diagonal of U in `info`, or 0."""
    factors, pivots = _lu("linalg.lu_factor_ex", A, pivot, check_errors)
    sound = ((diagonal(factors) == 0).cumsum(-1) == 0).sum(-1)
    info = cast(select(sound == pivots.shape[-1], 0, sound + 1), dtypes.int32)
    return named_result(return_types.linalg_lu_factor_ex, out, factors, pivots, info)


def require_pivots(name: str, factors: Tensor, pivots: Tensor, *allowed: dtypes.dtype) -> None:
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
) -> return_types.lu_unpack:
    """`P`, `L` and `U` from the results of `lu_factor`. What is not unpacked is empty."""
    rows, columns = require_matrices("lu_unpack", LU_data).shape[-2:]
    permutation, lower, upper = (LU_data.new_zeros(0) for _ in range(3))
    if unpack_pivots:
        require_pivots("lu_unpack", LU_data, LU_pivots, dtypes.int32)
        order = call(elimination.row_order, LU_pivots, rows)
        index = call_beside(order, copies.arange, rows, order.device)
        permutation = cast(index.unsqueeze(1) == order.unsqueeze(-2), LU_data.dtype)
    if unpack_data:
        below = LU_data[..., :rows].tril(-1)
        lower = call(fill_by_constant, on_diagonal(below), 1, below).contiguous()
        upper = LU_data[..., :columns, :].triu().contiguous()
    return named_result(return_types.lu_unpack, out, permutation, lower, upper)


def lu(A: Tensor, *, pivot: bool = True, out: Outs = None) -> return_types.linalg_lu:
    """`A = P @ L @ U`, with ones on the diagonal of `L`. Without `pivot`, `P` is empty."""
    factors = lu_unpack(*_lu("linalg.lu", A, pivot, False), unpack_pivots=pivot)
    return named_result(return_types.linalg_lu, out, *factors)


def _ldl(name: str, A: Tensor, hermitian: bool, is_checked: bool) -> tuple[Tensor, Tensor, Tensor]:
    require_factorisable(name, A, square=True)
    factors, pivots, info = elimination.ldl(A, bool(hermitian))
    if is_checked:
        message = f"{name} found a zero on the diagonal of D, so the matrix is singular"
        copies.check(info == 0, RuntimeError, message)
    return factors, pivots, info


def ldl_factor(
    input: Tensor, *, hermitian: bool = False, out: Outs = None
) -> return_types.linalg_ldl_factor:
    """The factors of `L @ D @ L.mT`, or with `L.mH`, in LAPACK's form, from the lower triangle."""
    factors, pivots, _ = _ldl("linalg.ldl_factor", input, hermitian, True)
    return named_result(return_types.linalg_ldl_factor, out, factors, pivots)


def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False, out: Outs = None
) -> return_types.linalg_ldl_factor_ex:
    """As `ldl_factor`, with the place of the first zero on the diagonal of D in `info`, or 0."""
    parts = _ldl("linalg.ldl_factor_ex", input, hermitian, check_errors)
    return named_result(return_types.linalg_ldl_factor_ex, out, *parts)


# Determinants


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant. Its derivatives of every order are right at singular matrices too."""
    require_factorisable("linalg.det", A, square=True)
    return into(out, call(determinants.det, A))


def slogdet(A: Tensor, *, out: Outs = None) -> return_types.linalg_slogdet:
    """The sign or phase of the determinant, and the logarithm of its size."""
    require_factorisable("linalg.slogdet", A, square=True)
    return named_result(return_types.linalg_slogdet, out, *determinants.slogdet(A, by=call_folded))
