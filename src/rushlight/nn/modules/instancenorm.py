"""Normalisation within each channel of each sample."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    """Gives each channel of each sample a mean of 0 and a variance of 1."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = num_features, eps, momentum, affine, track_running_stats
        super().__init__(*settings, device, dtype, bias=bias)

    def _get_no_batch_dim(self) -> int:
        return self._input_dims[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_single = input.ndim == self._get_no_batch_dim()
        batch = input[None] if is_single else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(
                f"{self._get_name()} has {self.num_features} channels, but its input has "
                f"{batch.shape[1]}"
            )
        operands = self.running_mean, self.running_var, self.weight, self.bias
        uses_input = self.training or not self.track_running_stats
        output = F.instance_norm(batch, *operands, uses_input, self.momentum or 0.0, self.eps)
        return output[0] if is_single else output


class InstanceNorm1d(_InstanceNorm):
    """Instance normalisation of (batch, channels, length), or of one sample."""

    _input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance normalisation of (batch, channels, height, width), or of one sample."""

    _input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance normalisation of (batch, channels, depth, height, width), or of one sample."""

    _input_dims = (4, 5)
