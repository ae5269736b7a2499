"""Normalisation within each sample."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.operators.creation import empty

__all__ = ["LayerNorm"]


class _ScaleAndShift(Module):
    """The optional `weight` and `bias` that follow a normalisation."""

    weight: Parameter | None
    bias: Parameter | None

    def _add_parameters(self, shape: Sequence[int], weight: bool, bias: bool, **like: Any) -> None:
        for name, wanted in (("weight", weight), ("bias", bias)):
            self.register_parameter(name, Parameter(empty(shape, **like)) if wanted else None)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_ScaleAndShift):
    """Gives the last dimensions a mean of 0 and a variance of 1, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        sizes: Any = normalized_shape
        self.normalized_shape = (int(sizes),) if isinstance(sizes, numbers.Integral) else (*sizes,)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        has_bias = elementwise_affine and bias
        self._add_parameters(
            self.normalized_shape, elementwise_affine, has_bias, device=device, dtype=dtype
        )
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, "
            f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        )
