"""The Dirichlet distribution."""

from __future__ import annotations

from typing import ClassVar

from rushlight._core import dtypes
from rushlight._ops import sampling
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape, counting
from rushlight.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Shares that sum to 1, along the last dimension of `concentration`."""

    arg_constraints: ClassVar = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    _per_batch = ("concentration",)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("concentration needs a dimension for the shares")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        peak = excess / excess.sum(-1, keepdim=True)
        corner = counting(peak.shape[-1], peak, dtypes.int64) == peak.argmax(-1, keepdim=True)
        return corner.to(peak.dtype).where((self.concentration < 1).all(-1, keepdim=True), peak)

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, keepdim=True)
        return self.concentration * (total - self.concentration) / (total.square() * (total + 1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return sampling._sample_dirichlet(
            self.concentration.expand(self._extended_shape(sample_shape))
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        powers = (self.concentration - 1).xlogy(value).sum(-1)
        return powers - self._log_normalizer(self.concentration)

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        powers = ((self.concentration - 1) * self._mean_log()).sum(-1)
        return self._log_normalizer(self.concentration) - powers

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return natural_params[0].lgamma().sum(-1) - natural_params[0].sum(-1).lgamma()
