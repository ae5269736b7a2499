"""Losses as modules."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional._losses import chosen_reduction
from rushlight.nn.modules.module import Module

__all__ = ["MSELoss"]


class _Loss(Module):
    """A loss with a `reduction`, for which `size_average` and `reduce` are the older spelling."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class MSELoss(_Loss):
    """The squared difference."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)
