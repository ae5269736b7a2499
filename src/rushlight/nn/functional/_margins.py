"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._core import dtypes
from rushlight._ops._support import require_one_device, rounded_once
from rushlight._ops.pointwise import where
from rushlight._primitives.copies import check, widened
from rushlight._tensor import Tensor
from rushlight.nn.functional._activations import logsigmoid
from rushlight.nn.functional._layers import pairwise_distance
from rushlight.nn.functional._sequences import positions
from rushlight.nn.functional._support import chosen_reduction, reduced

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

Distance = Callable[[Tensor, Tensor], Tensor]

_LEAST_SQUARED_NORM = 1e-12


def _require_one_rank(name: str, **operands: Tensor) -> None:
    require_one_device(name, **operands)
    if len({each.ndim for each in operands.values()}) > 1:
        shapes = ", ".join(f"{role} {tuple(each.shape)}" for role, each in operands.items())
        raise RuntimeError(f"{name} needs equal numbers of dimensions, but got {shapes}")


def require_positive_margin(margin: float) -> None:
    if margin <= 0:
        raise ValueError(f"the margin must be positive, not {margin}")


def require_margin_options(p: int, weight: Tensor | None) -> None:
    if p not in (1, 2):
        raise ValueError(f"the power p must be 1 or 2, not {p}")
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"weight must be a vector, not of shape {tuple(weight.shape)}")


@rounded_once
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 or -1."""
    require_one_device("soft_margin_loss", input=input, target=target)
    losses = -logsigmoid(input * target.to(input.dtype).expand(input.shape))
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@rounded_once
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of logits, averaged over the classes in the last dimension."""
    require_one_device("multilabel_soft_margin_loss", input=input, target=target, weight=weight)
    losses = -(target * logsigmoid(input) + (1 - target) * logsigmoid(-input))
    if weight is not None:
        losses = losses * weight
    losses = losses.sum(input.ndim - 1) / input.size(-1)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@rounded_once
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 or -1."""
    _require_one_rank("margin_ranking_loss", input1=input1, input2=input2, target=target)
    losses = (-target * (input1 - input2) + float(margin)).clamp_min(0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@rounded_once
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where the target is 1, and `max(0, margin - input)` where it is -1."""
    require_one_device("hinge_embedding_loss", input=input, target=target)
    shortfall = (float(margin) - input).clamp_min(0)
    losses = where(target != 1, shortfall, 0) + where(target != -1, input, 0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` of a pair whose target is 1, and `max(0, cos - margin)` of one whose is -1."""
    require_one_device("cosine_embedding_loss", input1=input1, input2=input2, target=target)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError(
            "cosine_embedding_loss needs shapes (N, D), (N, D) and (N,), with or without N, not "
            f"{tuple(input1.shape)}, {tuple(input2.shape)} and {tuple(target.shape)}"
        )
    dtype = dtypes.to_floating(dtypes.promote_types(input1.dtype, input2.dtype))
    first, second = widened(input1), widened(input2)
    squares = [(each * each).sum(-1) + _LEAST_SQUARED_NORM for each in (first, second)]
    cosine = (first * second).sum(-1) / (squares[0] * squares[1]).sqrt()
    excess = (cosine - margin).clamp_min(0)
    losses = where(target == 1, 1 - cosine, 0) + where(target == -1, excess, 0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction)).to(dtype)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`, by default Euclidean.

    With `swap`, the negative's distance is to whichever of the other two is nearer.
    """
    require_positive_margin(margin)
    _require_one_rank("a triplet loss", anchor=anchor, positive=positive, negative=negative)
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return reduced((margin + near - far).clamp_min(0), reduction)


@rounded_once
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the `p`-norm of `pairwise_distance`."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda first, second: pairwise_distance(first, second, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(size_average, reduce, reduction),
    )


def _score_rows(name: str, input: Tensor, target: Tensor, reduction: str) -> Tensor:
    """The scores as a matrix, with a row for each sample."""
    if reduction not in ("mean", "sum", "none"):  # PyTorch reports this before the other faults
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(f"{name} needs scores of shape (N, C) or (C,), not {tuple(input.shape)}")
    if not input.is_floating_point():
        raise NotImplementedError(f"{name} needs floating scores, not {input.dtype}")
    if target.dtype is not dtypes.int64:
        raise RuntimeError(f"class labels must be int64, not {target.dtype}; use target.long()")
    return widened(input)[(None,) * (2 - input.ndim)]


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of `max(0, margin - x[label] + x[other]) ** p`, divided by the number of classes."""
    require_one_device("multi_margin_loss", input=input, target=target, weight=weight)
    require_margin_options(p, weight)
    reduction = chosen_reduction(size_average, reduce, reduction)
    scores = _score_rows("multi_margin_loss", input, target, reduction)
    samples, classes = scores.shape
    if target.ndim > 1 or target.numel() != samples:
        raise RuntimeError(f"{samples} samples need as many labels, not {tuple(target.shape)}")
    if weight is not None and (len(weight), weight.dtype) != (classes, input.dtype):
        raise RuntimeError(f"weight needs {classes} values of {input.dtype}, not {weight._spec_}")
    labels = target.reshape(samples, 1)
    message = "a class label is out of bounds: expected 0 to {}"
    check((labels >= 0) & (labels < classes), RuntimeError, message, classes - 1)
    shortfalls = (margin - scores.gather(1, labels) + scores).relu()
    terms = where(positions(scores, classes) == labels, 0, shortfalls)
    losses = (terms if p == 1 else terms.square()).sum(1).view(target.shape) / classes
    if weight is not None:
        losses = losses * weight.take(target)
    return reduced(losses, reduction).to(input.dtype)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`multi_margin_loss` for several labels, which a row of `target` lists up to its first -1."""
    require_one_device("multilabel_margin_loss", input=input, target=target)
    reduction = chosen_reduction(size_average, reduce, reduction)
    scores = _score_rows("multilabel_margin_loss", input, target, reduction)
    if (target.shape or (1,)) != (input.shape or (1,)):
        raise RuntimeError(
            f"the target needs the input's shape {tuple(input.shape)}, not {tuple(target.shape)}"
        )
    labels, classes = target.reshape(scores.shape), scores.shape[1]
    message = "a class label is out of bounds: expected 0 to {}, or -1"
    check((labels >= -1) & (labels < classes), RuntimeError, message, classes - 1)
    is_listed = (labels < 0).cumsum(1) == 0
    labels = labels.clamp_min(0)
    is_other = labels.new_zeros(labels.shape).scatter_add(1, labels, is_listed.long()) == 0
    shortfalls = (1 - scores.gather(1, labels).unsqueeze(2) + scores.unsqueeze(1)).relu()
    terms = where(is_listed.unsqueeze(2) & is_other.unsqueeze(1), shortfalls, 0)
    losses = terms.sum((1, 2)).view(input.shape[:-1]) / classes
    return reduced(losses, reduction).to(input.dtype)
