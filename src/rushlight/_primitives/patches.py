"""Copies of the windows over the last dimensions, and the transpose, which adds them back."""

from __future__ import annotations

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General
from rushlight._primitives.windows import Sliding, disjoint_parts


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


# From `(..., *size)` to `(..., *taps, *counts)`.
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
