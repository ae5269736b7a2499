"""The von Mises distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight import special
from rushlight._ops import sampling
from rushlight._primitives import distributions
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, SymmetricAboutLoc
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["VonMises"]


class VonMises(SymmetricAboutLoc, Distribution):
    """An angle around `loc`. Samples lie in [-pi, pi), and `variance` is the circular one."""

    arg_constraints: ClassVar = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _per_batch = ("loc", "concentration")

    def __init__(
        self, loc: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        tightness = self.concentration.detach().double().expand(self._extended_shape(sample_shape))
        angle = (
            sampling._sample_per_element(distributions.von_mises, None, tightness)
            + math.pi
            + self.loc.detach()
        )
        return (angle % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        drop = self.concentration * ((value - self.loc).cos() - 1)
        return drop - (math.tau * special.i0e(self.concentration)).log()
