"""The base of distributions that count the draws of a categorical one."""

from __future__ import annotations

from rushlight._core.geometry import Size
from rushlight._tensor import Tensor
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution


class OfCategorical(Distribution):
    arg_constraints = Categorical.arg_constraints

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        """The categorical has checked them."""

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

    @property
    def probs(self) -> Tensor:
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._categorical.param_shape

    def _counted(self, picks: Tensor) -> Tensor:
        """How often each category occurs along the last dimension."""
        empty = self._param.new_zeros(*picks.shape[:-1], self.param_shape[-1])
        return empty.scatter_add(-1, picks, self._param.new_ones(picks.shape))
