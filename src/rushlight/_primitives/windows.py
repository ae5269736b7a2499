"""Windows that slide over the last dimensions, for convolution, pooling, `unfold` and `fold`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, dense_strides
from rushlight._core.spec import Spec
from rushlight._core.symbolic import computed, is_symbolic
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General

_MAX_LISTED = 2**15  # elements of all windows, up to which their positions are kept in a table


def _larger(first: int, second: int) -> int:
    gap = first - second
    return computed(max, first, second, lowest=1) if is_symbolic(gap) else second + max(gap, 0)


class Sliding(NamedTuple):
    """Along a dimension, tap `k` of window `n` is at `n * stride + k * dilation - padding`."""

    stride: Shape
    padding: Shape
    dilation: Shape

    def padded_size(self, size: Shape, taps: Shape, counts: Shape) -> Shape:
        """Room for the padding in front, the values, and whatever the last window reaches.

        With a stride, a remainder decides which reaches further, and that is not worth a guard.
        """
        return tuple(
            _larger(padding + length, (count - 1) * stride + (width - 1) * dilation + 1)
            for length, width, count, stride, padding, dilation in zip(
                size, taps, counts, *self, strict=True
            )
        )


def _disjoint_parts(taps: Shape, counts: Shape) -> Iterator[tuple[Any, ...]]:
    """Keys that divide a view of windows into few parts, none of which shows an element twice."""
    whole = slice(None)
    for at in np.ndindex(*map(min, taps, counts)):
        choices = [
            (n, whole) if k <= c else (whole, n) for n, k, c in zip(at, taps, counts, strict=True)
        ]
        yield ..., *(tap for tap, _ in choices), *(count for _, count in choices)


class _Windows:
    """Where the windows of arrays of one shape lie. Their own shape is `(..., *taps, *counts)`."""

    def __init__(self, shape: Shape, taps: Shape, counts: Shape, sliding: Sliding) -> None:
        rank = len(taps)
        leading, size = shape[:-rank], shape[-rank:]
        self.shape, self._taps, self._counts = leading + taps + counts, taps, counts
        self._room = leading + sliding.padded_size(size, taps, counts)
        ends = zip(sliding.padding, size, strict=True)
        self._interior: tuple[Any, ...] = ..., *(slice(at, at + length) for at, length in ends)
        steps = dense_strides(self._room)
        moves = zip(steps[-rank:] * 2, sliding.dilation + sliding.stride, strict=True)
        self._steps = *steps[:-rank], *(step * move for step, move in moves)
        self._positions = None
        if max(math.prod(self.shape), math.prod(self._room)) <= _MAX_LISTED:
            self._positions = self._view(np.arange(math.prod(self._room))).ravel()

    def _view(self, padded: Array) -> Array:
        strides = [step * padded.itemsize for step in self._steps]
        return np.ndarray(self.shape, padded.dtype, padded, 0, strides)

    def of(self, x: Array, fill: float = 0) -> Array:
        """The windows of `x` with its padding, which may share its memory."""
        if x.shape == self._room:
            return self._view(np.ascontiguousarray(x))
        padded = np.full(self._room, fill, x.dtype) if fill else np.zeros(self._room, x.dtype)
        padded[self._interior] = x
        return self._view(padded)

    def added(self, windows: Array) -> Array:
        """The transpose of `of`."""
        padded = np.zeros(self._room, windows.dtype)
        if self._positions is not None:
            np.add.at(padded.ravel(), self._positions, windows.ravel())
        else:
            view = self._view(padded)
            for part in _disjoint_parts(self._taps, self._counts):
                shown = view[part]
                shown += windows[part]
        return padded[self._interior]


windows_for = functools.lru_cache(maxsize=64)(_Windows)


def _extract(x: Array, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
    return windows_for(x.shape, taps, counts, sliding).of(x).copy()


def _divided(shape: Shape, rank: int) -> tuple[Shape, Shape, Shape]:
    """The leading sizes of a tensor of windows, its taps and its counts."""
    return shape[: -2 * rank], shape[-2 * rank : -rank], shape[-rank:]


def _overlap_add(x: Array, size: Shape, sliding: Sliding) -> Array:
    leading, taps, counts = _divided(x.shape, len(size))
    return windows_for(leading + size, taps, counts, sliding).added(host.widened(x)).copy()


def _overlap_add_transpose(g: Tensor, x_spec: Spec, size: Shape, sliding: Sliding) -> Tensor:
    return call(extract, g, *_divided(x_spec.shape, len(size))[1:], sliding)


# Copies the windows, from `(..., *size)` to `(..., *taps, *counts)`. Its transpose adds them back.
extract: General = General(
    "extract_windows",
    "x; taps, counts, sliding",
    spec=lambda x, taps, counts, sliding: x.fresh(x.shape[: -len(taps)] + taps + counts),
    compute=_extract,
    derivatives=[
        lambda g, x_spec, taps, sliding: call(overlap_add, g, x_spec.shape[-len(taps) :], sliding)
    ],
    batch=vectorized,
    linearity="joint",
)
overlap_add: General = General(
    "overlap_add",
    "x; size, sliding",
    spec=lambda x, size, sliding: x.fresh(x.shape[: -2 * len(size)] + size),
    compute=_overlap_add,
    derivatives=[_overlap_add_transpose],
    batch=vectorized,
    linearity="joint",
)
