"""The half-normal distribution."""

from __future__ import annotations

import math

from rushlight._tensor import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions._support import Parameter
from rushlight.distributions.normal import Normal
from rushlight.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The absolute value of a normal value of mean 0."""

    _per_batch = ()

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)
