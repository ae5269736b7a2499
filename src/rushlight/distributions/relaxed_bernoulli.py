"""Differentiable stand-ins for the Bernoulli distribution."""

from __future__ import annotations

from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions._support import Parameter, Shape, log_of, noise
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.utils import probs_to_logits
from rushlight.nn.functional import logsigmoid

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Binary):
    """The logit of a `RelaxedBernoulli` value."""

    support = constraints.real
    has_rsample = True
    _per_batch = Binary._per_batch
    _for_all_batches = ("temperature",)

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        self.temperature = temperature
        super().__init__(self.param_shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        level = noise(self._param, self._extended_shape(sample_shape), random.uniform, 0.0, 1.0)
        return (probs_to_logits(level, True) + probs_to_logits(self.probs, True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        gap = self.logits - value * self.temperature
        return log_of(self.temperature) + logsigmoid(gap) + logsigmoid(-gap)


class RelaxedBernoulli(Relaxed):
    """A value in (0, 1), which nears a Bernoulli value as `temperature` falls to 0."""

    arg_constraints = Binary.arg_constraints
    support = constraints.unit_interval
    _per_batch = ()

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
