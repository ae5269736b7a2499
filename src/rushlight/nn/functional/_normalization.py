"""Normalisation. These are composites, so their derivatives are right at every order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._tensor import Tensor
from rushlight.core.dtypes import for_arithmetic
from rushlight.nn.functional._support import widened
from rushlight.operators._support import Dims, require_one_device
from rushlight.operators.norms import vector_norm
from rushlight.operators.pointwise import div

__all__ = ["batch_norm", "layer_norm", "normalize"]


def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: Dims = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """`input` over its `p`-norm along `dim`, or over `eps` if that is larger."""
    return div(input, vector_norm(input, p, dim, keepdim=True).clamp_min(eps), out=out)


def _check_operands(
    name: str, input: Tensor, shape: tuple[int, ...], **operands: Tensor | None
) -> None:
    require_one_device(name, input=input, **operands)
    if not input.is_floating_point():
        raise NotImplementedError(f"{name} works on floating tensors, not on {input.dtype}")
    for role, tensor in operands.items():
        if tensor is None:
            continue
        if tensor.shape != shape:
            raise RuntimeError(f"{name} needs a {role} of shape {shape}, not {tuple(tensor.shape)}")
        if tensor.dtype is not input.dtype and tensor.dtype is not for_arithmetic(input.dtype):
            raise RuntimeError(f"{name} got an input of {input.dtype}, a {role} of {tensor.dtype}")


def _moments(values: Tensor, dims: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and their mean square."""
    mean = values.mean(dims, keepdim=True)
    deviations = values - mean
    return mean, deviations, deviations.square().mean(dims, keepdim=True)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions a mean of 0 and a variance of 1, then scale and shift."""
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"layer_norm needs an input whose shape ends in {shape}, not {tuple(input.shape)}"
        )
    _check_operands("layer_norm", input, shape, weight=weight, bias=bias)
    _, deviations, variance = _moments(widened(input), tuple(range(-len(shape), 0)))
    output = deviations * (variance + eps).rsqrt()
    if weight is not None:
        output = output * weight
    return (output if bias is None else output + bias).to(input.dtype)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel, along dimension 1, a mean of 0 and a variance of 1, then scale and shift.

    In training it uses the batch's statistics, and moves the running ones towards them by
    `momentum`. Otherwise it uses the running ones.
    """
    channels = input.size(1)
    _check_operands("batch_norm", input, (channels,), weight=weight, bias=bias)
    _check_operands("batch_norm", input, (channels,), mean=running_mean, variance=running_var)
    if eps < 0 or (training and not eps):
        raise ValueError(f"batch_norm needs a positive eps, not {eps}")
    per_channel = (channels,) + (1,) * (input.ndim - 2)
    if training:
        deviations, variance = _batch_statistics(input, running_mean, running_var, momentum)
    elif running_mean is None or running_var is None:
        raise RuntimeError("outside training, batch_norm needs running_mean and running_var")
    else:
        deviations = widened(input) - running_mean.view(per_channel)
        variance = widened(running_var).view(per_channel)
    scale = (variance + eps).rsqrt()
    output = deviations * (scale if weight is None else scale * weight.view(per_channel))
    return (output if bias is None else output + bias.view(per_channel)).to(input.dtype)


def _batch_statistics(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float | Tensor
) -> tuple[Tensor, Tensor]:
    """The deviations from each channel's mean, and its variance. Updates the running values."""
    count = input.shape[0] * math.prod(input.shape[2:])
    if count == 1:
        raise ValueError(
            f"in training, batch_norm needs more than 1 value per channel, but the input has shape "
            f"{tuple(input.shape)}; use a larger batch, or eval()"
        )
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm needs both of running_mean and running_var, or neither")
    if not count:  # the statistics of nothing are NaN, and would reach the weight's gradient
        return input, input.new_ones(())
    mean, deviations, variance = _moments(widened(input), (0, *range(2, input.ndim)))
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().flatten(), momentum)
        running_var.lerp_(variance.detach().flatten() * (count / (count - 1)), momentum)
    return deviations, variance
