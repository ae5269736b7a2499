"""What the functions over sequences share."""

from __future__ import annotations

from rushlight._core.faking import beside
from rushlight._ops.creation import arange
from rushlight._tensor import Tensor


def positions(model: Tensor, count: int) -> Tensor:
    """The integers below `count`, where they can meet `model`."""
    with beside(model):
        return arange(count, device=model.device)
