"""Categorical values as one-hot vectors."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._of_categorical import OfCategorical
from rushlight.distributions._support import Shape, identity

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(OfCategorical):
    """A vector of zeros with a 1 at an index drawn from `Categorical(probs, logits)`."""

    support = constraints.one_hot
    has_enumerate_support = True
    _per_batch = ("_categorical",)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._counted(self.probs.argmax(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._counted(self._categorical.sample(sample_shape).unsqueeze(-1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(identity(self.event_shape[0], self._param), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
