"""Where each window has its largest value. Max pooling is a `gather` at those positions."""

from __future__ import annotations

import math

import numpy as np

from rushlight.arrays import host
from rushlight.core import dtypes
from rushlight.core.geometry import Shape, dense_strides
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array
from rushlight.primitives.families import General, require_kind
from rushlight.primitives.windows import Sliding


def _spec(x: Spec, taps: Shape, counts: Shape, sliding: Sliding) -> Spec:
    require_kind("max pooling", x.dtype, "if")
    return x.fresh(x.shape[: -len(taps)] + counts, dtypes.int64)


def _tap_positions(size: Shape, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
    """For each window, where in the flattened values its taps are.

    Padding ties with the lowest value, so a tap in front of the values names the first among them.
    """
    grid, rank = np.indices(counts + taps, sparse=True), len(taps)
    positions = np.zeros((), np.int64)
    for dim, (stride, padding, dilation) in enumerate(zip(*sliding, strict=True)):
        at = grid[dim] * stride + grid[rank + dim] * dilation - padding
        inside = np.minimum(np.where(at < 0, at % dilation, at), size[dim] - 1)
        positions = positions + inside * dense_strides(size)[dim]
    return positions.reshape(math.prod(counts), math.prod(taps))


def _argmax(x: Array, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
    x, rank = host.widened(x), len(taps)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    windows = sliding.windows(sliding.padded(x, taps, counts, lowest), taps, counts)
    table = _tap_positions(x.shape[-rank:], taps, counts, sliding)
    rows = windows.reshape(*x.shape[:-rank], *table.shape[::-1])
    chosen = rows.argmax(-2) + np.arange(0, table.size, table.shape[1])
    return table.take(chosen).reshape(x.shape[:-rank] + counts)


# Over the last dimensions. A position counts along those dimensions, flattened.
argmax_pool = General(
    "argmax_pool", "x; taps, counts, sliding", spec=_spec, compute=_argmax, derivatives=[None]
)
