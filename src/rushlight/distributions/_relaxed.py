"""What the two relaxed distributions share."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.distributions.transformed_distribution import TransformedDistribution


class Relaxed(TransformedDistribution):
    """A transform of a base distribution, whose parameters are its own."""

    has_rsample = True

    def _validate_parameters(self) -> None:
        """The base distribution has checked them."""

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits
