"""Determinants, with derivatives of every order that are right at singular matrices.

The usual `det(x) * inv(x).T` fails there. A determinant is a polynomial, so all its derivatives are
one primitive: `cofactors(x, *directions)` is its gradient, differentiated along each direction.
Differentiating that adds one more direction.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.linalg import small_matrices as small
from rushlight._primitives.linalg import solving
from rushlight._primitives.linalg.matrices import with_directions
from rushlight._primitives.multiple_results import MultipleResults

# How many times a determinant may magnify rounding errors, for each of its elements, for the
# inverse to give its cofactors.
_WELL_CONDITIONED = 1e4
_LARGEST_LOG = 709  # whose exponential is finite


def _products_of_others(values: Array) -> Array:
    before, after = np.ones_like(values), np.ones_like(values)
    before[..., 1:] = np.cumprod(values[..., :-1], -1)
    after[..., :-1] = np.cumprod(values[..., :0:-1], -1)[..., ::-1]
    return before * after


def _cofactors_by_svd(x: Array, direction: Array | None = None) -> Array:
    """Cofactors, by the SVD: in its basis, minors are products of singular values."""
    left, values, right = lapack.where_finite(np.linalg.svd, x)
    left, right, identity = left.conj(), right.conj(), np.eye(x.shape[-1], dtype=bool)
    if direction is None:
        inner = identity * _products_of_others(values)[..., None]
    else:
        minors = _products_of_others(np.where(identity, 1, values[..., None, :]))
        minors, turned = np.where(identity, 0, minors), left.mT @ direction @ right.mT
        inner = identity * (minors @ turned.diagonal(0, -2, -1)[..., None]) - minors * turned.mT
    phase = np.conj(np.linalg.det(left) * np.linalg.det(right))
    return phase[..., None, None] * (left @ inner @ right)


def _plain_cofactors(x: Array) -> Array:
    """The inverse times the determinant, which is applied in halves if it is out of range."""
    inverse, determinant = lapack.inverse(x.mT, False), lapack.determinant(x)
    size = np.log(np.abs(determinant))
    if (np.abs(size) < _LARGEST_LOG).all():
        result = inverse * determinant[..., None, None]
    else:
        sign, size = lapack.log_determinant(x)
        half = np.exp(np.minimum(size / 2, _LARGEST_LOG))[..., None, None]
        result = inverse * (sign[..., None, None] * half) * half
    is_sound = np.abs(x * inverse).sum((-2, -1)) < _WELL_CONDITIONED * x.shape[-1] ** 2
    is_doubtful = ~(is_sound & np.isfinite(size))
    if is_doubtful.any():
        result[is_doubtful] = _cofactors_by_svd(lapack.widened(x[is_doubtful]))
    return result


def _largest(x: Array) -> Array:
    largest = np.abs(x).max((-2, -1), keepdims=True)
    return np.where(largest == 0, 1, largest)


def _cofactors(x: Array, *directions: Array) -> Array:
    if len(directions) >= x.shape[-1] or not x.size:  # beyond the degree of the polynomial
        return np.zeros_like(x)
    if not directions:
        return _plain_cofactors(x if lapack.is_large(x) else lapack.widened(x))
    x = lapack.widened(x)
    if len(directions) == 1:
        return _cofactors_by_svd(x, *directions)
    # A determinant is linear in each row, so a derivative is a sum with one row replaced at a time.
    *others, last = directions
    scale, total = _largest(last) / _largest(x), np.zeros_like(x)
    for is_row in np.eye(x.shape[-1], dtype=bool)[..., None]:
        kept = [np.where(is_row, 0, each) for each in others]
        total += np.where(is_row, 0, _cofactors(np.where(is_row, last / scale, x), *kept))
    return np.where(last.any((-2, -1), keepdims=True), total * scale, 0)


def _one_more_direction(g: Tensor, x: Tensor, *directions: Tensor) -> Tensor:
    return call(cofactors, x, *directions, g.conj()).conj()


def _det_gradient(g: Tensor, x: Tensor) -> Tensor:
    return g[..., None, None] * call(cofactors, x).conj()


def _slogdet_gradient(g: Sequence[Tensor], x: Tensor, out: Sequence[Tensor]) -> Tensor:
    (sign, _), (of_sign, slope) = out, g
    if x.is_complex():
        slope = slope + 1j * (sign.conj() * of_sign).imag
    return slope[..., None, None] * call(solving.inverse, x, False).mH


cofactors = with_directions(
    "linalg_cofactors",
    _one_more_direction,
    **small.with_formula(small.cofactors, _cofactors, most=3, least=1),
)
det = General(
    "linalg_det",
    "x",
    spec=lambda x: x.fresh(x.shape[:-2]),
    **small.with_formula(small.determinant, lapack.determinant),
    derivatives=[_det_gradient],
    batch=vectorized,
    calls_blas=True,
)
slogdet = MultipleResults(
    "linalg_slogdet",
    "x",
    spec=lambda x: (x.fresh(x.shape[:-2]), x.fresh(x.shape[:-2], x.dtype.to_real())),
    compute=lapack.log_determinant,
    derivatives=[_slogdet_gradient],
    batch=vectorized,
    calls_blas=True,
)
