"""The matrix exponential.

All its derivatives are one primitive: `matrix_exp(x, *directions)` is the exponential,
differentiated along each direction. Differentiating that adds one more direction.
"""

from __future__ import annotations

import math

import numpy as np

from rushlight._backends.arrays import host, lapack
from rushlight._core.dispatch import call
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.linalg.matrices import with_directions

# Padé's approximation of degree 13 is exact in double precision up to this norm (Higham, 2005).
_REACH = 5.37
_PADE = [math.comb(13, power) / math.perm(26, power) for power in range(14)]


def _norms(x: Array) -> Array:
    return np.abs(x).sum(-2, keepdims=True).max(-1, keepdims=True)


def _pade(x: Array) -> Array:
    second = x @ x
    fourth = second @ second
    sixth, identity = fourth @ second, np.eye(x.shape[-1])

    def in_squares(c: list[float]) -> Array:
        low = c[0] * identity + c[1] * second + c[2] * fourth + c[3] * sixth
        return low + sixth @ (c[4] * second + c[5] * fourth + c[6] * sixth)

    even, odd = in_squares(_PADE[::2]), x @ in_squares(_PADE[1::2])
    return np.linalg.solve(even - odd, even + odd)


def _scale_and_square(x: Array) -> list[Array]:
    halvings = np.frexp(_norms(x) / _REACH)[1].clip(0)
    result = _pade(x * 0.5**halvings)
    for done in range(halvings.max()):
        result = np.where(done < halvings, result @ result, result)
    return [result]


def _exponential(x: Array, *directions: Array) -> Array:
    """The exponential, or a derivative: a corner of that of `[[x, direction], [0, x]]`."""
    if not x.size:
        return x.copy()
    x, size = lapack.widened(host.widened(x)), x.shape[-1]
    if not directions:
        return lapack.where_finite(_scale_and_square, x)[0]
    *others, last = (lapack.widened(host.widened(each)) for each in directions)
    length, zeros = _norms(last), np.zeros_like(x)
    unit = last / np.where(length == 0, 1, length)  # a long one would cost halvings, and so digits
    doubled = (np.block([[each, zeros], [zeros, each]]) for each in others)
    return _exponential(np.block([[x, unit], [zeros, x]]), *doubled)[..., :size, size:] * length


def _one_more_direction(g: Tensor, x: Tensor, *directions: Tensor) -> Tensor:
    return call(matrix_exp, x.mH, *(each.mH for each in directions), g)


matrix_exp = with_directions("linalg_matrix_exp", _one_more_direction, compute=_exponential)
