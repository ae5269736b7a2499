"""LAPACK on stacks of matrices, with PyTorch's answers to singular and non-finite ones.

NumPy loops over a stack in C, but gives up on all of it if one matrix fails. Then, or if they are
large, SciPy takes them one by one. The iterative routines may never return on NaN or infinity, so
never see them.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal, cast

import numpy as np

from rushlight._backends.arrays.blas import one_thread
from rushlight._backends.tuning import MIN_OWN_PRECISION
from rushlight._core.primitive import Rule
from rushlight._core.tensor import Array


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive definite, or defeats an iterative method."""

    __module__ = "rushlight.linalg"  # which need not be loaded when this is raised


@functools.cache
def _wrapper(library: str, name: str, dtype: np.dtype[np.generic]) -> Rule:
    import scipy.linalg

    return cast(Rule, getattr(scipy.linalg, f"get_{library}_funcs")(name, dtype=dtype))


def routine(name: str, matrices: Array, library: str = "lapack") -> Rule:
    """SciPy's wrapper of a routine of LAPACK or BLAS, for the matrices' dtype."""
    wrapper = _wrapper(library, name, matrices.dtype)
    one_thread.limit()
    return wrapper


def is_large(x: Array) -> bool:
    """Whether SciPy takes its matrices one by one. Unlike NumPy, it keeps single precision."""
    return bool(x.size) and min(x.shape[-2:]) >= MIN_OWN_PRECISION


def widened(array: Array) -> Array:
    """In double precision, as NumPy factorises."""
    return np.asarray(array, np.promote_types(array.dtype, np.float64))


def _column_major_like(x: Array) -> Array:
    return np.empty(x.mT.shape, x.dtype).mT


def _raise_at_first(info: Array, complaint: str) -> None:
    if np.count_nonzero(info):
        at = tuple(np.argwhere(info)[0].tolist())
        subject = f"matrix {list(at)} of the batch" if at else "the matrix"
        raise LinAlgError(f"{subject} {complaint.format(info[at])}")


def _pivots(x: Array) -> Array:
    """For each large matrix, numbers in double precision whose product is its determinant."""
    pivots = widened(np.empty(x.shape[:-1], x.dtype))
    for at in np.ndindex(x.shape[:-2]):
        factors, swaps, _ = routine("getrf", x)(x[at].T)  # which lies as LAPACK wants it
        pivots[at] = np.where(swaps == np.arange(len(swaps)), 1, -1) * factors.diagonal()
    return pivots


def determinant(x: Array) -> Array:
    """By SciPy: NumPy goes through logarithms, and gives less than 8 for `2 * eye(3)`."""
    from scipy.linalg import det

    if not x.size:
        return np.ones(x.shape[:-2], x.dtype)
    result = _pivots(x).prod(-1) if is_large(x) else det(widened(x), check_finite=False)
    return np.where(np.isnan(x).any((-2, -1)), np.nan, np.reshape(result, x.shape[:-2]))


def log_determinant(x: Array) -> Sequence[Array]:
    if is_large(x):
        pivots = _pivots(x)
        sign, size = np.sign(pivots).prod(-1), np.log(np.abs(pivots)).sum(-1)
    else:
        sign, size = np.linalg.slogdet(x)
    has_nan = np.isnan(x).any((-2, -1))
    return np.where(has_nan, 0, sign), np.where(has_nan, np.nan, size)


# Linear systems


def _lu(matrix: Array) -> tuple[Array, Array, int]:
    """The factors, pivots and `info`, which is 0 for NaN: some LAPACKs take that for singular."""
    factors, pivots, info = routine("getrf", matrix)(matrix)
    return factors, pivots, 0 if np.isnan(factors).any() else info


def zero_pivots(x: Array) -> Array:
    """For each matrix, the place from 1 of the first zero pivot in its LU factors, or else 0."""
    x, info = x if is_large(x) else widened(x), np.zeros(x.shape[:-2], np.int32)
    is_doubtful = info == 0 if is_large(x) else np.linalg.slogdet(x).sign == 0
    for at in map(tuple, np.argwhere(is_doubtful)):
        info[at] = _lu(x[at])[-1]
    return info


def _sharing_one_matrix(solver: Callable[..., Array], x: Array, y: Array, *options: bool) -> Array:
    """If `x` is one matrix expanded, all of `y` becomes the columns of a single system."""
    if not y.size:
        return y.copy()
    if x.ndim == 2 or any(x.strides[:-2]):
        return solver(x, y, *options)
    rows_first = np.moveaxis(y, -2, 0)
    solution = solver(x[(0,) * (x.ndim - 2)], rows_first.reshape(len(rows_first), -1), *options)
    return np.moveaxis(solution.reshape(rows_first.shape), 0, -2)


def _solve(x: Array, y: Array, is_checked: bool) -> Array:
    if not is_large(x):
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.solve(x, y)
        x, y = widened(x), widened(y)
    info, substitute = np.zeros(x.shape[:-2], np.int32), routine("getrs", x)
    solution = _column_major_like(y)
    for at in np.ndindex(info.shape):
        factors, pivots, info[at] = _lu(x[at])
        solution[at] = substitute(factors, pivots, y[at])[0]
    if is_checked:
        _raise_at_first(info, "is singular: pivot {} of its LU factorisation is zero")
    return solution


def solve(x: Array, y: Array, is_checked: bool) -> Array:
    """Solve `x @ result = y`. Unchecked, a singular matrix gives infinities and NaN."""
    return _sharing_one_matrix(_solve, x, y, is_checked)


def inverse(x: Array, is_checked: bool) -> Array:
    return _solve(x, np.broadcast_to(np.eye(x.shape[-1], dtype=x.dtype), x.shape), is_checked)


def _trsm(x: Array, y: Array, upper: bool, has_unit_diagonal: bool) -> Array:
    """BLAS is told which matrices lie by rows, so that none is transposed by a copy."""
    flips_x, flips_y = (not each.flags.f_contiguous for each in (x, y))
    flags = {"lower": upper == flips_x, "trans_a": flips_x != flips_y, "diag": has_unit_diagonal}
    if y.shape[1] == 1:  # which needs no packed copy of the matrix
        flags = {"lower": upper == flips_x, "trans": flips_x, "diag": has_unit_diagonal}
        column: Array = routine("trsv", x, "blas")(x.T if flips_x else x, y[:, 0], **flags)
        return column[:, None]
    trsm = routine("trsm", x, "blas")
    solution: Array = trsm(1, x.T if flips_x else x, y.T if flips_y else y, side=flips_y, **flags)
    return solution.T if flips_y else solution


def _substitute(x: Array, y: Array, upper: bool, has_unit_diagonal: bool) -> Array:
    size = x.shape[-1]
    if x.ndim == 2:
        return _trsm(x, y, upper, has_unit_diagonal)
    solution = y.copy()
    if math.prod(x.shape[:-2]) <= size:
        for at in np.ndindex(x.shape[:-2]):
            solution[at] = _trsm(x[at], y[at], upper, has_unit_diagonal)
        return solution
    for index in reversed(range(size)) if upper else range(size):  # a row of every matrix at once
        row, known = slice(index, index + 1), slice(index + 1, size) if upper else slice(index)
        solution[..., row, :] -= x[..., row, known] @ solution[..., known, :]
        if not has_unit_diagonal:
            solution[..., row, :] /= x[..., row, row]
    return solution


def solve_triangular(x: Array, y: Array, upper: bool, has_unit_diagonal: bool) -> Array:
    return _sharing_one_matrix(_substitute, x, y, upper, has_unit_diagonal)


def _cholesky(x: Array) -> tuple[Array, Array]:
    info, factor = np.zeros(x.shape[:-2], np.int32), None
    if not is_large(x):
        with contextlib.suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(x)
        x = widened(x) if factor is None else x
    if factor is None:
        factor, potrf = _column_major_like(x), routine("potrf", x)
        for at in np.ndindex(info.shape):
            factor[at], info[at] = potrf(x[at], lower=True)
    is_nan = np.isnan(factor.diagonal(0, -2, -1))  # not every LAPACK stops at one
    if np.count_nonzero(is_nan):
        first = np.where(is_nan.any(-1), is_nan.argmax(-1) + 1, 0)
        info = np.where((info == 0) | ((first > 0) & (first < info)), first, info)
    return factor, info


def cholesky(x: Array, is_checked: bool) -> Array:
    """Unchecked, a factor is left unfinished where its matrix stops being positive definite."""
    factor, info = _cholesky(x)
    if is_checked:
        _raise_at_first(info, "is not positive-definite: its leading minor of order {} is not")
    return factor


def indefinite_minors(x: Array) -> Array:
    """For each matrix, the order of the first leading minor that is not positive, or else 0."""
    return _cholesky(x)[1]


def qr(x: Array, is_complete: bool) -> Sequence[Array]:
    if not is_large(x):
        return np.linalg.qr(x, "complete" if is_complete else "reduced")
    import scipy.linalg

    one_thread.limit()
    mode, matrices = "full" if is_complete else "economic", x.reshape(-1, *x.shape[-2:])
    pairs = (scipy.linalg.qr(each, mode=mode, check_finite=False) for each in matrices)
    return [
        np.stack(each).reshape(x.shape[:-2] + each[0].shape) for each in zip(*pairs, strict=True)
    ]


# Iterative factorisations


def where_finite(
    function: Callable[..., Sequence[Array]], x: Array, *args: bool | str, **options: int
) -> Sequence[Array]:
    """The results of `function`, which are all NaN for a matrix that is not finite."""
    has_broken = np.count_nonzero(is_finite := np.isfinite(x)) < x.size
    is_broken = np.asarray(has_broken and ~is_finite.all((-2, -1)))
    try:
        results = function(
            np.where(is_broken[..., None, None], 0, x) if has_broken else x, *args, **options
        )
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"the factorisation failed: {error}") from None
    for result in results if has_broken else ():
        result[is_broken] = np.nan
    return results


def eig(x: Array) -> Sequence[Array]:
    if not np.isfinite(x).all():
        raise RuntimeError("eig needs finite values, but a matrix holds infs or NaNs")
    return where_finite(np.linalg.eig, x)


def _triangle(x: Array, upper: bool) -> Array:
    """Without what is not finite in the other triangle, which LAPACK does not read."""
    return x if np.count_nonzero(np.isfinite(x)) == x.size else np.triu(x) if upper else np.tril(x)


def _each(x: Array, name: str, **options: int) -> list[Array]:
    """The results of a LAPACK routine, stacked."""
    factorise, found = routine(name, x), []
    for at in np.ndindex(x.shape[:-2]):
        *results, info = factorise(x[at], **options)
        if info:
            raise np.linalg.LinAlgError("it did not converge")
        found.append(results)
    stacks = (np.stack(each) for each in zip(*found, strict=True))
    return [each.reshape(x.shape[:-2] + each.shape[1:]) for each in stacks]


def _evd(x: Array) -> str:
    return "heevd" if x.dtype.kind == "c" else "syevd"


def eigh(x: Array, upper: bool) -> Sequence[Array]:
    if is_large(x):
        return where_finite(_each, _triangle(x, upper), _evd(x), lower=not upper)
    return where_finite(np.linalg.eigh, _triangle(x, upper), "U" if upper else "L")


def eigvalsh(x: Array, upper: bool) -> Array:
    if is_large(x):
        return where_finite(_each, _triangle(x, upper), _evd(x), lower=not upper, compute_v=False)[
            0
        ]
    side: Literal["L", "U"] = "U" if upper else "L"
    return where_finite(lambda x: [np.linalg.eigvalsh(x, side)], _triangle(x, upper))[0]


def _refuse_nan(x: Array) -> None:
    if np.count_nonzero(is_nan := np.isnan(x)):
        _raise_at_first(
            np.asarray(is_nan.any((-2, -1))), "has no singular values, since it holds NaN"
        )


def _each_svd(x: Array, **options: int) -> list[Array]:
    query = routine("gesdd_lwork", x)(*x.shape[-2:], **options)[0]
    return _each(x, "gesdd", lwork=math.ceil(query.real * 1.001), **options)


def svd(x: Array, is_full: bool) -> Sequence[Array]:
    _refuse_nan(x)
    if is_large(x):
        return where_finite(_each_svd, x, full_matrices=is_full)
    return where_finite(np.linalg.svd, x, is_full)


def svdvals(x: Array) -> Array:
    _refuse_nan(x)
    if is_large(x):
        return where_finite(_each_svd, x, full_matrices=False, compute_uv=False)[1]
    return where_finite(lambda x: [np.linalg.svd(x, compute_uv=False)], x)[0]


def _adjoint(x: Array) -> Array:
    return x.mT.conj()


def pseudoinverse(x: Array, atol: Array, rtol: Array, is_hermitian: bool) -> Array:
    left, values, right = svd(np.tril(x) + _adjoint(np.tril(x, -1)) if is_hermitian else x, False)
    cutoff = np.maximum(atol[..., None], rtol[..., None] * values[..., :1])
    reciprocals = np.where(values <= cutoff, 0, 1 / values)
    return _adjoint(left * reciprocals[..., None, :] @ right)
