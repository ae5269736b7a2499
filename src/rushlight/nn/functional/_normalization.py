"""Normalisation. These are composites, so their derivatives are right at every order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core.dtypes import finfo, for_arithmetic
from rushlight._core.geometry import Shape, integers
from rushlight._core.symbolic import hint
from rushlight._ops._formats import (
    has_channels_last,
    in_channels_last,
    keeps_channels_last,
    with_channels_last_gradient,
)
from rushlight._ops._support import Dims, require_one_device, rounded_once, spec_of
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.pointwise import div
from rushlight._primitives.copies import widened
from rushlight._primitives.families import require_kind
from rushlight._primitives.pointwise_helpers import squared
from rushlight._primitives.resampling import WindowSums
from rushlight._tensor import Tensor
from rushlight.autograd._fusing import fused
from rushlight.nn.functional._support import resampled

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]

# An output, with the mean and the reciprocal of the standard deviation that made it.
Normalized = tuple[Tensor, Tensor, Tensor]


@rounded_once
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
    require_kind(name, input.dtype, "f")
    for role, tensor in operands.items():
        if tensor is None:
            continue
        if tensor.shape != shape:
            raise RuntimeError(f"{name} needs a {role} of shape {shape}, not {tuple(tensor.shape)}")
        if tensor.dtype is not input.dtype and tensor.dtype is not for_arithmetic(input.dtype):
            raise RuntimeError(f"{name} got an input of {input.dtype}, a {role} of {tensor.dtype}")


def _mean(values: Tensor, dims: tuple[int, ...]) -> Tensor:
    """A mean whose gradient is only an expanded view, which saves a pass."""
    return values.sum(dims, keepdim=True) / math.prod([values._spec_.shape[dim] for dim in dims])


def _scaled_and_shifted(
    deviations: Tensor, scale: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    if weight is not None and hint(weight.shape[-1]) == 1:  # then their product is small too
        scale, weight = scale * weight, None
    output = deviations * scale if weight is None else deviations * scale * weight
    return output if bias is None else output + bias


def _standardized(
    values: Tensor, dims: Shape, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `Normalized`, and then the variance."""
    if values.numel():
        deviations = values - (mean := _mean(values, dims))
        variance = _mean(squared(deviations), dims)
    else:  # the statistics of nothing are NaN, and would reach the weight's gradient
        mean = variance = values.sum(dims, keepdim=True)
        deviations = values
    scale = (variance + eps).rsqrt()
    return _scaled_and_shifted(deviations, scale, weight, bias), mean, scale, variance


_fused_standardized = fused(_standardized, copied=3)


def _viewed(shape: Shape, *tensors: Tensor | None) -> list[Tensor | None]:
    return [None if each is None else each.view(shape) for each in tensors]


def _last_sizes(name: str, input: Tensor, normalized_shape: Sequence[int]) -> Shape:
    shape = integers((normalized_shape,))
    if not shape or spec_of(input).shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"{name} needs an input whose shape ends in {shape}, not {tuple(input.shape)}"
        )
    return shape


def layer_normalized(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Normalized:
    shape = _last_sizes("layer_norm", input, normalized_shape)
    _check_operands("layer_norm", input, shape, weight=weight, bias=bias)
    values = widened(input).contiguous()  # so is the output then, which models go on to `view`
    dims = tuple(range(-len(shape), 0))
    output, mean, scale, _ = _fused_standardized(values, dims, weight, bias, eps)
    return output.to(input.dtype), mean, scale


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions a mean of 0 and a variance of 1, then scale and shift."""
    return layer_normalized(input, normalized_shape, weight, bias, eps)[0]


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Give the last dimensions a mean square of 1, then scale. `eps` defaults to the rounding."""
    shape = _last_sizes("rms_norm", input, normalized_shape)
    require_one_device("rms_norm", input=input, weight=weight)
    require_kind("rms_norm", input.dtype, "fc")
    if weight is not None and spec_of(weight).shape != shape:
        raise RuntimeError(f"rms_norm needs a weight of shape {shape}, not {tuple(weight.shape)}")
    values = widened(input)
    eps = finfo(values.dtype).eps if eps is None else eps
    return _over_root_mean_square(values, len(shape), weight, eps).to(input.dtype)


@fused
def _over_root_mean_square(values: Tensor, rank: int, weight: Tensor | None, eps: float) -> Tensor:
    output = values * (_mean(squared(values), tuple(range(-rank, 0))) + eps).rsqrt()
    return output if weight is None else output * weight


def group_normalized(
    input: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    differentiates_statistics: bool = False,
) -> Normalized:
    spec = spec_of(input)
    if spec.ndim < 2 or groups < 1 or spec.shape[1] % groups:
        raise RuntimeError(
            f"group_norm needs channels along dimension 1 that divide into {groups} groups, but "
            f"the input is {spec}"
        )
    samples, channels, *size = spec.shape
    _check_operands("group_norm", input, (channels,), weight=weight, bias=bias)
    grouped = widened(input).contiguous().view(samples, groups, channels // groups, math.prod(size))
    weight, bias = _viewed((*grouped.shape[1:3], 1), weight, bias)
    standardize = _standardized if differentiates_statistics else _fused_standardized
    output, mean, scale, _ = standardize(grouped, (2, 3), weight, bias, eps)
    return output.reshape(spec.shape).to(spec.dtype), mean, scale


@keeps_channels_last(4, 5)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each sample's groups of channels a mean of 0 and a variance of 1; scale and shift."""
    return group_normalized(input, num_groups, weight, bias, eps)[0]


def _track(
    running: tuple[Tensor, ...],
    mean: Tensor,
    variance: Tensor,
    count: int,
    momentum: float | Tensor,
) -> None:
    """Move the running statistics towards the average of these over the samples."""
    unbiased = variance.detach() * (count / (count - 1) if count > 1 else math.nan)
    for statistic, new in zip(running, (mean.detach(), unbiased), strict=True):
        average = new if new.shape[0] == 1 else new.mean(0)
        statistic.lerp_(average.flatten().to(statistic.dtype), momentum)


def channels_normalized(
    name: str,
    input: Tensor,
    dims: Shape | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float | Tensor,
    eps: float,
) -> Normalized:
    """By the statistics along `dims`, or by the running ones if that is None."""
    channels = input.size(1)
    _check_operands(name, input, (channels,), weight=weight, bias=bias)
    _check_operands(name, input, (channels,), mean=running_mean, variance=running_var)
    running = tuple(each for each in (running_mean, running_var) if each is not None)
    per_channel = (channels,) + (1,) * (input.ndim - 2)
    weight, bias = _viewed(per_channel, weight, bias)
    spec = input._spec_
    if is_kept := name == "batch_norm" and not spec.is_contiguous and has_channels_last(spec):
        input = with_channels_last_gradient(input)
    if dims is not None:
        if len(running) == 1:
            raise ValueError(f"{name} needs both of running_mean and running_var, or neither")
        values = widened(input)
        output, mean, scale, variance = _fused_standardized(values, dims, weight, bias, eps)
        if running and input.numel():
            _track(running, mean, variance, math.prod(input.shape[dim] for dim in dims), momentum)
    elif len(running) < 2:
        raise RuntimeError(f"outside training, {name} needs running_mean and running_var")
    else:
        mean, variance = (widened(each).view(per_channel) for each in running)
        scale = (variance + eps).rsqrt()
        output = _scaled_and_shifted(widened(input) - mean, scale, weight, bias)
    output = in_channels_last(output) if is_kept else output.contiguous()
    return output.to(input.dtype), mean, scale


def across_batch(input: Tensor) -> Shape:
    """Every dimension but that of the channels."""
    return (0, *spec_of(input).dims[2:])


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
    dims = across_batch(input) if training else None
    if eps < 0 or (training and not eps):
        raise ValueError(f"batch_norm needs a positive eps, not {eps}")
    if training and input.size(0) * math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"in training, batch_norm needs more than 1 value per channel, but the input has shape "
            f"{tuple(input.shape)}; use a larger batch, or eval()"
        )
    if input.shape == (0,):  # it has no channels to check the other operands against
        return input.clone()
    operands = running_mean, running_var, weight, bias
    return channels_normalized("batch_norm", input, dims, *operands, momentum, eps)[0]


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `batch_norm`, with statistics for each channel of each sample."""
    dims = spec_of(input).dims[2:] if use_input_stats else None
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"instance_norm needs more than 1 spatial element, but the input has shape "
            f"{tuple(input.shape)}"
        )
    operands = running_mean, running_var, weight, bias
    return channels_normalized("instance_norm", input, dims, *operands, momentum, eps)[0]


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`input / (k + alpha * m) ** beta`, with `m` the mean square over `size` nearby channels."""
    spec = spec_of(input)
    if spec.ndim < 3:
        raise ValueError(f"local_response_norm needs at least 3 dimensions, not {spec}")
    if size < 1:
        raise RuntimeError(f"local_response_norm needs a positive size, not {size}")
    if not spec.numel:
        return input
    values, channels = widened(input), spec.shape[1]
    windows = WindowSums(channels, channels, size, 1, size // 2)
    sums = resampled(squared(values), [windows, *[None] * (spec.ndim - 2)])
    if not spec.dtype.is_floating_point:
        return values / (sums // size * alpha + k).pow(beta)
    return (values / (sums * (alpha / size) + k).pow(beta)).to(spec.dtype)
