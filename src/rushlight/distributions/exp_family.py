"""Distributions whose log density is linear in their natural parameters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rushlight._tensor import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost
from rushlight.func import vjp

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Derives the entropy and KL divergence from `_natural_params` and `_log_normalizer`."""

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._not_implemented("_natural_params")

    def _log_normalizer(self, *natural_params: Any) -> Tensor:
        raise self._not_implemented("_log_normalizer")

    if TYPE_CHECKING:
        _mean_carrier_measure: Any
    else:

        @property
        def _mean_carrier_measure(self):
            raise self._not_implemented("_mean_carrier_measure")

    def _tangent_at(self, point: Iterable[Tensor | float]) -> Tensor:
        """The value at `point` of the log normalizer's tangent plane at the natural parameters."""
        natural = self._natural_params
        height, pull_back = vjp(self._log_normalizer, *natural)
        slopes = pull_back(height.new_ones(height.shape))
        for start, end, slope in zip(natural, point, slopes, strict=True):
            height = height + _sum_rightmost(
                (end - start) * slope, start.ndim - len(self.batch_shape)
            )
        return height

    def entropy(self) -> Tensor:
        return self._tangent_at([0] * len(self._natural_params)) - self._mean_carrier_measure
