"""Layers that learn the size of their input from their first call, or from a state dict."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.functional._support import Extent
from rushlight.nn.modules import batchnorm, conv, instancenorm
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]


class LazyModuleMixin:
    """Put this ahead of `Module` among the bases of a module that has uninitialized tensors.

    The first call goes to `initialize_parameters` first. Then the module becomes a `cls_to_become`.
    """

    cls_to_become: ClassVar[type[Any] | None] = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        hook = type(self)._infer_parameters  # not bound, which would be a cycle
        self._initialize_hook = self.register_forward_pre_hook(hook, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill every uninitialized tensor, given the arguments of `forward`."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether one of the module's own parameters or buffers still lacks a shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _infer_parameters(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"{self._get_name()}.initialize_parameters left a tensor lazy")
        self._initialize_hook.remove()
        del self._initialize_hook
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become

    def _replicate_for_data_parallel(self) -> Any:
        raise RuntimeError("a lazy module cannot be replicated before its first call")


class _LazyLayer(LazyModuleMixin, Module):
    """A layer that is built for an input size of 0, and then has its tensors replaced."""

    _is_built = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, x in (*self._parameters.items(), *self._buffers.items()):
            if x is not None and x.ndim:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=x.device, dtype=x.dtype))
        self._is_built = True

    def reset_parameters(self) -> None:
        """Set the starting values, once the shapes are known."""
        if self._is_built and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _take_input_size(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        """Note the size, and return the shapes of the tensors."""
        raise NotImplementedError

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Make the tensors that fit `input`, unless a state dict has supplied them."""
        was_lazy = self.has_uninitialized_params()
        for name, shape in self._take_input_size(input).items():
            tensor = self._parameters.get(name, self._buffers.get(name))
            if is_lazy(tensor):
                tensor.materialize(shape)  # type: ignore[union-attr]
            elif tensor is not None and tensor.shape != shape:
                raise RuntimeError(
                    f"this input needs a {name} of shape {shape}, not {tuple(tensor.shape)}"
                )
        if was_lazy:
            with no_grad():
                self.reset_parameters()


class LazyLinear(_LazyLayer, Linear):
    """A `Linear` that finds `in_features` for itself."""

    cls_to_become = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(out_features, bias, device, dtype)

    def _take_input_size(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        self.in_features = input.size(-1)
        return {"weight": (self.out_features, self.in_features), "bias": (self.out_features,)}


class _LazyFilters(_LazyLayer):
    def _take_input_size(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        rank = len(self.kernel_size)
        if input.ndim not in (rank + 1, rank + 2):
            raise RuntimeError(
                f"{self._get_name()} needs {rank + 1} or {rank + 2} dimensions, "
                f"not shape {tuple(input.shape)}"
            )
        channels = input.shape[-rank - 1]
        if channels % self.groups:
            raise ValueError(f"{channels} input channels cannot form {self.groups} groups")
        self.in_channels = channels
        first, second = (self.out_channels, channels)[:: -1 if self.transposed else 1]
        weight = first, second // self.groups, *self.kernel_size
        return {"weight": weight, "bias": (self.out_channels,)}


class _LazyConvolution(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent | str = 0,
        dilation: Extent = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = out_channels, kernel_size, stride, padding, dilation
        super().__init__(*sizes, groups, bias, padding_mode, device, dtype)


class _LazyTransposed(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent = 0,
        output_padding: Extent = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Extent = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = out_channels, kernel_size, stride, padding, output_padding
        super().__init__(*sizes, groups, bias, dilation, padding_mode, device, dtype)


class _LazyNorm(_LazyLayer):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _take_input_size(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        self._check_input_dim(input)
        self.num_features = input.size(self._channel_dim(input))
        names = "weight", "bias", "running_mean", "running_var"
        return dict.fromkeys(names, (self.num_features,))

    def _channel_dim(self, input: Tensor) -> int:
        return 1


class _LazyInstanceNorm(_LazyNorm):
    def _channel_dim(self, input: Tensor) -> int:
        return 0 if input.ndim == self._get_no_batch_dim() else 1


class LazyConv1d(_LazyConvolution, conv.Conv1d):
    """A `Conv1d` that finds `in_channels` for itself."""

    cls_to_become = conv.Conv1d


class LazyConv2d(_LazyConvolution, conv.Conv2d):
    """A `Conv2d` that finds `in_channels` for itself."""

    cls_to_become = conv.Conv2d


class LazyConv3d(_LazyConvolution, conv.Conv3d):
    """A `Conv3d` that finds `in_channels` for itself."""

    cls_to_become = conv.Conv3d


class LazyConvTranspose1d(_LazyTransposed, conv.ConvTranspose1d):
    """A `ConvTranspose1d` that finds `in_channels` for itself."""

    cls_to_become = conv.ConvTranspose1d


class LazyConvTranspose2d(_LazyTransposed, conv.ConvTranspose2d):
    """A `ConvTranspose2d` that finds `in_channels` for itself."""

    cls_to_become = conv.ConvTranspose2d


class LazyConvTranspose3d(_LazyTransposed, conv.ConvTranspose3d):
    """A `ConvTranspose3d` that finds `in_channels` for itself."""

    cls_to_become = conv.ConvTranspose3d


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """A `BatchNorm1d` that finds `num_features` for itself."""

    cls_to_become = batchnorm.BatchNorm1d


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """A `BatchNorm2d` that finds `num_features` for itself."""

    cls_to_become = batchnorm.BatchNorm2d


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """A `BatchNorm3d` that finds `num_features` for itself."""

    cls_to_become = batchnorm.BatchNorm3d


class LazyInstanceNorm1d(_LazyInstanceNorm, instancenorm.InstanceNorm1d):
    """An `InstanceNorm1d` that finds `num_features` for itself."""

    cls_to_become = instancenorm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm, instancenorm.InstanceNorm2d):
    """An `InstanceNorm2d` that finds `num_features` for itself."""

    cls_to_become = instancenorm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm, instancenorm.InstanceNorm3d):
    """An `InstanceNorm3d` that finds `num_features` for itself."""

    cls_to_become = instancenorm.InstanceNorm3d
