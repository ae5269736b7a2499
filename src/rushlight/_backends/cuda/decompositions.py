"""Rewrites the primitives that have no kernel on a GPU in simpler ones, for their values only.

argmax(x, dim)  ->  amin(where((x == amax(x, dim)) | isnan(x), arange(n), n), dim)
"""

from __future__ import annotations

import math

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, replaced
from rushlight._core.primitive import Primitive, Rule
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Tensor
from rushlight._ops import interop
from rushlight._primitives import (
    convolution,
    copies,
    distributions,
    pooling,
    random,
    resampling,
    sorting,
    views,
    windows,
)
from rushlight._primitives.pointwise import select
from rushlight._primitives.windows import Sliding


def _positions(shape: Shape, dim: int, home: device) -> Tensor:
    return call(copies.arange, shape[dim], home).view(replaced([1] * len(shape), dim, shape[dim]))


def _wide(x: Tensor) -> Tensor:
    return x.to(dtypes.for_arithmetic(x.dtype))


# Windows


def _padded(x: Tensor, room: Shape, padding: Shape, fill: float) -> Tensor:
    for dim, length, before in zip(range(-len(room), 0), room, padding, strict=True):
        if length != x.shape[dim]:
            whole = x.new_full(replaced(x.shape, x.ndim + dim, length), fill)
            x = whole.slice_scatter(x, dim, before, before + x.shape[dim])
    return x


def _windows(x: Tensor, taps: Shape, counts: Shape, sliding: Sliding, fill: float = 0) -> Tensor:
    """A view of shape `(..., *taps, *counts)`."""
    rank = len(taps)
    x = _padded(x, sliding.padded_size(x.shape[-rank:], taps, counts), sliding.padding, fill)
    steps = zip(x._spec_.strides[-rank:] * 2, sliding.dilation + sliding.stride, strict=True)
    strides = (*x._spec_.strides[:-rank], *(step * times for step, times in steps))
    return call(views.as_strided, x, (*x.shape[:-rank], *taps, *counts), strides, 0)


def _overlap_add(x: Tensor, size: Shape, sliding: Sliding) -> Tensor:
    """Add up overlapping windows by gathering, so that no two threads add to one place."""
    x, rank = _wide(x), len(size)
    for axis, (length, stride, padding, dilation) in enumerate(zip(size, *sliding, strict=True)):
        left = rank - axis  # the dimensions are now (..., *taps left, *values made, *counts left)
        x = x.movedim((-rank - left, -left), (-2, -1))
        taps, count = x.shape[-2:]
        tap = np.arange(taps)[:, None]
        window, rest = np.divmod(np.arange(length) + padding - tap * dilation, stride)
        is_shown = interop.adopt((rest == 0) & (window >= 0) & (window < count), x.device)
        index = interop.adopt(window.clip(0, count - 1), x.device)
        terms = select(is_shown, x.gather(-1, index.expand(*x.shape[:-1], length)), 0)
        x = terms.sum(-2).movedim(-1, -left)
    return x


def _columns(x: Tensor, taps: Shape, counts: Shape, sliding: Sliding, groups: int) -> Tensor:
    """For each group, a matrix with a column for each window of each sample."""
    windows = _windows(_wide(x), taps, counts, sliding).movedim(0, 1 + len(taps))
    return windows.reshape(groups, -1, len(x) * math.prod(counts))


def _matrices(x: Tensor, groups: int) -> Tensor:
    return _wide(x).reshape(groups, len(x) // groups, -1)


def _convolution(x: Tensor, w: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    y = _matrices(w, groups) @ _columns(x, tuple(w.shape[2:]), size, sliding, groups)
    return y.view(len(w), len(x), *size).transpose(0, 1)


def _to_input(y: Tensor, w: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    columns = _matrices(w, groups).mT @ _matrices(y.transpose(0, 1), groups)
    windows = columns.view(groups * w.shape[1], *w.shape[2:], len(y), *y.shape[2:])
    return _overlap_add(windows.movedim(1 + len(size), 0), size, sliding)


def _to_weight(x: Tensor, y: Tensor, size: Shape, sliding: Sliding, groups: int) -> Tensor:
    columns = _columns(x, size, tuple(y.shape[2:]), sliding, groups)
    return _matrices(y.transpose(0, 1), groups) @ columns.mT


def _argmax_pool(x: Tensor, taps: Shape, counts: Shape, sliding: Sliding) -> Tensor:
    rank = len(taps)
    lowest = -math.inf if x.is_floating_point() else dtypes.iinfo(x.dtype).min
    rows = _windows(x, taps, counts, sliding, lowest).reshape(
        -1, math.prod(taps), math.prod(counts)
    )
    table = pooling.tap_positions(tuple(x.shape[-rank:]), taps, counts, sliding)
    return interop.adopt(table.T, x.device).expand(rows.shape).gather(1, rows.argmax(1, True))


def _resample(x: Tensor, dim: int, map: resampling.Map, transposed: bool) -> Tensor:
    positions, weights = resampling.taps_by_result(map, transposed)
    x = _wide(x).movedim(dim, -1)
    factors = interop.adopt(weights, x.device).to(x.dtype.to_real())
    terms = x[..., interop.adopt(positions, x.device)] * factors
    return select(factors == 0, 0, terms).sum(-1).movedim(-1, dim)


# Order


def _argtopk(x: Tensor, count: int, dim: int, largest: bool) -> Tensor:
    return call(sorting.argsort, x, dim, largest).narrow(dim, 0, count)


def _median(skips_nan: bool) -> Rule:
    def median(x: Tensor, dims: Shape) -> Tensor:
        length = math.prod(x.shape[dim] for dim in dims)
        rows = x.movedim(dims, tuple(range(-len(dims), 0))).reshape(-1, length).sort().values
        count = (rows == rows).sum(1, True)
        middle = (count - 1).clamp_min(0) >> 1
        return rows.gather(1, middle if skips_nan else select(count < length, length - 1, middle))

    return median


def _bisected(sequence: Tensor, values: Tensor, is_before: Rule) -> Tensor:
    """How many elements of its row come before each value."""
    length, ranks = sequence.shape[-1], values.new_zeros(values.shape, dtype=dtypes.int64)
    for bit in reversed(range(length.bit_length())):
        further = (ranks + (1 << bit)).clamp_max(length)
        ranks = select(is_before(sequence.gather(-1, further - 1), values), further, ranks)
    return ranks


def _searchsorted(sequence: Tensor, values: Tensor, right: bool) -> Tensor:
    def is_before(x: Tensor, value: Tensor) -> Tensor:
        if right:
            return (x <= value) | (value != value)
        return (x < value) | ((value != value) & (x == x))

    return _bisected(sequence, values.reshape(-1) if sequence.ndim == 1 else values, is_before)


def _categories(weights: Tensor, levels: Tensor) -> Tensor:
    totals = weights.double().cumsum(-1)  # a parallel scan rounds even across a weight of 0
    found = _bisected(totals / totals[..., -1:], levels, lambda total, level: total < level)
    return found.clamp_max(weights.shape[-1] - 1)


def _permutation(generator: Generator, spec: Spec) -> Tensor:
    keys = make_spec(spec.shape, dtypes.float64, spec.device)
    return call(random.uniform, generator, 0.0, 1.0, keys).argsort()


DECOMPOSITIONS: dict[Primitive, Rule] = {
    convolution.convolution: _convolution,
    convolution.to_input: _to_input,
    convolution.to_weight: _to_weight,
    windows.extract: _windows,
    windows.overlap_add: _overlap_add,
    pooling.argmax_pool: _argmax_pool,
    random.permutation: _permutation,
    resampling.resample: _resample,
    sorting.argtopk: _argtopk,
    sorting.median: _median(skips_nan=False),
    sorting.nanmedian: _median(skips_nan=True),
    sorting.searchsorted: _searchsorted,
    distributions.categories: _categories,
    distributions.dirichlet: lambda concentration, shares: shares,
}
