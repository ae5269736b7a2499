"""Losses between a prediction and a target of its shape."""

from __future__ import annotations

import math

from rushlight._core import geometry
from rushlight._core.dispatch import call
from rushlight._core.dtypes import to_floating
from rushlight._core.placement import cpu_scalar
from rushlight._core.warn import warn
from rushlight._ops._support import require_one_device, rounded_once
from rushlight._ops.pointwise import where
from rushlight._primitives import activations
from rushlight._primitives.copies import check, widened
from rushlight._tensor import Tensor
from rushlight.autograd._fusing import fused
from rushlight.nn import _reduction as _Reduction
from rushlight.nn.functional._activations import logsigmoid
from rushlight.nn.functional._margins import (
    cosine_embedding_loss,
    hinge_embedding_loss,
    margin_ranking_loss,
    multi_margin_loss,
    multilabel_margin_loss,
    multilabel_soft_margin_loss,
    soft_margin_loss,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from rushlight.nn.functional._support import chosen_reduction, reduced

__all__ = [
    "_Reduction",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "gaussian_nll_loss",
    "hinge_embedding_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "margin_ranking_loss",
    "mse_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _check_pair(name: str, input: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    require_one_device(name, input=input, target=target, weight=weight)
    if input.shape != target.shape:
        geometry.broadcast(input.shape, target.shape)
        warn(
            f"{name} broadcasts an input of shape {tuple(input.shape)} with a target of shape "
            f"{tuple(target.shape)}, which is usually a mistake"
        )


def _require_shape(name: str, tensor: Tensor, input: Tensor) -> None:
    if tensor.shape != input.shape:
        raise ValueError(
            f"the {name} needs the input's shape {tuple(input.shape)}, not {tuple(tensor.shape)}"
        )


def _require_broadcast(name: str, tensor: Tensor, input: Tensor) -> None:
    if not geometry.expands_to(tensor.shape, input.shape):
        raise RuntimeError(
            f"{name} has shape {tuple(tensor.shape)}, "
            f"which does not expand to the input's {tuple(input.shape)}"
        )


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """Reduce, so that a mean divides by the total weight."""
    if weight is None:
        return reduced(losses, reduction)
    _require_shape("weight", weight, losses)
    if reduction == "mean":
        return (losses * weight).mean() / weight.mean(dtype=losses.dtype)
    return reduced(losses * weight, reduction)


def _rescaled(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """Reduce, so that a mean divides by the number of elements."""
    if weight is not None:
        _require_broadcast("weight", weight, losses)
        losses = losses * weight.to(losses.dtype)
    return reduced(losses, reduction)


@rounded_once
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    _check_pair("mse_loss", input, target, weight)
    return _squares(input, target, weight, chosen_reduction(size_average, reduce, reduction))


@fused
def _squares(input: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    return _weighted((input - target).square(), weight, reduction)


@rounded_once
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference."""
    _check_pair("l1_loss", input, target, weight)
    losses = (input - target).abs()
    return _weighted(losses, weight, chosen_reduction(size_average, reduce, reduction))


@fused
def _huber(
    input: Tensor, target: Tensor, knee: float, bend: float, weight: Tensor | None, reduction: str
) -> Tensor:
    difference = input - target
    losses = call(activations.huber, difference.to(to_floating(difference.dtype)), knee, bend)
    if weight is not None:
        _require_shape("weight", weight, losses)
    return _rescaled(losses, weight, reduction)


@rounded_once
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`d**2 / (2 * beta)` for a difference `d` below `beta`, and `abs(d) - beta / 2` beyond."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss needs beta >= 0, not {beta}")
    _check_pair("smooth_l1_loss", input, target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    if not beta:
        return reduced((input - target).abs(), reduction)
    return _huber(input, target, beta, 1 / beta, None, reduction)


@rounded_once
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """`d**2 / 2` for a difference `d` below `delta`, and `delta * (abs(d) - delta / 2)` beyond."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss needs delta > 0, not {delta}")
    _check_pair("huber_loss", input, target, weight)
    return _huber(input, target, delta, 1, weight, reduction)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of yes-or-no probabilities. Logarithms are cut off at -100."""
    require_one_device("binary_cross_entropy", input=input, target=target, weight=weight)
    _require_shape("target", target, input)
    if target.dtype is not input.dtype:
        raise RuntimeError(f"the target needs the input's {input.dtype}, not {target.dtype}")
    for name, tensor in (("input", input), ("target", target)):
        message = f"binary_cross_entropy needs probabilities, but its {name} is outside [0, 1]"
        check((tensor >= 0) & (tensor <= 1), RuntimeError, message)
    losses = call(activations.binary_cross_entropy, widened(input), widened(target))
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _rescaled(losses, weight, reduction).to(input.dtype)


@rounded_once
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, stably. `pos_weight` scales the yes term."""
    require_one_device("binary_cross_entropy_with_logits", input=input, target=target)
    weight, pos_weight = (_beside(input, each) for each in (weight, pos_weight))
    _require_shape("target", target, input)
    if not target.is_floating_point():
        raise RuntimeError(f"the target must be floating, not {target.dtype}; use target.float()")
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _entropy_of_logits(input, target, weight, pos_weight, reduction)


def _beside(input: Tensor, weight: Tensor | None) -> Tensor | None:
    """A weight on the input's device. Only a CPU scalar may have been elsewhere."""
    if weight is not None and cpu_scalar(weight._spec_, ()):
        return weight.to(input.device)
    require_one_device("binary_cross_entropy_with_logits", input=input, weight=weight)
    return weight


@fused
def _entropy_of_logits(
    input: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: str
) -> Tensor:
    log_yes = logsigmoid(input)
    if pos_weight is not None:
        _require_broadcast("pos_weight", pos_weight, input)
        log_yes = log_yes * (1 + (pos_weight - 1) * target)
    losses = ((1 - target) * input - log_yes).to(target.dtype)
    return _rescaled(losses, weight, reduction)


@rounded_once
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, where `input` holds log-probabilities.

    `reduction="batchmean"` gives the mean divergence of the rows.
    """
    require_one_device("kl_div", input=input, target=target)
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"kl_div needs floating tensors, not {input.dtype} and {target.dtype}")
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target.xlogy(target) - target * input
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction == "batchmean":
        return losses.sum() / (input.shape[0] if input.ndim else 1)
    if reduction == "mean":
        warn("kl_div's 'mean' also divides by the number of classes; the divergence is 'batchmean'")
    return reduced(losses, reduction)


@rounded_once
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of counts, given a rate or by default its logarithm.

    `full` adds Stirling's approximation of `log(target!)`.
    """
    require_one_device("poisson_nll_loss", input=input, target=target)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        counts = where(target <= 1, 1, target)
        stirling = counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()
        losses = losses + where(target <= 1, 0, stirling).to(losses.dtype)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


def _variance_for(input: Tensor, var: Tensor | float) -> Tensor:
    message = "a variance must not be negative"
    if not isinstance(var, Tensor):
        if var < 0:
            raise ValueError(message)
        return input.new_full((), var)
    check(~(var < 0), ValueError, message)
    if var.shape == input.shape:
        return var
    if var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    if var.ndim != input.ndim or not geometry.expands_to(var.shape, input.shape):
        raise ValueError(
            f"var needs the input's shape {tuple(input.shape)}, with sizes of 1 or without the "
            f"last, not {tuple(var.shape)}"
        )
    return var


@rounded_once
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-density of `target` under a mean and a variance; `full` adds the constant.

    A variance below `eps` counts as `eps`, and still gets the gradient, so that it can recover.
    """
    require_one_device("gaussian_nll_loss", input=input, target=target, var=var)
    var = _variance_for(input, var)
    var = where(var < eps, var - var.detach() + eps, var)
    losses = 0.5 * (var.log() + (input - target).square() / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
