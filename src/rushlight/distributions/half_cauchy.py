"""The half-Cauchy distribution."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions._support import Parameter
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The absolute value of a Cauchy value of median 0."""

    _per_batch = ()

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.variance

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance
