"""Folding a batch norm, as it acts in evaluation, into the layer before it."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core.missing import missing_name
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

M = TypeVar("M", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and the bias of a convolution, or of its `transpose`, with the norm folded in."""
    scale = (bn_rv + bn_eps).rsqrt()
    if bn_w is not None:
        scale = scale * bn_w
    bias = (-bn_rm if conv_b is None else conv_b - bn_rm) * scale
    if bn_b is not None:
        bias = bias + bn_b
    weight = conv_w * scale.reshape(-1, *[1] * (conv_w.ndim - 1 - transpose))
    learns_bias = conv_b is not None and conv_b.requires_grad
    return (
        Parameter(weight.detach().to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.detach().to((conv_w if conv_b is None else conv_b).dtype), learns_bias),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and the bias of a linear layer, with the norm folded in."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def _fused(layer: M, norm: Any, transpose: bool) -> M:
    if layer.training or norm.training:
        raise AssertionError("layers can be fused only in evaluation mode; call eval() on both")
    if norm.running_mean is None or norm.running_var is None:
        raise AssertionError("a batch norm can be fused only if it tracks running statistics")
    result = copy.deepcopy(layer)
    settings = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    result.weight, result.bias = fuse_conv_bn_weights(
        layer.weight, layer.bias, *settings, transpose
    )
    return result


def fuse_conv_bn_eval(conv: M, bn: Module, transpose: bool = False) -> M:
    """A new convolution that gives `bn(conv(x))`. Both must be in evaluation mode."""
    return _fused(conv, bn, transpose)


def fuse_linear_bn_eval(linear: M, bn: Module) -> M:
    """A new linear layer that gives `bn(linear(x))`. Both must be in evaluation mode."""
    if bn.num_features not in (1, linear.out_features):
        raise AssertionError(
            f"a norm of {bn.num_features} features cannot follow {linear.out_features} outputs"
        )
    return _fused(linear, bn, transpose=False)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
