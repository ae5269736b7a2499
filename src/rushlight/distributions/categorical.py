"""The categorical distribution."""

from __future__ import annotations

import math

import rushlight
from rushlight._core import dtypes
from rushlight._core.geometry import broadcast
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Choice
from rushlight.distributions._support import Shape, counting
from rushlight.distributions.constraints import Constraint

__all__ = ["Categorical"]


class Categorical(Choice):
    """An index into the last dimension of `probs` or `logits`, which need not be normalised."""

    has_enumerate_support = True
    _per_batch = Choice._per_batch
    _for_all_batches = ("_num_events",)

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        self._num_events = self.param_shape[-1]
        super().__init__(self.param_shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rows = self.probs.reshape(-1, self._num_events)
        picks = rushlight.multinomial(rows, math.prod(sample_shape), replacement=True)
        return picks.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        index, logits = value.long().unsqueeze(-1), self.logits
        shape = broadcast(value.shape, logits.shape[:-1])
        return logits.expand(*shape, -1).gather(-1, index.expand(*shape, 1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=dtypes.finfo(self.logits.dtype).min)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(counting(self._num_events, self._param, dtypes.int64), expand)
