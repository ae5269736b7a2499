"""The negative binomial distribution."""

from __future__ import annotations

from typing import ClassVar

from rushlight._ops import sampling
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._support import Parameter, Shape
from rushlight.distributions.gamma import Gamma

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Binary):
    """The number of successes before `total_count` failures."""

    arg_constraints: ClassVar = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _per_batch = ("total_count", *Binary._per_batch)

    def __init__(
        self,
        total_count: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._take(probs, logits, total_count)
        super().__init__(self.param_shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rates = Gamma(self.total_count, (-self.logits).exp(), validate_args=False)
        return sampling.poisson(rates.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        failures = self.total_count.where(self.total_count + value != 0, 1)  # one way to do nothing
        orders = (failures + value).lgamma() - (value + 1).lgamma() - failures.lgamma()
        return orders + self._log_likelihood(value, self.total_count)
