"""Student's t distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, noise
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    arg_constraints: ClassVar = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True
    _per_batch = ("df", "loc", "scale")

    def __init__(
        self,
        df: Parameter,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        df = self.df.where(self.df > 2, 3)
        finite = self.scale.square() * df / (df - 2)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        normal = noise(self.df, self._extended_shape(sample_shape), random.normal, 0.0, 1.0)
        squares = Chi2(self.df, validate_args=False).rsample(sample_shape)
        return self.loc + self.scale * (normal * (squares / self.df).rsqrt())

    def _log_width(self) -> Tensor:
        half = self.df / 2
        return (
            self.scale.log() + (math.pi * self.df).log() / 2 + half.lgamma() - (half + 0.5).lgamma()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        excess = ((value - self.loc) / self.scale).square() / self.df
        return -(self.df + 1) / 2 * excess.log1p() - self._log_width()

    def entropy(self) -> Tensor:
        half = self.df / 2
        return self._log_width() + (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
