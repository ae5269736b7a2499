"""Recognises gradients that are given in the coordinates of a tangent space.

Code for rotations stores a unit quaternion, and pads its three-dimensional gradient with a zero.
That is no derivative by the stored numbers, and only the code's own operations give it a meaning.
"""

from __future__ import annotations

import numpy as np

from rushlight._core.tensor import Array
from rushlight._tools.check.differences import random_like
from rushlight._tools.check.harness import array_of
from rushlight._tools.check.slopes import Slopes

_LONGEST = 16  # coordinates of one element


def _has_unit_part(x: Array) -> bool:
    """Whether the same adjacent coordinates of every element have a norm of 1."""
    if not x.ndim or not x.size or not 2 <= x.shape[-1] <= _LONGEST:
        return False
    squares = np.abs(x) ** 2
    spans = ((i, j) for i in range(x.shape[-1]) for j in range(i + 2, x.shape[-1] + 1))
    return any(np.allclose(squares[..., i:j].sum(-1), 1, 0, 1e-5) for i, j in spans)


def is_in_tangent_space(slopes: Slopes, variable: int) -> bool:
    """Whether it pads that variable's gradient so, or drops the padding of one that it is given."""
    harness = slopes.harness
    outputs = list(map(array_of, harness.compared(harness.traced)))

    def gradient(weights: list[Array]) -> Array:
        found = slopes.backward(harness.generic_point, weights)[variable]
        return np.zeros(1) if found is None else found

    is_on_one = _has_unit_part(slopes.point[variable])
    if not (is_on_one or any(map(_has_unit_part, outputs))):
        return False
    plain = gradient([random_like(harness.rng, y.shape, False) for y in outputs])
    if not plain.any():
        return False
    if is_on_one:
        *others, last = map(np.any, plain.reshape(-1, plain.shape[-1]).T)
        if not last and sum(others) > len(others) / 2:
            return True
    padding = [np.zeros(y.shape) for y in outputs]
    for y, each in zip(outputs, padding, strict=True):
        if _has_unit_part(y):
            each[..., -1] = 1
    return any(each.any() for each in padding) and not gradient(padding).any()
