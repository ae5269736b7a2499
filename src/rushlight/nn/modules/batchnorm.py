"""Normalisation across a batch."""

from __future__ import annotations

from typing import Any

from rushlight import distributed, zeros
from rushlight._core import dtypes
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional._shared_normalization import batch_norm_over_ranks
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import _ScaleAndShift

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(_ScaleAndShift):
    """The parameters and the running statistics of a normalisation by channel."""

    _version = 2  # version 1 had no `num_batches_tracked`
    _input_dims: tuple[int, ...]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_parameters((num_features,), affine, affine and bias, device=device, dtype=dtype)
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": zeros(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for tensor, start in starts:
            if tensor is not None and self.track_running_stats:
                tensor.fill_(start)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0, and forget the batches seen so far."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._input_dims:
            raise ValueError(
                f"{self._get_name()} needs {' or '.join(map(str, self._input_dims))} dimensions, "
                f"not shape {tuple(input.shape)}"
            )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        if local_metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Gives each channel a mean of 0 and a variance of 1, then scales and shifts.

    Training uses the batch's statistics and keeps running ones, which evaluation uses. With
    `momentum=None` those are the plain average over all batches.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if self.training and not self.track_running_stats:
            mean = variance = batches = None
        momentum: float | Tensor = self.momentum or 0.0
        if self.training and batches is not None:
            batches.add_(1)
            if self.momentum is None:
                momentum = batches.double().reciprocal()
        uses_batch = self.training or (mean is None and variance is None)
        operands = input, mean, variance, self.weight, self.bias
        return self._normalized(*operands, uses_batch, momentum, self.eps)

    def _normalized(self, *arguments: Any) -> Tensor:
        return F.batch_norm(*arguments)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of inputs shaped (batch, channels) or (batch, channels, length)."""

    _input_dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of inputs shaped (batch, channels, height, width)."""

    _input_dims = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of inputs shaped (batch, channels, depth, height, width)."""

    _input_dims = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation over the batches of all ranks of a process group, in training."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = num_features, eps, momentum, affine, track_running_stats
        super().__init__(*settings, device, dtype, bias=bias)
        self.process_group = process_group

    def _normalized(self, *arguments: Any) -> Tensor:
        is_shared = self.training and distributed.is_initialized()
        if is_shared and distributed.get_world_size(self.process_group) > 1:
            return batch_norm_over_ranks(self.process_group, *arguments)
        return F.batch_norm(*arguments)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2 or not input.shape[1]:
            raise ValueError(f"SyncBatchNorm needs a batch and channels, not {tuple(input.shape)}")

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replace each batch normalisation by one of these, which takes over its tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine
            result = SyncBatchNorm(*settings, module.track_running_stats, process_group)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(result, name, getattr(module, name))
            result.training = module.training
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result
