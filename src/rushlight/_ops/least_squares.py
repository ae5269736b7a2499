"""Least squares, and the orthogonal factorisations that serve it."""

from __future__ import annotations

from rushlight._backends.arrays.lapack import LinAlgError
from rushlight._core import dtypes
from rushlight._core.faking import beside
from rushlight._core.tensor import Tensor
from rushlight._ops import matrix_results
from rushlight._ops._matrix_support import (
    Outs,
    by_columns,
    by_rows,
    require_factorisable,
    results,
)
from rushlight._ops._support import into, require_one_device, spec_of
from rushlight._ops.factorisations import qr, svd, svdvals
from rushlight._ops.sampling import randn
from rushlight._ops.solving import pinv, solve_triangular
from rushlight._primitives import copies, reflections
from rushlight._primitives._matrices import diagonal

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def geqrf(input: Tensor, *, out: Outs = None) -> matrix_results.geqrf:
    """QR in LAPACK's form: R, with Householder vectors below it, and their scales `tau`."""
    require_factorisable("geqrf", input)
    return results(matrix_results.geqrf, out, *reflections.geqrf(input))


def _block_reflector(name: str, stored: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    spec, scales = require_factorisable(name, stored), spec_of(tau)
    require_one_device(name, input=stored, tau=tau)
    fits = scales.ndim and scales.shape[:-1] == spec.shape[:-2] and scales.dtype is spec.dtype
    if not fits or scales.shape[-1] > min(spec.shape[-2:]):
        raise RuntimeError(f"{name} needs a tau for each reflection in {spec}, not {scales}")
    return reflections.block_reflector(stored, tau)


def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of Q, from the results of `geqrf`."""
    vectors, triangle = _block_reflector("linalg.householder_product", input, tau)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"linalg.householder_product needs no more columns than rows: {columns}")
    return into(out, by_columns(reflections.first_columns(vectors, triangle, columns)))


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
        return into(out, by_columns(input3 - vectors @ (triangle @ (vectors.mH @ input3))))
    return into(out, by_columns(input3 - input3 @ vectors @ triangle @ vectors.mH))


def _full_rank_solution(A: Tensor, B: Tensor) -> Tensor:
    is_tall = A.shape[-2] >= A.shape[-1]
    q, r = qr(A if is_tall else A.mH)
    message = "the driver 'gels' needs a matrix of full rank; the other drivers do not"
    copies.check(diagonal(r) != 0, LinAlgError, message)
    if is_tall:
        return solve_triangular(r, q.mH @ B, upper=True)
    return q @ solve_triangular(r.mH, B, upper=False)


def lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
    out: Outs = None,
) -> matrix_results.linalg_lstsq:
    """The shortest `X` that brings `input @ X` nearest to `b`.

    Singular values up to `rcond` times the largest count as zero, except for the driver "gels",
    which assumes full rank and gives no `rank`. Only "gelsd" and "gelss" give `singular_values`.
    A tall matrix has `residuals` with "gels", and with those two if its rank is full.
    """
    spec, sides = require_factorisable("linalg.lstsq", input), spec_of(b)
    require_one_device("linalg.lstsq", input=input, b=b)
    driver = ("gelsy" if input.is_cpu else "gels") if driver is None else driver.lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"the driver of linalg.lstsq is one of {_DRIVERS}, not {driver!r}")
    (rows, columns), is_vector = spec.shape[-2:], sides.ndim == spec.ndim - 1
    B = b.unsqueeze(-1) if is_vector else b
    if sides.dtype is not spec.dtype or B.ndim != spec.ndim or B.shape[-2] != rows:
        raise RuntimeError(f"linalg.lstsq cannot fit {spec} and {sides} into A @ X = B")
    rank = input.new_zeros(0, dtype=dtypes.int64)
    values = input.new_zeros(0, dtype=spec.dtype.to_real())
    has_residuals = rows > columns and driver != "gelsy"
    if driver == "gels":
        solution = _full_rank_solution(input, B)
    else:
        eps = dtypes.finfo(spec.dtype).eps
        rtol = eps * max(rows, columns) if rcond is None else eps if rcond < 0 else rcond
        solution, spectrum = pinv(input, rtol=rtol) @ B, svdvals(input.detach())
        rank = (spectrum > rtol * spectrum[..., :1]).sum(-1)
        values = values if driver == "gelsy" else spectrum
        has_residuals = has_residuals and bool((rank == columns).all())
    if has_residuals:
        misfit = input @ solution - B
        residuals = (misfit.conj() * misfit).real.sum(-2)
    else:
        residuals = by_rows(solution.real[..., :0].reshape(0))
    solution = by_rows(solution.squeeze(-1)) if is_vector else by_columns(solution)
    return results(matrix_results.linalg_lstsq, out, solution, residuals, rank, values)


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
