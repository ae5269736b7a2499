"""The factorisations and determinants of `linalg`. Leading dimensions are a batch."""

from __future__ import annotations

from rushlight._core.dispatch import call
from rushlight._core.tensor import Tensor
from rushlight._ops import matrix_results
from rushlight._ops._matrix_support import (
    Outs,
    by_columns,
    by_rows,
    require_factorisable,
    results,
)
from rushlight._ops._support import into
from rushlight._primitives import determinants, spectra, triangular


def _eigenpairs(name: str, input: Tensor) -> tuple[Tensor, Tensor]:
    require_factorisable(name, input, square=True)
    values, vectors = spectra.eig.as_views(input)
    return call(spectra.eig_values, input, values, vectors), vectors


def eig(input: Tensor, *, out: Outs = None) -> matrix_results.linalg_eig:
    """Complex eigenvalues in no particular order, and eigenvectors as columns of length 1."""
    values, vectors = _eigenpairs("linalg.eig", input)
    return results(matrix_results.linalg_eig, out, values, by_columns(vectors))


def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Complex eigenvalues, in no particular order."""
    return into(out, _eigenpairs("linalg.eigvals", input)[0])


def _is_upper(UPLO: str) -> bool:
    if not isinstance(UPLO, str):
        raise TypeError(f"UPLO must be a string, not {type(UPLO).__name__}")
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"UPLO names a triangle as 'L' or 'U', not as {UPLO!r}")
    return UPLO.upper() == "U"


def eigh(input: Tensor, UPLO: str = "L", *, out: Outs = None) -> matrix_results.linalg_eigh:
    """Ascending eigenvalues and orthonormal eigenvectors, from one triangle of a Hermitian."""
    require_factorisable("linalg.eigh", input, square=True)
    values, vectors = spectra.eigh.as_views(input, _is_upper(UPLO))
    values = call(spectra.eigh_values, input, values, vectors)
    return results(matrix_results.linalg_eigh, out, values, by_columns(vectors))


def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """Ascending eigenvalues, from one triangle of a Hermitian matrix."""
    require_factorisable("linalg.eigvalsh", input, square=True)
    return into(out, call(spectra.eigvalsh, input, _is_upper(UPLO)))


def _refuse_driver(driver: str | None) -> None:
    if driver is not None:
        raise NotImplementedError(f"driver={driver!r} names a method of cuSOLVER; leave it None")


def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Outs = None
) -> matrix_results.linalg_svd:
    """`A = U @ diag(S) @ Vh`, with `S` descending. Vectors beyond `len(S)` pass no gradient."""
    spec, is_full = require_factorisable("linalg.svd", A), bool(full_matrices)
    _refuse_driver(driver)
    u, s, vh = factors = spectra.svd.as_views(A, is_full)
    s = call(spectra.svd_values, A, s, *factors)
    rows, columns = spec.shape[-2:]
    if not spec.dtype.is_complex and rows > columns:
        vh = call(spectra.svd_short_vectors, A, vh, *factors)
    elif not spec.dtype.is_complex and rows < columns:
        u = call(spectra.svd_short_vectors, A, u, *factors)
    return results(matrix_results.linalg_svd, out, by_columns(u), s, by_columns(vh))


def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, descending."""
    require_factorisable("linalg.svdvals", A)
    _refuse_driver(driver)
    return into(out, call(spectra.svdvals, A))


def qr(A: Tensor, mode: str = "reduced", *, out: Outs = None) -> matrix_results.linalg_qr:
    """`A = Q @ R`. `Q` is square in mode "complete", and empty in mode "r"."""
    require_factorisable("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"the mode of qr is 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = triangular.qr(A, mode == "complete")
    q = by_rows(q[..., :0].reshape(0)) if mode == "r" else q
    return results(matrix_results.linalg_qr, out, q, r)


def _cholesky(name: str, input: Tensor, upper: bool, is_checked: bool) -> Tensor:
    require_factorisable(name, input, square=True)
    factor = call(triangular.cholesky, input.mT if upper else input, is_checked)
    return by_columns(factor.mT) if upper else factor


def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangle `L` with `input = L @ L.mH`, or `L.mH`. It reads that same triangle."""
    return into(out, _cholesky("linalg.cholesky", input, upper, True))


def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Outs = None
) -> matrix_results.linalg_cholesky_ex:
    """As `cholesky`, with the order of the first minor that is not positive in `info`, or 0."""
    factor = _cholesky("linalg.cholesky_ex", input, upper, bool(check_errors))
    info = call(triangular.indefinite_minors, input.mT if upper else input)
    return results(matrix_results.linalg_cholesky_ex, out, factor, info)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant. Its derivatives of every order are right at singular matrices too."""
    require_factorisable("linalg.det", A, square=True)
    return into(out, call(determinants.det, A))


def slogdet(A: Tensor, *, out: Outs = None) -> matrix_results.linalg_slogdet:
    """The sign or phase of the determinant, and the logarithm of its size."""
    require_factorisable("linalg.slogdet", A, square=True)
    return results(matrix_results.linalg_slogdet, out, *determinants.slogdet(A))
