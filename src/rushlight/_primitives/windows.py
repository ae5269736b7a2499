"""Windows that slide over the last dimensions, for convolution, pooling, `unfold` and `fold`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.spec import Spec
from rushlight._core.symbolic import computed, is_symbolic
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General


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

    def interior(self, size: Shape) -> tuple[Any, ...]:
        """The key that takes the values out of a padded array."""
        return ..., *(slice(at, at + n) for at, n in zip(self.padding, size, strict=True))

    def padded(self, x: Array, taps: Shape, counts: Shape, fill: Any) -> Array:
        leading, size = x.shape[: -len(taps)], x.shape[-len(taps) :]
        room = self.padded_size(size, taps, counts)
        if room == size:
            return x
        result = np.full(leading + room, fill, x.dtype)
        result[self.interior(size)] = x
        return result

    def windows(self, padded: Array, taps: Shape, counts: Shape) -> Array:
        """A view of shape `(..., *taps, *counts)`."""
        rank = len(taps)
        steps = padded.strides[-rank:] * 2
        strides = [step * n for step, n in zip(steps, self.dilation + self.stride, strict=True)]
        return np.lib.stride_tricks.as_strided(
            padded, padded.shape[:-rank] + taps + counts, (*padded.strides[:-rank], *strides)
        )


def disjoint_parts(taps: Shape, counts: Shape) -> Iterator[tuple[Any, ...]]:
    """Keys that divide a view of windows into few parts, none of which shows an element twice."""
    whole = slice(None)
    for at in np.ndindex(*map(min, taps, counts)):
        choices = [
            (n, whole) if k <= c else (whole, n) for n, k, c in zip(at, taps, counts, strict=True)
        ]
        yield ..., *(tap for tap, _ in choices), *(count for _, count in choices)


def _extract(x: Array, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
    return sliding.windows(sliding.padded(x, taps, counts, 0), taps, counts).copy()


def _divided(shape: Shape, rank: int) -> tuple[Shape, Shape, Shape]:
    """The leading sizes of a tensor of windows, its taps and its counts."""
    return shape[: -2 * rank], shape[-2 * rank : -rank], shape[-rank:]


def _overlap_add(x: Array, size: Shape, sliding: Sliding) -> Array:
    x, (leading, taps, counts) = host.widened(x), _divided(x.shape, len(size))
    padded = np.zeros(leading + sliding.padded_size(size, taps, counts), x.dtype)
    windows = sliding.windows(padded, taps, counts)
    for part in disjoint_parts(taps, counts):
        shown = windows[part]
        shown += x[part]
    return padded[sliding.interior(size)].copy()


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
