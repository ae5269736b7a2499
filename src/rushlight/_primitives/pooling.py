"""Where each window has its largest value. Max pooling is a `gather` at those positions."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import dtypes
from rushlight._core.geometry import Shape, dense_strides, replaced
from rushlight._core.patterns import has_symbols
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import is_symbolic
from rushlight._core.tensor import Array
from rushlight._primitives.batching import vectorized
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.windows import Sliding, windows_for

if TYPE_CHECKING:
    from rushlight._backends.native.launch import Job
    from rushlight._compiler.ir import Ref
    from rushlight._compiler.passes.maxima import MaximaBuilder

_MIN_NATIVE = 2**14  # elements; fewer are not worth building the C for
_MAX_TABLE = 2**22
_MAX_UNROLLED = 4  # taps along one dimension of a generated loop
_LONG_WINDOW = 32  # taps; NumPy is quicker at a single window of this many


def _spec(x: Spec, taps: Shape, counts: Shape, sliding: Sliding) -> Spec:
    require_kind("max pooling", x.dtype, "if")
    return x.fresh(x.shape[: -len(taps)] + counts, dtypes.int64)


def tap_positions(size: Shape, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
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
    windows = windows_for(x.shape, taps, counts, sliding).of(x, lowest)
    table = _table(x.shape[-rank:], taps, counts, sliding)
    rows = windows.reshape(x.shape[:-rank] + table.shape)
    return table[rows.argmax(-2), np.arange(table.shape[1])].reshape(x.shape[:-rank] + counts)


@functools.lru_cache(16)  # and not one for each plan, since a table is as large as an image
def _table(size: Shape, taps: Shape, counts: Shape, sliding: Sliding) -> Array:
    """`tap_positions`, with a row for each tap."""
    dtype = np.int32 if math.prod(size) <= _MAX_TABLE else np.int64
    return np.ascontiguousarray(tap_positions(size, taps, counts, sliding).T, dtype)


def native_job(plan: Plan) -> tuple[Job, Array] | None:
    """The same work for the C kernel, if it can do it, and the table that it reads."""
    from rushlight._backends.native.convolutions import ArgmaxPool

    (x,), (taps, counts, sliding) = plan.operands, plan.params
    size, windows = x.shape[-len(taps) :], math.prod(counts)
    plane = math.prod(size)
    if x.dtype not in (dtypes.float32, dtypes.float64) or not x.numel:
        return None
    if max(windows * math.prod(taps), plane) > _MAX_TABLE or max(sliding.dilation) > 1:
        return None  # with gaps between taps, the value nearest to the padding may be in no tap
    if windows == 1 and math.prod(taps) >= _LONG_WINDOW:
        return None
    table = _table(size, taps, counts, sliding)
    return ArgmaxPool(x.dtype.itemsize, x.numel // plane, plane, windows, len(table)), table


def _kernel(plan: Plan) -> Kernel:
    conform, params = host.conformer(plan.spec), plan.params
    kernel = lambda x: conform(_argmax(x, *params))
    if plan.operands[0].numel < _MIN_NATIVE or (planned := native_job(plan)) is None:
        return kernel
    from rushlight._backends.native.eager import EagerKernel

    size = plan.operands[0].shape[-len(params[0]) :]
    arrange = lambda x: (np.ascontiguousarray(x), _table(size, *params))
    return EagerKernel(planned[0], plan.spec, kernel, arrange)


def _tap_by_tap(b: MaximaBuilder, x: Ref, taps: Shape, counts: Shape, sliding: Sliding) -> Ref:
    """For windows that lie within the values. One dimension at a time, which keeps loops long."""
    rank, size = len(taps), x.shape[-len(taps) :]
    best, shift = x, b.number(0, x.dtype).expanded(x.shape)  # floats hold so few positions
    for at in reversed(range(rank)):
        window = at - rank, counts[at], sliding.stride[at], taps[at]
        moves = (b.number(tap * dense_strides(size)[at], x.dtype) for tap in range(taps[at]))
        shifts = [b.added(x, y) for x, y in zip(_taps_of(shift, *window), moves, strict=True)]
        best, shift = b.first_maximum(_taps_of(best, *window), shifts)
    corners = tap_positions(size, (1,) * rank, counts, sliding).reshape(counts)
    positions = b.added(shift, b.constant(corners.astype(x.dtype._numpy)))
    return b.positions_in(x, math.prod(size), b.cast(positions, dtypes.int64), best)


def _taps_of(x: Ref, dim: int, count: int, stride: int, taps: int) -> list[Ref]:
    dim, step = dim % len(x.shape), x.strides[dim]
    first = x.laid(replaced(x.shape, dim, count), replaced(x.strides, dim, step * stride))
    return [first._replace(offset=x.offset + tap * step) for tap in range(taps)]


def _lower(
    b: MaximaBuilder, plan: Plan, x: Ref, taps: Shape, counts: Shape, sliding: Sliding
) -> Ref | None:
    if (
        has_symbols(plan.params)
        or is_symbolic(*x.shape[2:])
        or (planned := native_job(plan)) is None
    ):
        return None
    size = x.shape[-len(taps) :]
    ends = [
        (n - 1) * step + width for n, step, width in zip(counts, sliding.stride, taps, strict=True)
    ]
    is_within = not any(sliding.padding) and all(map(operator.le, ends, size))
    if is_within and 1 < max(taps) <= _MAX_UNROLLED:
        return _tap_by_tap(b, x, taps, counts, sliding)
    positions = b.library_call(planned[0], [b.contiguous(x), b.constant(planned[1])], plan.spec)
    return b.positions_in(x, math.prod(size), positions)


# Over the last dimensions. A position counts along those dimensions, flattened.
argmax_pool = General(
    "argmax_pool",
    "x; taps, counts, sliding",
    spec=_spec,
    specialise=_kernel,
    derivatives=[None],
    batch=vectorized,
    lower=_lower,
)
