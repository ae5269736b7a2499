"""Losses over classes, which lie along dimension 1, or along a single sample's only one."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._ops._support import require_one_device
from rushlight._ops.pointwise import where
from rushlight._primitives.copies import check, widened
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.nn.functional._ctc import ctc_loss
from rushlight.nn.functional._layers import linear
from rushlight.nn.functional._sequences import positions
from rushlight.nn.functional._support import chosen_reduction, reduced

__all__ = ["cross_entropy", "ctc_loss", "linear_cross_entropy", "nll_loss", "one_hot"]


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension, with 1 at each element's class and 0 elsewhere.

    Without `num_classes` the shape depends on the values.
    """
    if tensor.dtype is not dtypes.int64:
        raise RuntimeError(f"one_hot needs int64 classes, not {tensor.dtype}")
    if num_classes == -1 and tensor.numel():
        num_classes = max(tensor.amax().item() + 1, 1)
    if num_classes < 1:
        raise RuntimeError(f"one_hot needs a positive num_classes here, not {num_classes}")
    message = "one_hot got a class outside 0 to {}"
    check((tensor >= 0) & (tensor < num_classes), RuntimeError, message, num_classes - 1)
    return (tensor.contiguous().unsqueeze(-1) == positions(tensor, num_classes)).long()


def _class_dim(input: Tensor, weight: Tensor | None) -> int:
    if not input.ndim:
        raise ValueError("the input needs a dimension of classes, but is 0-dim")
    if not input.is_floating_point():
        raise NotImplementedError(f"the input must be floating, not {input.dtype}")
    dim = 1 if input.ndim > 1 else 0
    if weight is not None and (weight.shape, weight.dtype) != ((input.shape[dim],), input.dtype):
        raise RuntimeError(
            f"weight needs one {input.dtype} value for each of the {input.shape[dim]} classes, "
            f"but has shape {tuple(weight.shape)} and {weight.dtype}"
        )
    return dim


def _checked_labels(input: Tensor, target: Tensor, dim: int) -> Tensor:
    expected = input._spec_.shape[:dim] + input._spec_.shape[dim + 1 :]
    if not dim and target.shape == (1,):
        target = target[0]
    if target.shape != expected:
        error = ValueError if target.shape[:1] != expected[:1] else RuntimeError
        raise error(
            f"an input of shape {tuple(input.shape)} needs class labels of shape "
            f"{tuple(expected)}, not {tuple(target.shape)}"
        )
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(f"class labels must be int64, not {target.dtype}; use target.long()")
    return target.long()


def _class_weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return values
    return values * weight.view((len(weight),) + (1,) * (values.ndim - 2))


def _label_loss(
    log_probabilities: Tensor,
    labels: Tensor,
    dim: int,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    count = log_probabilities.shape[dim]
    kept = labels != ignore_index
    labels = where(kept, labels, 0)
    message = "a class label is out of bounds: expected 0 to {}, or {}"
    check((labels >= 0) & (labels < count), IndexError, message, count - 1, ignore_index)
    scores = log_probabilities.gather(dim, labels.unsqueeze(dim)).squeeze(dim)
    shares = kept
    if weight is not None:
        shares = where(kept, widened(weight).take(labels), 0)
        scores = scores * shares
    if smoothing:
        spread = _class_weighted(log_probabilities, weight).sum(dim)
        scores = scores * (1 - smoothing) + spread * (smoothing / count)
    losses = where(kept, -scores, 0)
    return losses.sum() / shares.sum() if reduction == "mean" else reduced(losses, reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each label in `target`.

    The mean is weighted by the labels' class weights, and leaves out `ignore_index`.
    """
    require_one_device("nll_loss", input=input, target=target, weight=weight)
    dim, reduction = _class_dim(input, weight), chosen_reduction(size_average, reduce, reduction)
    labels = _checked_labels(input, target, dim)
    scores = widened(with_connected_gradient(input))
    loss = _label_loss(scores, labels, dim, weight, ignore_index, reduction, 0)
    return loss.to(input.dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the log-softmax of logits. A target of the input's shape is probabilities.

    `label_smoothing` is the share of the target that is spread evenly over the classes.
    """
    require_one_device("cross_entropy", input=input, target=target, weight=weight)
    dim, reduction = _class_dim(input, weight), chosen_reduction(size_average, reduce, reduction)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    log_probabilities = widened(input).log_softmax(dim)
    if target.shape != input.shape:
        labels = _checked_labels(input, target, dim)
        return _label_loss(
            log_probabilities, labels, dim, weight, ignore_index, reduction, label_smoothing
        ).to(input.dtype)
    if not target.is_floating_point():
        raise RuntimeError(f"a target of the input's shape holds probabilities, not {target.dtype}")
    if ignore_index >= 0:
        raise RuntimeError("ignore_index applies to class labels, not to probabilities")
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[dim]
    losses = -_class_weighted(log_probabilities * target, weight).sum(dim)
    return reduced(losses, reduction).to(dtypes.promote_types(input.dtype, target.dtype))


def require_no_chunking(options: object) -> None:
    if options is not None:
        raise NotImplementedError("the chunked cross entropy is not implemented; use options=None")


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: None = None,
) -> Tensor:
    """`cross_entropy` of a `linear` layer's logits. Its weight has shape `(C, ..., features)`."""
    require_no_chunking(options)
    outputs = linear_weight.shape[:-1]
    fits = input.ndim == 2 or (input.ndim == 1 and len(outputs) == 1)
    if not fits or not outputs or input.shape[-1] != linear_weight.shape[-1]:
        raise RuntimeError(
            "linear_cross_entropy needs shapes (N, features) and (C, ..., features), or (features,)"
            f" and (C, features), not {tuple(input.shape)} and {tuple(linear_weight.shape)}"
        )
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(
            f"linear_bias needs shape {tuple(outputs)}, not {tuple(linear_bias.shape)}"
        )
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, outputs)
    if ignore_index is not None and target.shape == logits.shape:
        raise RuntimeError("ignore_index applies to class labels, not to probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
