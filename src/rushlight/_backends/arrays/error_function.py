"""The error function and its relatives in float32, to within 3 units in the last place.

Each is a table of values and slopes at evenly spaced nodes, built at first use. A value is the
nearest node's, corrected for the distance to it. In a tail the logarithm is nearly straight, so
there the correction is a factor, which keeps the relative accuracy down to the smallest floats.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from rushlight._backends.tuning import LOOKUP_BLOCK
from rushlight._core.tensor import Array

_HALF = np.array(0.5, np.float32)


class LookupTable:
    """A function that is constant, in float32, outside `low` to `high`."""

    def __init__(
        self,
        function: Callable[[float], float],
        slope: Callable[[Array], Array],
        low: float,
        high: float,
        spacing: float,
        has_tail: bool,
    ) -> None:
        self._function, self._slope, self._has_tail = function, slope, has_tail
        self._low, self._high, self._spacing = np.float32(low), np.float32(high), spacing
        # Adding this rounds to a multiple of the spacing, and the sum's bits then count nodes.
        self._rounder = np.array(1.5 * 2**23 * spacing, np.float32)
        self._first_bits = np.array(self._rounder + self._low).view(np.int32)

    @functools.cached_property
    def _nodes(self) -> tuple[Array, Array]:
        low, high, spacing = float(self._low), float(self._high), self._spacing
        nodes = np.arange(low, high + spacing, spacing)
        values = np.fromiter(map(self._function, nodes), np.float64, len(nodes))
        slopes = self._slope(nodes) / (values if self._has_tail else 1)
        return values.astype(np.float32), slopes.astype(np.float32)

    def __call__(self, x: Array) -> Array:
        result = np.empty(x.shape, np.float32)
        flat, flat_result = x.reshape(-1), result.reshape(-1)
        for start in range(0, x.size, LOOKUP_BLOCK):
            block = slice(start, start + LOOKUP_BLOCK)
            self._evaluate(flat[block], flat_result[block])
        return result

    def _evaluate(self, x: Array, out: Array) -> None:
        values, slopes = self._nodes
        step = x.clip(self._low, self._high)
        node = step + self._rounder
        positions = (node.view(np.int32) - self._first_bits).astype(np.intp)
        node -= self._rounder
        step -= node
        # The position of a NaN is anywhere, and its step makes the result NaN.
        step *= slopes.take(positions, None, node, "clip")
        values.take(positions, None, out, "clip")
        if self._has_tail:  # `expm1` of the step, to second order
            np.multiply(step, _HALF, node)
            node *= step
            step += node
            step *= out
        out += step


def _erf_slope(x: Array) -> Array:
    return np.asarray(2 / math.sqrt(math.pi) * np.exp(-x * x))


_positive_erf = LookupTable(math.erf, _erf_slope, 0, 4, 2**-12, has_tail=False)
erfc = LookupTable(math.erfc, lambda x: -_erf_slope(x), -4, 10.25, 2**-12, has_tail=True)
normal_cdf = LookupTable(
    lambda x: math.erfc(x * -math.sqrt(0.5)) / 2,
    lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    -14.5,
    5.5,
    2**-11,
    has_tail=True,
)


def erf(x: Array) -> Array:
    size = _positive_erf(np.abs(x))
    return np.copysign(size, x, size)
