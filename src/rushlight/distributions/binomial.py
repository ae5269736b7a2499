"""The binomial distribution."""

from __future__ import annotations

from typing import ClassVar

from rushlight._ops import sampling
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._support import Parameter, Shape, counting, weighted
from rushlight.distributions.constraints import Constraint

__all__ = ["Binomial"]


class Binomial(Binary):
    """The number of successes in `total_count` trials."""

    arg_constraints: ClassVar = {
        "total_count": constraints.nonnegative_integer,
        **Binary.arg_constraints,
    }
    has_enumerate_support = True
    _per_batch = ("total_count", *Binary._per_batch)

    def __init__(
        self,
        total_count: Parameter = 1,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._take(probs, logits, total_count)
        super().__init__(self.param_shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().clamp(max=self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.total_count * self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return sampling.binomial(self.total_count.detach().expand(shape), self.probs.detach())

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        failures = self.total_count - value
        orders = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return orders + self._log_likelihood(value, failures)

    def entropy(self) -> Tensor:
        log_masses = self.log_prob(self.enumerate_support(False))
        return -weighted(log_masses.exp(), log_masses).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        count = int(self.total_count.max())  # the shape of the result depends on it
        if int(self.total_count.min()) != count:
            raise NotImplementedError("the support can be listed only if all counts are equal")
        return self._enumerated(counting(count + 1, self._param), expand)
