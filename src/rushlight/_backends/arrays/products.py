"""Products of float32 values and their gradients, in float64, wherever that has the range.

Large ones are generated loops on several threads. NumPy's give the same bits.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.arrays import threaded
from rushlight._backends.tuning import MIN_GENERATED, MIN_GENERATED_PRODUCT
from rushlight._core import generated, scalars
from rushlight._core.dtypes import float32, float64, int64
from rushlight._core.geometry import replaced
from rushlight._core.scalars import INDEX, Expression, cast
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

# Of the factors above 1. After an underflow of float64, it leaves a product too small for float32.
_MAX_GROWTH = 1e150
_LANES = 32


@functools.cache
def _routine(is_running: bool, is_slope: bool, is_last: bool, joins: bool) -> generated.Routine:
    def write(kernel: Kernel, rows: Expression, length: Expression, *pointers: Expression) -> None:
        """A row has `length` steps, of one element for each lane. It notes each lane's growth.

        If it `joins`, all of a row's lanes are parts of one product.
        """
        lanes, g, x, result, growths, scratch = pointers
        width = cast(1, INDEX) if is_last else kernel.let(lanes[0], INDEX)
        kept = cast(1, INDEX) if joins else width
        held = kernel.array(float64, 2) if is_last else kernel.let(scratch + length * width)

        @contextlib.contextmanager
        def steps(backwards: bool = False) -> Iterator[tuple[Expression, Expression]]:
            """Gives the lane, and the place in the row."""
            with kernel.loop(length) as time, contextlib.ExitStack() as stack:
                lane = cast(0, INDEX) if is_last else stack.enter_context(kernel.vector_loop(width))
                yield lane, (length - 1 - time if backwards else time) * width + lane

        lane: Expression
        with kernel.loop(rows) as row:
            first, short = kernel.let(row * length * width), kernel.let(row * kept)
            with kernel.vector_loop(2 * width) as lane:
                kernel.assign(held[lane], 1)
            with steps() as (lane, at):
                factor, growth = kernel.let(x[first + at], float64), held[width + lane]
                kernel.assign(held[lane], held[lane] * factor)
                size = scalars.abs_(factor)  # the maximum with 1 would be a branch
                kernel.assign(growth, growth * ((size + 1 + scalars.abs_(size - 1)) * 0.5))
                if is_running and is_slope:
                    kernel.assign(scratch[at], held[lane] * cast(g[first + at], float64))
                elif is_running:
                    kernel.assign(result[first + at], held[lane])
            if joins:
                with kernel.loop(width, 1) as lane:
                    for start in (0, width):
                        kernel.assign(held[start], held[start] * held[start + lane])
            with kernel.vector_loop(kept) as lane:
                kernel.assign(growths[short + lane], held[width + lane])
                if is_slope:
                    whole = -0.0 if is_running else cast(g[short + lane], float64) * held[lane]
                    kernel.assign(held[lane], whole)
                elif not is_running:
                    kernel.assign(result[short + lane], held[lane])
            if is_slope and is_running:
                with steps(backwards=True) as (lane, at):
                    kernel.assign(held[lane], held[lane] + scratch[at])
                    kernel.assign(scratch[at], held[lane])
            if is_slope:
                with steps() as (lane, at):
                    total = scratch[at] if is_running else held[0 if joins else lane]
                    kernel.assign(result[first + at], total / cast(x[first + at], float64))

    return generated.Routine(write, (int64, float32, float32, float32, float64, float64))


def _parts(x: Array, dim: int, is_running: bool) -> int:
    """The interleaved parts in which a large product along the last dimension is made."""
    is_split = not is_running and dim == x.ndim - 1 and x.size >= MIN_GENERATED_PRODUCT
    parts = math.gcd(x.shape[dim], _LANES) if is_split and x.shape[dim] > 4 * _LANES else 1
    return parts if parts >= _LANES // 4 else 1


def _generated(g: Array | None, x: Array, dim: int, is_running: bool) -> tuple[Array, Array] | None:
    rows, length, width = math.prod(x.shape[:dim]), x.shape[dim], math.prod(x.shape[dim + 1 :])
    parts = _parts(x, dim, is_running)
    routine = _routine(is_running, g is not None, width * parts == 1, parts > 1)
    if not (loop := routine.built(8 * x.size)):
        return None
    is_short = g is None and not is_running
    result = np.empty(replaced(x.shape, dim, 1) if is_short else x.shape, np.float32)
    growths, x = np.empty((rows, width)), np.require(x, None, ["C", "A"])
    seeds = x if g is None else np.require(g, None, ["C", "A"])
    arrays = [each.reshape(rows, -1) for each in (seeds, x, result, growths)]

    def work(part: slice) -> None:
        lanes, scratch = np.array([width * parts], np.int64), np.empty((length + 2 * parts) * width)
        loop(
            part.stop - part.start,
            length // parts,
            lanes,
            *(each[part] for each in arrays),
            scratch,
        )

    threaded.in_parts(work, rows, x.size // (MIN_GENERATED * parts))
    return result, growths


def _by_numpy(g: Array | None, x: Array, dim: int, is_running: bool) -> tuple[Array, Array]:
    x = x.astype(np.float64)
    growths = np.multiply.reduce(np.maximum(np.abs(x), 1), dim)
    parts = _parts(x, dim, is_running)
    terms = x if parts == 1 else np.multiply.reduce(x.reshape(*x.shape[:-1], -1, parts), dim)
    terms = terms.cumprod(dim) if is_running else np.multiply.reduce(terms, dim, keepdims=True)
    if g is not None:
        terms *= g
        if is_running:
            backwards = terms[(*[slice(None)] * dim, slice(None, None, -1))]
            np.add.accumulate(backwards, dim, out=backwards)
        terms = terms / x
    return terms.astype(np.float32), growths


def _with_growths(g: Array | None, x: Array, dim: int, is_running: bool) -> tuple[Array, Array]:
    made = x.size >= MIN_GENERATED_PRODUCT and _generated(g, x, dim, is_running)
    return made or _by_numpy(g, x, dim, is_running)


def in_double(x: Array, dim: int, is_running: bool, g: Array | None = None) -> Array | None:
    """The products along `dim`, or with `g` their gradient, by a division.

    None if the range might not do, or if the gradient is not finite.
    """
    result, growths = _with_growths(g, x, dim, is_running)
    if not growths.max(initial=1) < _MAX_GROWTH:
        return None
    if g is None or np.isfinite(result).all():
        return result
    # A row's first zero has the slope that a 1 would have there, and what follows it has none.
    zeros = (is_zero := x == 0).cumsum(dim)
    is_first = is_zero & (zeros == 1)
    at_one, _ = _with_growths(g, x + is_first, dim, is_running)
    result = np.where(is_first, at_one, np.where(zeros, 0, result))
    return result if np.isfinite(result).all() else None
