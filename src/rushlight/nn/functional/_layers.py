"""Linear maps and distances, with the functions behind embedding and dropout layers."""

from __future__ import annotations

import math

from rushlight._core import dtypes, geometry
from rushlight._core.dispatch import call
from rushlight._ops._support import require_one_device, rounded_once
from rushlight._ops.linalg import norms
from rushlight._ops.linalg.norms import vector_norm
from rushlight._ops.products import fits_half_affine, matmul
from rushlight._primitives import affine
from rushlight._primitives.copies import HALVES, widened
from rushlight._primitives.matmul import half_affine
from rushlight._tensor import Tensor
from rushlight.nn.functional._dropout import (
    alpha_dropout,
    dropout,
    dropout1d,
    dropout2d,
    dropout3d,
    feature_alpha_dropout,
)
from rushlight.nn.functional._embedding import embedding, embedding_bag

__all__ = [
    "alpha_dropout",
    "bilinear",
    "cosine_similarity",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "embedding",
    "embedding_bag",
    "feature_alpha_dropout",
    "linear",
    "pairwise_distance",
    "pdist",
]


def _with_bias(name: str, output: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return output
    if bias.dtype is not output.dtype:
        raise RuntimeError(f"{name} got an input of {output.dtype} and a bias of {bias.dtype}")
    return output + bias


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    are_tensors = isinstance(input, Tensor) and isinstance(weight, Tensor)
    if are_tensors and isinstance(bias, Tensor) and affine.fits(input, weight, bias):
        return call(affine.linear, input, weight, bias)
    require_one_device("linear", input=input, weight=weight, bias=bias)
    if bias is not None and bias._spec_.dtype in HALVES and input.ndim:
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        if fits_half_affine(rows, weight.t(), bias) and bias.ndim < 2:
            return half_affine(rows, weight.t(), bias).view(*input.shape[:-1], weight.shape[0])
    return _with_bias("linear", matmul(input, weight.t()), bias)


@rounded_once
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`, over the last dimensions."""
    require_one_device("bilinear", input1=input1, input2=input2, weight=weight, bias=bias)
    leading, features = input1.shape[:-1], (*input1.shape[-1:], *input2.shape[-1:])
    if weight.ndim != 3 or input2.shape[:-1] != leading or weight.shape[1:] != features:
        raise RuntimeError(
            "bilinear needs shapes (..., m), (..., n) and (outputs, m, n), not "
            f"{tuple(input1.shape)}, {tuple(input2.shape)} and {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"the bias needs shape ({len(weight)},), not {tuple(bias.shape)}")
    halfway = matmul(input2, weight.flatten(0, 1).t()).view(*leading, *weight.shape[:2])
    return _with_bias("bilinear", matmul(halfway, input1.unsqueeze(-1)).squeeze(-1), bias)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, whose norms count as at least `eps`."""
    dtype = dtypes.promote_types(x1.dtype, x2.dtype)
    if not dtype.is_floating_point:
        raise RuntimeError(f"cosine_similarity needs a floating tensor, not {dtype}")
    if eps < 0:
        raise RuntimeError(f"cosine_similarity needs eps >= 0, not {eps}")
    shape = geometry.broadcast(x1.shape, x2.shape)

    def direction(x: Tensor) -> Tensor:
        # Only `dim` is expanded, so that a table of all pairs takes each norm once.
        x = widened(x.to(dtype))[(None,) * (len(shape) - x.ndim)]
        if shape:
            along = geometry.wrap_dim(dim, len(shape))
            x = x.expand(geometry.replaced(x.shape, along, shape[along]))
        return x / vector_norm(x, 2, dim, keepdim=True).clamp_min(eps)

    return (direction(x1) * direction(x2)).sum(dim).to(dtype)


@rounded_once
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return vector_norm(x1 - x2 + eps, p, -1, keepdim=keepdim)


def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm distance of each pair of rows, in the order of a matrix's upper triangle."""
    return norms.pdist(input, p)
