"""The geometric distribution."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._primitives import random
from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._support import Parameter, Shape, noise

__all__ = ["Geometric"]


class Geometric(Binary):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer
    _per_batch = Binary._per_batch

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            check(self.probs > 0, ValueError, "parameter probs of Geometric must be positive")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return self._param.new_zeros(self.param_shape)

    @property
    def variance(self) -> Tensor:
        return (1 / self.probs - 1) / self.probs

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        probs, shape = self.probs.detach(), self._extended_shape(sample_shape)
        level = noise(probs, shape, random.uniform, dtypes.finfo(probs.dtype).tiny, 1.0)
        return (level.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        failing = self.probs.where((self.probs != 1) | (value != 0), 0)
        return value * (-failing).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return -self._log_likelihood(self.probs, 1 - self.probs) / self.probs
