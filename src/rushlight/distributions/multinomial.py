"""The multinomial distribution."""

from __future__ import annotations

import math

from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._of_categorical import OfCategorical
from rushlight.distributions._support import Shape, counting, weighted
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.constraints import Constraint

__all__ = ["Multinomial"]


class Multinomial(OfCategorical):
    """How often each category occurs in `total_count` draws."""

    _per_batch = ("_categorical",)
    _for_all_batches = ("total_count",)

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("total_count must be one int for the whole batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.total_count * self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        picks = self._categorical.sample((self.total_count, *sample_shape))
        return self._counted(picks.movedim(0, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + weighted(value, self.logits).sum(-1)

    def entropy(self) -> Tensor:
        counts = counting(self.total_count + 1, self._param).view(-1, *[1] * self._param.ndim)
        masses = Binomial(self.total_count, self.probs, validate_args=False).log_prob(counts).exp()
        repeats = (masses * (counts + 1).lgamma()).sum((0, -1))
        orders = math.lgamma(self.total_count + 1) - repeats
        return self.total_count * self._categorical.entropy() - orders
