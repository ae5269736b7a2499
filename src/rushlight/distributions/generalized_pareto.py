"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, noise, weighted
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["GeneralizedPareto"]

_FLAT = 1e-8  # a concentration nearer to 0 is taken as 0


class GeneralizedPareto(Distribution):
    """Excesses over `loc`, with a power-law tail if `concentration` is positive."""

    arg_constraints: ClassVar = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _per_batch = ("loc", "scale", "concentration")

    def __init__(
        self,
        loc: Parameter,
        scale: Parameter,
        concentration: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        end = (self.loc - self.scale / self.concentration).where(self.concentration < 0, math.inf)
        return constraints.interval(self.loc, end)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return (self.loc + self.scale / (1 - self.concentration.where(exists, 0))).where(
            exists, math.nan
        )

    @property
    def variance(self) -> Tensor:
        exists = self.concentration < 0.5
        shape = self.concentration.where(exists, 0)
        return ((self.scale / (1 - shape)).square() / (1 - 2 * shape)).where(exists, math.nan)

    def _bent(self, x: Tensor, bend: Callable[[Tensor], Tensor]) -> Tensor:
        """`bend(c x) / c`, which tends to `x` as the concentration c goes to 0."""
        is_flat = self.concentration.abs() <= _FLAT
        shape = self.concentration.where(~is_flat, 1)
        return x.where(is_flat, bend((shape * x).where(~is_flat, 0)) / shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(
            noise(self.loc, self._extended_shape(sample_shape), random.uniform, 0.0, 1.0)
        )

    def log_survival_function(self, value: Tensor) -> Tensor:
        """`log(1 - cdf(value))`."""
        self._check(value)
        return -self._bent((value - self.loc) / self.scale, lambda x: x.log1p())

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            weighted(1 + self.concentration, self.log_survival_function(value)) - self.scale.log()
        )

    def log_cdf(self, value: Tensor) -> Tensor:
        """`log(cdf(value))`."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(-(-value).log1p(), lambda x: x.expm1())

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
