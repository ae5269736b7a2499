"""Eigenvalues and singular values, with their vectors.

A vector turns towards another at a rate of one over the gap between their values. Where the gap is
zero, a gradient that comes through the vectors is NaN, even if it is 0: see `safe_division`. So the
values, which need no gap, pass their gradient straight to the matrix, and not through the
factorisation. A loss that uses only them has a gradient everywhere.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.primitive import Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import once, vectorized
from rushlight._primitives.families import General
from rushlight._primitives.linalg import jacobi, solving
from rushlight._primitives.linalg.matrices import column_major, diagonal, diagonal_spec, on_diagonal
from rushlight._primitives.multiple_results import MultipleResults
from rushlight._primitives.pointwise import select
from rushlight._primitives.safe_division import quotient

_PHASE_TOLERANCE = 1e-2


def _divided(g: Tensor, divisor: Tensor) -> Tensor:
    return quotient(g, 1, divisor)


def _over_gaps(matrices: Tensor, values: Tensor) -> Tensor:
    """Element (i, j) over `values[j] - values[i]`, with zeros on the diagonal."""
    is_own = on_diagonal(matrices)
    gaps = select(is_own, 1, values.unsqueeze(-2) - values.unsqueeze(-1))
    return _divided(select(is_own, 0, matrices), gaps)


def _refuse_phase(depends: Array, vectors: str) -> Array:
    if depends.any():
        raise RuntimeError(
            f"complex {vectors} are defined only up to a phase, and the loss depends on that "
            "phase, so its gradient is ill-defined. Use them through abs(), a projector or "
            "another form in which the phase cancels"
        )
    return np.array(True)


def _check_phase(slope: Tensor, opposite: Tensor | None, vectors: str) -> None:
    """Raise unless the loss's slope along each phase is zero, or is cancelled by `opposite`."""
    if opposite is None:
        depends = slope.abs() > _PHASE_TOLERANCE
    else:
        depends = (slope + opposite).abs() > _PHASE_TOLERANCE * (1 + opposite.abs())
    call(check_phase, depends, vectors)


def _eig_specs(x: Spec) -> tuple[Spec, Spec]:
    dtype = x.dtype.to_complex()
    return diagonal_spec(x, dtype), column_major(x, dtype=dtype)


def _eig_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    (values, vectors), (of_values, of_vectors) = out, g
    adjoint = vectors.mH
    turning = adjoint @ of_vectors
    _check_phase(diagonal(turning).imag, None, "eigenvectors")
    turning = turning - (adjoint @ vectors) * diagonal(turning).real.unsqueeze(-2)  # unit length
    middle = _over_gaps(turning, values.conj()) + of_values.diag_embed()
    return call(solving.solve, adjoint, middle @ adjoint, True)


def _eigh_gradient(g: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    """The gradient, which is Hermitian, as the input is taken to be."""
    (values, vectors), (of_values, of_vectors) = out, g
    adjoint = vectors.mH
    turning = adjoint @ of_vectors
    if turning.is_complex():
        _check_phase(diagonal(turning).imag, None, "eigenvectors")
    turning = _over_gaps(turning, values)
    return vectors @ ((turning + turning.mH) / 2 + of_values.diag_embed()) @ adjoint


def _eig_values_gradient(g: Tensor, vectors: Tensor) -> Tensor:
    adjoint = vectors.mH
    return call(solving.solve, adjoint, g.unsqueeze(-1) * adjoint, True)


def _eigh_values_gradient(g: Tensor, vectors: Tensor) -> Tensor:
    return (vectors * g.unsqueeze(-2)) @ vectors.mH


def _svd_specs(x: Spec, is_full: bool) -> tuple[Spec, Spec, Spec]:
    rows, columns = x.shape[-2:]
    count = min(rows, columns)
    u = column_major(x, (rows, rows if is_full else count))
    return u, _values_spec(x), column_major(x, (columns if is_full else count, columns))


def _thin(u: Tensor, s: Tensor, vh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V. Vectors that have no singular value are arbitrary, and pass no gradient."""
    count = s.shape[-1]
    return u[..., :count], s, vh[..., :count, :].mH


def _rotation(turning: Tensor, values: Tensor) -> Tensor:
    """The skew-Hermitian part, twice, over the gaps between the squares of the values."""
    sums = select(on_diagonal(turning), 1, values.unsqueeze(-2) + values.unsqueeze(-1))
    rates = _divided(_over_gaps(turning, values), sums)
    return rates + rates.mH


def _relative_phase(left: Tensor, right: Tensor, values: Tensor) -> Tensor:
    """The gradient's term for the relative phase of each pair of vectors, from both slopes."""
    _check_phase(left, right, "singular vectors")
    # If one slope is zero, the other is rounding error, which a vanishing value would blow up.
    is_tiny = values <= values[..., :1] * dtypes.finfo(values.dtype).eps ** 0.5
    is_noise = is_tiny & ((left == 0) != (right == 0))
    return 0.5j * _divided(select(is_noise, 0, left - right), select(is_noise, 1, values))


def _off_span(vectors: Tensor, of_vectors: Tensor, turning: Tensor, values: Tensor) -> Tensor:
    """The gradient's term for the longer vectors of an oblong matrix leaving their span."""
    return _divided(of_vectors - vectors @ turning, values.unsqueeze(-2))


def _svd_gradient(g: Sequence[Tensor], out: Sequence[Tensor], x_spec: Spec) -> Tensor:
    (u, s, v), (of_u, of_s, of_v) = _thin(*out), _thin(*g)
    left, right = u.mH @ of_u, v.mH @ of_v
    if u.is_complex():
        of_s = of_s + _relative_phase(diagonal(left).imag, diagonal(right).imag, s)
    middle = _rotation(left, s) * s.unsqueeze(-2) + s.unsqueeze(-1) * _rotation(right, s)
    middle = middle + of_s.diag_embed()
    rows, columns = x_spec.shape[-2:]
    if rows > columns:
        return (u @ middle + _off_span(u, of_u, left, s)) @ v.mH
    if rows < columns:
        return u @ (middle @ v.mH + _off_span(v, of_v, right, s).mH)
    return u @ middle @ v.mH


def _svd_values_gradient(g: Tensor, u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    count = s._spec_.shape[-1]
    u = u if u._spec_.shape[-1] == count else u[..., :count]
    vh = vh if vh._spec_.shape[-2] == count else vh[..., :count, :]
    return (u * g.unsqueeze(-2)) @ vh


def _short_vectors_gradient(g: Tensor, u: Tensor, s: Tensor, vh: Tensor, x_spec: Spec) -> Tensor:
    """The gradient through the square factor. It has no `_off_span`, so a value may be 0."""
    u, s, v = _thin(u, s, vh)
    if x_spec.shape[-2] > x_spec.shape[-1]:
        return u @ (s.unsqueeze(-1) * _rotation((g @ v).mT, s)) @ v.mT
    return u @ (_rotation(u.mT @ g, s) * s.unsqueeze(-2)) @ v.mT


def _bypass(name: str, factors: str, gradient: Rule) -> General:
    """A copy of `part`, a factor of `x`, whose gradient goes straight to `x`."""
    return General(
        name,
        f"x, part, {factors}",
        spec=lambda x, part, *_: part.fresh(),
        compute=lambda x, part, *_: part.copy(),
        derivatives=[gradient, None, *(None for _ in factors.split())],
        batch=vectorized,
        calls_blas=True,
        decompose=lambda x, part, *_: part,
    )


def _values_spec(x: Spec, *params: bool) -> Spec:
    return diagonal_spec(x, x.dtype.to_real())


check_phase = General(
    "check_phase",
    "depends; vectors",
    spec=lambda depends, vectors: depends.fresh(()),
    compute=_refuse_phase,
    derivatives=[None],
    can_fail=True,
    is_advisory=True,
    batch=once,
)
eig = MultipleResults(
    "linalg_eig",
    "x",
    spec=_eig_specs,
    compute=lapack.eig,
    derivatives=[_eig_gradient],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
eigh = MultipleResults(
    "linalg_eigh",
    "x; upper",
    spec=lambda x, upper: (_values_spec(x), column_major(x)),
    **jacobi.kernels(jacobi.eigh, lapack.eigh),
    derivatives=[_eigh_gradient],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
svd = MultipleResults(
    "linalg_svd",
    "x; is_full",
    spec=_svd_specs,
    **jacobi.kernels(jacobi.svd, lapack.svd),
    derivatives=[_svd_gradient],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
eig_values = _bypass("eig_values", "vectors", _eig_values_gradient)
eigh_values = _bypass("eigh_values", "vectors", _eigh_values_gradient)
svd_values = _bypass("svd_values", "u, s, vh", _svd_values_gradient)
# The square factor of a real oblong matrix. Complex ones share their phases with the other factor.
svd_short_vectors = _bypass("svd_short_vectors", "u, s, vh", _short_vectors_gradient)
# Values alone are much cheaper, so these two leave the vectors to their rules. That needs sorted
# values, which `eig` does not have.
eigvalsh = General(
    "linalg_eigvalsh",
    "x; upper",
    spec=_values_spec,
    **jacobi.kernels(jacobi.eigvalsh, lapack.eigvalsh),
    derivatives=[lambda g, x, upper: _eigh_values_gradient(g, eigh.as_views(x, upper)[1])],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
svdvals = General(
    "linalg_svdvals",
    "x",
    spec=_values_spec,
    **jacobi.kernels(jacobi.svdvals, lapack.svdvals),
    derivatives=[lambda g, x: _svd_values_gradient(g, *svd.as_views(x, False))],
    batch=vectorized,
    calls_blas=True,
    can_fail=True,
)
