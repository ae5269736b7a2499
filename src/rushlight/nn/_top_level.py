"""The layers' functions as the top level spells them, where arguments follow ATen's order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core import marks
from rushlight._ops._support import spec_of
from rushlight._subclasses.interception import expose
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional import _normalization as norms
from rushlight.nn.functional import (
    adaptive_avg_pool1d,
    avg_pool1d,
    channel_shuffle,
    conv1d,
    conv2d,
    conv3d,
    conv_tbc,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    max_pool1d_with_indices,
    native_channel_shuffle,
    pixel_shuffle,
    pixel_unshuffle,
    rms_norm,
)
from rushlight.nn.functional._grids import MODES, PADDING_MODES
from rushlight.nn.functional._support import Extent

__calls__ = marks.Calls.INTERNAL

__all__ = [
    "adaptive_avg_pool1d", "adaptive_max_pool1d", "affine_grid_generator", "avg_pool1d",
    "batch_norm", "batch_norm_update_stats",
    "channel_shuffle", "conv1d", "conv2d", "conv3d", "conv_tbc",
    "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution", "grid_sampler",
    "grid_sampler_2d", "grid_sampler_3d", "group_norm", "instance_norm", "layer_norm", "max_pool1d",
    "max_pool1d_with_indices", "max_pool2d", "max_pool3d", "native_batch_norm",
    "native_channel_shuffle", "native_group_norm", "native_layer_norm", "pixel_shuffle",
    "pixel_unshuffle", "rms_norm",
]  # fmt: skip


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Extent,
    padding: Extent,
    dilation: Extent,
    transposed: bool,
    output_padding: Extent,
    groups: int,
) -> Tensor:
    """A convolution or its transpose, over as many dimensions as the weight slides along."""
    rank = spec_of(weight).ndim - 2
    if not 1 <= rank <= 3:
        raise RuntimeError(f"convolution needs a weight of 3 to 5 dimensions, not {weight._spec_}")
    if transposed:
        spread = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[rank - 1]
        return spread(input, weight, bias, stride, padding, output_padding, groups, dilation)
    convolve = (conv1d, conv2d, conv3d)[rank - 1]
    return convolve(input, weight, bias, stride, padding, dilation, groups)


def max_pool1d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
) -> Any:
    """`nn.functional.max_pool1d`, without the positions."""
    return F.max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
) -> Any:
    """`nn.functional.max_pool2d`, without the positions."""
    return F.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
) -> Any:
    """`nn.functional.max_pool3d`, without the positions."""
    return F.max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode)


def adaptive_max_pool1d(input: Tensor, output_size: Extent) -> Any:
    """`nn.functional.adaptive_max_pool1d`, with the positions."""
    return F.adaptive_max_pool1d(input, output_size, True)


def affine_grid_generator(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """The same as `nn.functional.affine_grid`."""
    return F.affine_grid(theta, size, align_corners)


def _sampled(
    ndim: int, input: Tensor, grid: Tensor, mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    if spec_of(input).ndim != ndim:
        raise RuntimeError(f"this sampler needs {ndim} dimensions, not {input._spec_}")
    if mode not in range(len(MODES)) or padding_mode not in range(len(PADDING_MODES)):
        raise RuntimeError(f"a sampler's modes are 0, 1 or 2, not {mode} and {padding_mode}")
    return F.grid_sample(input, grid, MODES[mode], PADDING_MODES[padding_mode], align_corners)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with the modes by number."""
    return _sampled(
        spec_of(input).ndim, input, grid, interpolation_mode, padding_mode, align_corners
    )


def grid_sampler_2d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sampler` for images."""
    return _sampled(4, input, grid, interpolation_mode, padding_mode, align_corners)


def grid_sampler_3d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sampler` for volumes."""
    return _sampled(5, input, grid, interpolation_mode, padding_mode, align_corners)


def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> norms.Normalized:
    """`batch_norm`, with each channel's mean and reciprocal deviation; empty outside training."""
    dims = norms.across_batch(input) if training else None
    output, mean, scale = norms.channels_normalized(
        "batch_norm", input, dims, running_mean, running_var, weight, bias, momentum, eps
    )
    kept = slice(None if training else 0)
    return _with_statistics(output, mean.flatten()[kept], scale.flatten()[kept], weight)


def batch_norm_update_stats(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float
) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance, towards which the running ones are moved."""
    values = input.detach()
    native_batch_norm(values, None, None, running_mean, running_var, True, momentum, 1e-5)
    dims = norms.across_batch(values)
    return values.mean(dims), values.var(dims, correction=0)


def _with_statistics(
    output: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None
) -> norms.Normalized:
    dtype = (output if weight is None else weight).dtype
    return output, mean.detach().to(dtype, copy=True), scale.detach().to(dtype, copy=True)


def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> norms.Normalized:
    """`layer_norm`, with the means and the reciprocal deviations."""
    results = norms.layer_normalized(input, normalized_shape, weight, bias, eps)
    return _with_statistics(*results, weight)


def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> norms.Normalized:
    """`group_norm`, with the mean and the reciprocal deviation of each group of each sample."""
    shape = spec_of(input).shape
    if (*shape[:2], math.prod(shape[2:])) != (N, C, HxW):
        raise RuntimeError(f"{input._spec_} is not {N} samples of {C} channels of {HxW} elements")
    output, mean, scale = norms.group_normalized(
        input, group, weight, bias, eps, differentiates_statistics=True
    )
    dtype = (input if weight is None else weight).dtype  # only these take gradients, as in PyTorch
    return output, mean.flatten(1).to(dtype, copy=True), scale.flatten(1).to(dtype, copy=True)


# The last argument of these four permits cuDNN, which changes no result.


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weight and the bias first."""
    operands = weight, bias, running_mean, running_var
    return native_batch_norm(input, *operands, training, momentum, eps)[0]


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weight and the bias first."""
    operands = running_mean, running_var, weight, bias
    return F.instance_norm(input, *operands, use_input_stats, momentum, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """The same as `nn.functional.layer_norm`."""
    return F.layer_norm(input, normalized_shape, weight, bias, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """The same as `nn.functional.group_norm`."""
    return F.group_norm(input, num_groups, weight, bias, eps)


if not TYPE_CHECKING:  # the others are `nn.functional`'s own, which handlers already see
    expose(globals(), [name for name in __all__ if globals()[name].__module__ == __name__])
