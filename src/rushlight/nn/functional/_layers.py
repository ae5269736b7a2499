"""The functions behind the linear, embedding, dropout and pooling layers."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.operators.products import matmul

__all__ = ["linear"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    output = matmul(input, weight.t())
    if bias is None:
        return output
    if bias.dtype is not output.dtype:
        raise RuntimeError(f"linear got an input of {input.dtype} and a bias of {bias.dtype}")
    return output + bias
