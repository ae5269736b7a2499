"""What the loss modules share."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.nn.functional._support import chosen_reduction
from rushlight.nn.modules.module import Module


class _Loss(Module):
    """A loss with a `reduction`, for which `size_average` and `reduce` are the older spelling."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    """A loss with an optional buffer of weights."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
