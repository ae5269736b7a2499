"""Losses between a prediction and a target of its shape.

`reduction` is "mean", "sum" or "none". `size_average` and `reduce` are its older spelling.
"""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.core.warn import warn

__all__ = ["mse_loss"]


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    averages, reduces = size_average is None or size_average, reduce is None or reduce
    reduction = "none" if not reduces else "mean" if averages else "sum"
    warn(f"size_average and reduce are deprecated; write reduction={reduction!r}")
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses


def _difference(name: str, input: Tensor, target: Tensor) -> Tensor:
    difference = input - target
    if input.shape != target.shape:
        warn(
            f"{name} broadcasts an input of shape {tuple(input.shape)} with a target of shape "
            f"{tuple(target.shape)}, which is usually a mistake"
        )
    return difference


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return reduced(losses, reduction)
    if weight.shape != losses.shape:
        raise ValueError(f"weight needs shape {tuple(losses.shape)}, not {tuple(weight.shape)}")
    if reduction == "mean":
        return (losses * weight).sum() / weight.sum()
    return reduced(losses * weight, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    losses = _difference("mse_loss", input, target).square()
    return _weighted(losses, weight, chosen_reduction(size_average, reduce, reduction))
