"""Eigenvalues and singular values, with their vectors.

A vector turns towards another at a rate of one over the gap between their values. Where the gap is
zero, a gradient that comes through the vectors is NaN, even if it is 0: see `quotients`. So the
values, which need no gap, pass their gradient straight to the matrix, and not through the packed
factors. A loss that uses only them has a gradient everywhere.
"""

from __future__ import annotations

import numpy as np

from rushlight._backends.arrays import lapack
from rushlight._core import dtypes
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Rule
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import solving
from rushlight._primitives._matrices import diagonal, on_diagonal, packed, packed_spec, unpacked
from rushlight._primitives.batching import once, vectorized
from rushlight._primitives.families import General
from rushlight._primitives.pointwise import select
from rushlight._primitives.quotients import quotient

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
    """The loss's slope along each phase must be zero, or be cancelled by its `opposite`."""
    if opposite is None:
        depends = slope.abs() > _PHASE_TOLERANCE
    else:
        depends = (slope + opposite).abs() > _PHASE_TOLERANCE * (1 + opposite.abs())
    call(check_phase, depends, vectors)


def eig_shapes(x: Spec) -> tuple[Shape, Shape]:
    return x.shape[-1:], x.shape[-2:]


def _eig_gradient(g: Tensor, out: Tensor, x_spec: Spec) -> Tensor:
    values, vectors = unpacked(out, eig_shapes(x_spec))
    of_values, of_vectors = unpacked(g, eig_shapes(x_spec))
    adjoint = vectors.mH
    turning = adjoint @ of_vectors
    _check_phase(diagonal(turning).imag, None, "eigenvectors")
    turning = turning - (adjoint @ vectors) * diagonal(turning).real.unsqueeze(-2)  # unit length
    middle = _over_gaps(turning, values.conj()) + of_values.diag_embed()
    return call(solving.solve, adjoint, middle @ adjoint, True)


def _eigh_gradient(g: Tensor, out: Tensor, x_spec: Spec) -> Tensor:
    """It is Hermitian, as the input is taken to be."""
    values, vectors = unpacked(out, eig_shapes(x_spec))
    of_values, of_vectors = unpacked(g, eig_shapes(x_spec))
    adjoint = vectors.mH
    turning = adjoint @ of_vectors
    if turning.is_complex():
        _check_phase(diagonal(turning).imag, None, "eigenvectors")
    turning = _over_gaps(turning, values.real)
    return vectors @ ((turning + turning.mH) / 2 + of_values.real.diag_embed()) @ adjoint


def _eig_values_gradient(g: Tensor, whole: Tensor, x_spec: Spec) -> Tensor:
    adjoint = unpacked(whole, eig_shapes(x_spec))[1].mH
    return call(solving.solve, adjoint, g.unsqueeze(-1) * adjoint, True)


def _eigh_values_gradient(g: Tensor, whole: Tensor, x_spec: Spec) -> Tensor:
    _, vectors = unpacked(whole, eig_shapes(x_spec))
    return (vectors * g.unsqueeze(-2)) @ vectors.mH


def svd_shapes(x: Spec, is_full: bool) -> tuple[Shape, Shape, Shape]:
    rows, columns = x.shape[-2:]
    count = min(rows, columns)
    return (rows, rows if is_full else count), (count,), (columns if is_full else count, columns)


def _thin(whole: Tensor, x_spec: Spec, is_full: bool) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V. Vectors that have no singular value are arbitrary, and pass no gradient."""
    left, values, right = unpacked(whole, svd_shapes(x_spec, is_full))
    count = values.shape[-1]
    return left[..., :count], values.real, right[..., :count, :].mH


def _rotation(turning: Tensor, values: Tensor) -> Tensor:
    """The skew-Hermitian part, twice, over the gaps between the squares of the values."""
    sums = select(on_diagonal(turning), 1, values.unsqueeze(-2) + values.unsqueeze(-1))
    rates = _divided(_over_gaps(turning, values), sums)
    return rates + rates.mH


def _relative_phase(left: Tensor, right: Tensor, values: Tensor) -> Tensor:
    """What comes of turning the two vectors of a pair against each other, given both slopes."""
    _check_phase(left, right, "singular vectors")
    # If one slope is zero, the other is rounding error, which a vanishing value would blow up.
    is_tiny = values <= values[..., :1] * dtypes.finfo(values.dtype).eps ** 0.5
    is_noise = is_tiny & ((left == 0) != (right == 0))
    return 0.5j * _divided(select(is_noise, 0, left - right), select(is_noise, 1, values))


def _off_span(vectors: Tensor, of_vectors: Tensor, turning: Tensor, values: Tensor) -> Tensor:
    """What comes of the longer vectors of an oblong matrix leaving their span."""
    return _divided(of_vectors - vectors @ turning, values.unsqueeze(-2))


def _svd_gradient(g: Tensor, out: Tensor, x_spec: Spec, is_full: bool) -> Tensor:
    (u, s, v), (of_u, of_s, of_v) = _thin(out, x_spec, is_full), _thin(g, x_spec, is_full)
    left, right = u.mH @ of_u, v.mH @ of_v
    if g.is_complex():
        of_s = of_s + _relative_phase(diagonal(left).imag, diagonal(right).imag, s)
    middle = _rotation(left, s) * s.unsqueeze(-2) + s.unsqueeze(-1) * _rotation(right, s)
    middle = middle + of_s.diag_embed()
    rows, columns = x_spec.shape[-2:]
    if rows > columns:
        return (u @ middle + _off_span(u, of_u, left, s)) @ v.mH
    if rows < columns:
        return u @ (middle @ v.mH + _off_span(v, of_v, right, s).mH)
    return u @ middle @ v.mH


def _svd_values_gradient(g: Tensor, whole: Tensor, x_spec: Spec, is_full: bool) -> Tensor:
    u, _, v = _thin(whole, x_spec, is_full)
    return (u * g.unsqueeze(-2)) @ v.mH


def _short_vectors_gradient(g: Tensor, whole: Tensor, x_spec: Spec, is_full: bool) -> Tensor:
    """They span everything and cannot leave their span, so a value of 0 does them no harm."""
    u, s, v = _thin(whole, x_spec, is_full)
    if x_spec.shape[-2] > x_spec.shape[-1]:
        return u @ (s.unsqueeze(-1) * _rotation((g @ v).mT, s)) @ v.mT
    return u @ (_rotation(u.mT @ g, s) * s.unsqueeze(-2)) @ v.mT


def _part(name: str, params: str, gradient: Rule) -> General:
    """A copy of `part`, from the factors of `x` packed in `whole`. Its gradient goes to `x`."""
    return General(
        name,
        f"x, part, whole; {params}",
        spec=lambda x, part, *_: part.fresh(),
        compute=lambda x, part, *_: part.copy(),
        derivatives=[gradient, None, None],
        batch=vectorized,
        decompose=lambda x, part, *_: part,
    )


def _values_spec(x: Spec, *params: bool) -> Spec:
    return x.fresh((*x.shape[:-2], min(x.shape[-2:])), x.dtype.to_real())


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
eig = General(
    "linalg_eig_packed",
    "x",
    spec=lambda x: packed_spec(x, eig_shapes(x), x.dtype.to_complex()),
    compute=lambda x: packed(x, lapack.eig(x)),
    derivatives=[_eig_gradient],
    batch=vectorized,
    can_fail=True,
)
eigh: General = General(
    "linalg_eigh_packed",
    "x; upper",
    spec=lambda x, upper: packed_spec(x, eig_shapes(x)),
    compute=lambda x, upper: packed(x, lapack.eigh(x, upper)),
    derivatives=[_eigh_gradient],
    batch=vectorized,
    can_fail=True,
)
svd: General = General(
    "linalg_svd_packed",
    "x; is_full",
    spec=lambda x, is_full: packed_spec(x, svd_shapes(x, is_full)),
    compute=lambda x, is_full: packed(x, lapack.svd(x, is_full)),
    derivatives=[_svd_gradient],
    batch=vectorized,
    can_fail=True,
)
eig_values = _part("eig_values", "", _eig_values_gradient)
eigh_values = _part("eigh_values", "", _eigh_values_gradient)
svd_values = _part("svd_values", "is_full", _svd_values_gradient)
# The square factor of a real oblong matrix. Complex ones share their phases with the other factor.
svd_short_vectors = _part("svd_short_vectors", "is_full", _short_vectors_gradient)
# Values alone are much cheaper, so these two leave the vectors to their rules. That needs sorted
# values, which `eig` does not have.
eigvalsh = General(
    "linalg_eigvalsh",
    "x; upper",
    spec=_values_spec,
    compute=lapack.eigvalsh,
    derivatives=[
        lambda g, x, x_spec, upper: _eigh_values_gradient(g, call(eigh, x, upper), x_spec)
    ],
    batch=vectorized,
    can_fail=True,
)
svdvals = General(
    "linalg_svdvals",
    "x",
    spec=_values_spec,
    compute=lapack.svdvals,
    derivatives=[lambda g, x, x_spec: _svd_values_gradient(g, call(svd, x, False), x_spec, False)],
    batch=vectorized,
    can_fail=True,
)
