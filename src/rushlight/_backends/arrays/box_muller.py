"""Makes normal draws of uniform ones, in blocks of 16 as PyTorch does.

The first half of a block gives the radii, and the second the angles. In float32 that is written in
arithmetic alone, with Cephes' polynomials. So NumPy and a generated loop give the same bits.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rushlight._backends.tuning import NORMAL_BLOCK
from rushlight._core import scalars
from rushlight._core.dtypes import float32
from rushlight._core.scalars import Expression
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir.kernel import Kernel

BLOCK, _HALF, _ROW = 16, 8, 256
Floats = Any  # an array of float32, or an expression for one
_LOGARITHM = (
    7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1,
    -1.6668057665e-1, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1,
)  # fmt: skip
_SINE = -1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1
_COSINE = 2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2
_QUARTER_TURN = 1.5703125, 4.837512969970703125e-4, 7.54978995489188e-8  # whose multiples are exact


class _Functions(NamedTuple):
    single: Callable[[Floats], Floats]  # as float32, and computed only once
    floor: Callable[[Floats], Floats]
    sqrt: Callable[[Floats], Floats]
    abs: Callable[[Floats], Floats]


_ON_ARRAYS = _Functions(lambda x: x.astype(np.float32, copy=False), np.floor, np.sqrt, np.abs)


def _polynomial(coefficients: tuple[float, ...], x: Floats) -> Floats:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)


def _logarithm(f: _Functions, x: Floats) -> Floats:
    """Of numbers from 2 ** -24 to 1."""
    doublings: Floats = 0.0
    for count in (16, 8, 4, 2, 1):
        is_small = f.single(x < 2 ** (0.5 - count))
        x, doublings = f.single(x * (is_small * (2.0**count - 1) + 1)), doublings + is_small * count
    x, doublings = f.single(x - 1), f.single(doublings)
    square = f.single(x * x)
    rest = _polynomial(_LOGARITHM, x) * x * square + doublings * 2.12194440e-4 - 0.5 * square
    return x + rest - doublings * 0.693359375


def _pair(f: _Functions, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    radius, quarters = f.single(f.sqrt(-2 * _logarithm(f, f.single(1 - first)))), second * 4 + 0.5
    quarters, angle = f.single(f.floor(quarters)), second * math.tau
    for part in _QUARTER_TURN:
        angle = f.single(angle - quarters * part)
    square = f.single(angle * angle)
    sine = f.single(_polynomial(_SINE, square) * square * angle + angle)
    cosine = f.single(_polynomial(_COSINE, square) * square * square - 0.5 * square + 1)
    across = f.single(f.abs(quarters - 2) - 1)  # the cosine and the sine of the quarter turns
    up = f.single((2 - quarters) * (1 - across * across))
    turned = across * cosine - up * sine, up * cosine + across * sine
    return radius * turned[0] + 0.0, radius * turned[1] + 0.0  # which makes -0 into 0


def _double_pair(first: Array, second: Array) -> tuple[Array, Array]:
    radius, angle = np.sqrt(-2 * np.log(1 - first)), math.tau * second
    return radius * np.cos(angle) + 0.0, radius * np.sin(angle) + 0.0


def transform(uniform: Array) -> None:
    """In place, for whole blocks. Half blocks are moved as one item each, for longer loops."""
    dtype, halves = uniform.dtype, uniform.view(np.dtype((np.void, uniform.itemsize * _HALF)))
    pair = functools.partial(_pair, _ON_ARRAYS) if dtype == np.float32 else _double_pair
    for start in range(0, len(halves), NORMAL_BLOCK // _HALF):
        sides = [halves[start : start + NORMAL_BLOCK // _HALF][at::2] for at in (0, 1)]
        for side, values in zip(sides, pair(*(x.copy().view(dtype) for x in sides)), strict=True):
            side[...] = values.view(halves.dtype)


def write(kernel: Kernel, count: Expression, values: Expression) -> None:
    """The same as statements. Halves are gathered into longer rows, which fill any vectors."""
    f = _Functions(lambda x: kernel.let(x, float32), scalars.floor, scalars.sqrt, scalars.abs_)
    rows = [kernel.array(float32, _ROW) for _ in range(2)]
    with kernel.loop(count, step=2 * _ROW) as start:
        length = kernel.let(scalars.minimum((count - start) / 2, _ROW))

        def move(is_back: bool) -> None:
            with kernel.loop(length, step=_HALF) as first, kernel.vector_loop(_HALF) as at:
                for side, row in enumerate(rows):
                    places = row[first + at], values[start + 2 * first + side * _HALF + at]
                    kernel.assign(*places[:: -1 if is_back else 1])

        move(is_back=False)
        with kernel.vector_loop(length) as at:
            results = [*map(kernel.let, _pair(f, *(kernel.let(row[at]) for row in rows)))]
            for row, result in zip(rows, results, strict=True):
                kernel.assign(row[at], result)
        move(is_back=True)
