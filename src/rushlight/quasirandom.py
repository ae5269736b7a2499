"""Sequences that cover the unit cube more evenly than random points do."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import dtypes
from rushlight._core.missing import missing_name
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Tensor
from rushlight._ops import interop
from rushlight._ops._support import into

__all__ = ["SobolEngine"]


class SobolEngine:
    """Sobol points of `dimension` coordinates, with Joe and Kuo's direction numbers.

    `scramble` mixes each coordinate's bits by a random triangular matrix and a random shift.
    """

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"dimension must be from 1 to {self.MAXDIM}, not {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self.num_generated = 0
        self._directions = _direction_numbers(dimension, self.MAXBIT)
        self._shift = np.zeros(dimension, np.int64)
        if scramble:
            self._scramble(Generator().manual_seed(Generator().seed() if seed is None else seed))

    def _scramble(self, generator: Generator) -> None:
        def coins(*shape: int) -> Array:
            return (generator._words(int(np.prod(shape))) & 1).astype(np.int64).reshape(shape)

        bits = self.MAXBIT
        rising, falling = np.arange(bits), np.arange(bits)[::-1]
        self._shift = coins(self.dimension, bits) @ (1 << rising)
        mixers = np.tril(coins(self.dimension, bits, bits), -1) + np.eye(bits, dtype=np.int64)
        digits = self._directions[..., None] >> falling & 1
        self._directions = (digits @ mixers.mT & 1) @ (1 << falling)

    def draw(
        self, n: int = 1, out: Tensor | None = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """The next `n` points, as rows."""
        first = self.num_generated
        positions = np.arange(first, self.fast_forward(n).num_generated)
        gray_code, points = positions ^ positions >> 1, np.tile(self._shift, (n, 1))
        for bit in range((first + n).bit_length()):
            points[gray_code >> bit & 1 == 1] ^= self._directions[:, min(bit, self.MAXBIT - 1)]
        dtype = dtype or dtypes.default.floating
        return into(out, interop.tensor(points / 2**self.MAXBIT, dtype=dtype))

    def draw_base2(
        self, m: int, out: Tensor | None = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """The next `2 ** m` points, which must bring the total to a power of 2."""
        total = self.num_generated + 2**m
        if total.bit_count() != 1:
            raise ValueError(
                f"Sobol points are balanced only in powers of 2, and this would make {total}; "
                "use draw() if that does not matter"
            )
        return self.draw(2**m, out, dtype)

    def fast_forward(self, n: int) -> SobolEngine:
        """Skip `n` points."""
        left = 2**self.MAXBIT - self.num_generated
        if not 0 <= n <= left:
            raise RuntimeError(f"cannot take {n} Sobol points, of the {left} that are left")
        not_replayable("draws from a SobolEngine")
        self.num_generated += n
        return self

    def reset(self) -> SobolEngine:
        """Go back to the first point."""
        not_replayable("resets a SobolEngine")
        self.num_generated = 0
        return self

    def __repr__(self) -> str:
        settings = [f"dimension={self.dimension}"]
        settings += ["scramble=True"] if self.scramble else []
        settings += [] if self.seed is None else [f"seed={self.seed}"]
        return f"{type(self).__name__}({', '.join(settings)})"


def _direction_numbers(dimension: int, bits: int) -> Array:
    """For each coordinate, what each bit of a position's Gray code flips."""
    from scipy.stats import qmc

    return qmc.Sobol(dimension, scramble=False, bits=bits)._sv.astype(np.int64)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
