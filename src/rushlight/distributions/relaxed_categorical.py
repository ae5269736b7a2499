"""Differentiable stand-ins for the categorical distribution."""

from __future__ import annotations

import math

from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Choice
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions._support import Parameter, Shape, log_of, noise
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(Choice):
    """The logarithm of a `RelaxedOneHotCategorical` value."""

    support = constraints.real_vector
    has_rsample = True
    _per_batch = Choice._per_batch
    _for_all_batches = ("temperature",)

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        self.temperature = temperature
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        level = noise(self._param, self._extended_shape(sample_shape), random.uniform, 0.0, 1.0)
        scores = self.logits - (-clamp_probs(level).log()).log()
        return (scores / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        count, scores = self.param_shape[-1], self.logits - value * self.temperature
        return scores.log_softmax(-1).sum(-1) + (
            math.lgamma(count) + (count - 1) * log_of(self.temperature)
        )


class RelaxedOneHotCategorical(Relaxed):
    """A point of the simplex, which nears a one-hot vector as `temperature` falls to 0."""

    arg_constraints = Choice.arg_constraints
    support = constraints.simplex
    _per_batch = ()

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
