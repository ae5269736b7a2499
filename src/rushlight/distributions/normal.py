"""The normal distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight._ops import sampling
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, SymmetricAboutLoc, noise
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import broadcast_all

__all__ = ["Normal"]

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(SymmetricAboutLoc, ExponentialFamily):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _mean_carrier_measure = 0
    _per_batch = ("loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        with no_grad():
            return sampling.normal(self.loc.expand(shape), self.scale.expand(shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.loc + noise(self.loc, shape, random.normal, 0.0, 1.0) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return (
            -(value - self.loc).square() / (2 * self.scale.square())
            - self.scale.log()
            - _LOG_ROOT_TAU
        )

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        return (1 + ((value - self.loc) / self.scale / math.sqrt(2)).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (2 * value - 1).erfinv() * math.sqrt(2)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        linear, quadratic = natural_params
        return (-math.pi / quadratic).log() / 2 - linear.square() / (4 * quadratic)
