"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._support import Parameter, Shape, noise
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import clamp_probs, lazy_property, probs_to_logits

__all__ = ["ContinuousBernoulli"]


class ContinuousBernoulli(Binary, ExponentialFamily):
    """A density on [0, 1] in proportion to `exp(logits * x)`. Within `lims`, series are used."""

    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0
    _per_batch = Binary._per_batch
    _for_all_batches = ("_lims",)

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        self._lims = lims
        super().__init__(self.param_shape, validate_args=validate_args)
        if probs is not None:
            self._keep("probs", clamp_probs(self.probs))

    @lazy_property
    def probs(self) -> Tensor:
        return clamp_probs(self.logits.sigmoid())

    def _either(self, logits: Tensor, exact: Callable[[Tensor], Tensor], series: Tensor) -> Tensor:
        """The closed forms are 0 / 0 at even odds."""
        low, high = (math.log(each / (1 - each)) for each in self._lims)
        is_far = (logits <= low) | (logits > high)
        return exact(logits.where(is_far, 1)).where(is_far, series)

    @property
    def mean(self) -> Tensor:
        def exact(t: Tensor) -> Tensor:
            return 0.5 + 0.5 / (t / 2).tanh() - 1 / t

        return self._either(self.logits, exact, 0.5 + self.logits / 12 - self.logits**3 / 720)

    @property
    def variance(self) -> Tensor:
        def exact(t: Tensor) -> Tensor:
            return t.pow(-2) - ((t / 2).tanh().pow(-2) - 1) / 4

        return self._either(self.logits, exact, 1 / 12 - self.logits.square() / 240)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.icdf(noise(self._param, shape, random.uniform, 0.0, 1.0))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        return self.logits * value - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        self._check(value)
        odds, x = probs_to_logits(self.probs, True), value.clamp(0, 1)
        return self._either(odds, lambda t: (t * x).expm1() / t.expm1(), x)

    def icdf(self, value: Tensor) -> Tensor:
        odds = probs_to_logits(self.probs, True)
        return self._either(odds, lambda t: (value * t.expm1()).log1p() / t, value)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        def exact(t: Tensor) -> Tensor:
            return t.clamp(min=0) + (-(-t.abs()).expm1() / t.abs()).log()

        (logits,) = natural_params
        return self._either(logits, exact, logits / 2 + logits.square() / 24 - logits**4 / 2880)
