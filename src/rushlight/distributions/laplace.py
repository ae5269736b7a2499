"""The Laplace distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight._core import dtypes
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, SymmetricAboutLoc, noise
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(SymmetricAboutLoc, Distribution):
    """Two exponential tails of mean length `scale`, on either side of `loc`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _per_batch = ("loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _at_signed(self, level: Tensor) -> Tensor:
        return self.loc - self.scale * level.sign() * (-level.abs()).log1p()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, eps = self._extended_shape(sample_shape), dtypes.finfo(self.loc.dtype).eps
        return self._at_signed(noise(self.loc, shape, random.uniform, eps - 1, 1.0))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return -(2 * self.scale).log() - (value - self.loc).abs() / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        distance = (value - self.loc) / self.scale
        return (1 - distance.sign() * (-distance.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at_signed(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
