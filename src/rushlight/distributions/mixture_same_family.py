"""Mixtures of distributions of one family."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A categorical picks one of the components, which lie along the last batch dimension."""

    arg_constraints: ClassVar = {}
    _per_batch = ()
    _for_all_batches = ("_num_component", "_event_ndims")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical):
            raise ValueError("mixture_distribution must be a Categorical")
        if not isinstance(component_distribution, Distribution):
            raise ValueError("component_distribution must be a Distribution")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(reversed(weights), reversed(components), strict=False)
        if weights[-1:] != components[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"weights of shape {list(weights)} do not fit components "
                f"of batch_shape {list(components)}"
            )
        self._mixture_distribution = mixture_distribution
        self._component_distribution = component_distribution
        self._num_component, self._event_ndims = (
            weights[-1],
            len(component_distribution.event_shape),
        )
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        new, components = super().expand(batch_shape, _instance), self._component_distribution
        new._mixture_distribution = self._mixture_distribution.expand(batch_shape)
        new._component_distribution = components.expand((*batch_shape, self._num_component))
        return new

    @constraints.dependent_property
    def support(self) -> Constraint:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    @property
    def mixture_distribution(self) -> Categorical:
        """The distribution that picks a component."""
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        """All the components, as one batch."""
        return self._component_distribution

    def _pad(self, value: Tensor) -> Tensor:
        return value.unsqueeze(-1 - self._event_ndims)

    def _averaged(self, values: Tensor) -> Tensor:
        probs, rank = self.mixture_distribution.probs, self._event_ndims
        return (probs.reshape(*probs.shape, *[1] * rank) * values).sum(-1 - rank)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._averaged(parts.variance + (parts.mean - self._pad(self.mean)).square())

    def cdf(self, value: Tensor) -> Tensor:
        each = self.component_distribution.cdf(self._pad(value))
        return (each * self.mixture_distribution.probs).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        each = self.component_distribution.log_prob(self._pad(value))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            picker, rank = self.mixture_distribution, self._event_ndims
            if picker.batch_shape != self.batch_shape:
                picker = picker.expand(self.batch_shape)
            picks = picker.sample(sample_shape)
            index = picks.reshape(*picks.shape, *[1] * (rank + 1))
            index = index.expand(*picks.shape, 1, *self.event_shape)
            candidates = self.component_distribution.sample(sample_shape)
            return candidates.gather(-1 - rank, index).squeeze(-1 - rank)

    def __repr__(self) -> str:
        parts = f"{self.mixture_distribution},\n  {self.component_distribution}"
        return f"{type(self).__name__}(\n  {parts})"
