"""Small tensor formulas that the distributions share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._backends.arrays.generator import default_for
from rushlight._core import dtypes
from rushlight._core.dispatch import call_beside
from rushlight._core.primitive import Primitive
from rushlight._tensor import Tensor

Shape = Sequence[int]
Parameter = Tensor | float


class SymmetricAboutLoc:
    """Put this first among the bases of a distribution whose mean and mode are both `loc`."""

    loc: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc


def noise(like: Tensor, shape: Shape, sampler: Primitive, *settings: float) -> Tensor:
    """New random values beside `like`. Filling an empty tensor would not work under vmap."""
    spec = like._spec_.fresh(tuple(shape))
    return call_beside(like, sampler, default_for(spec.device), *settings, spec)


def undefined(like: Tensor) -> Tensor:
    return like.new_full(like.shape, math.nan)


def counting(count: int, like: Tensor, dtype: dtypes.dtype | None = None) -> Tensor:
    """0, 1, ... below `count`, beside `like`."""
    return (like.new_ones(count, dtype=dtypes.int64).cumsum(0) - 1).to(dtype or like.dtype)


def identity(size: int, like: Tensor) -> Tensor:
    return like.new_ones(size).diag_embed()


def diagonal_of(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def weighted(weight: Tensor, logarithm: Tensor) -> Tensor:
    """Their product, where a weight of 0 cancels the logarithm of 0."""
    return weight * logarithm.masked_fill((weight == 0) & logarithm.isinf(), 0)


def log_of(value: Parameter) -> Parameter:
    return value.log() if isinstance(value, Tensor) else math.log(value)
