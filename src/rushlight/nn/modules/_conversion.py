"""Moving a module's tensors to another device, and casting them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core import dtypes, placement
from rushlight._core.devices import META, DeviceLike
from rushlight._core.dispatch import call
from rushlight._core.faking import beside
from rushlight._core.layouts import preserve_format
from rushlight._ops.creation import empty_like
from rushlight._primitives import copies
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules._swapping import on_conversion, swap_tensors
from rushlight.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

M = TypeVar("M", bound="Module")


def convert_tensors(self: M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> M:
    """Convert every tensor. Parameters stay the same objects, so optimizers keep working."""
    for child in self.children() if recurse else ():
        child._apply(fn)
    with no_grad():
        for name, parameter in self._parameters.items():
            if parameter is None:
                continue
            if (on_conversion.swaps or on_conversion.overwrites) and not is_lazy(parameter):
                converted = Parameter(fn(parameter).detach(), parameter.requires_grad)
                converted.grad = None if parameter.grad is None else fn(parameter.grad)
                if on_conversion.swaps:
                    swap_tensors(parameter, converted)
                else:
                    self._parameters[name] = converted
            elif parameter.grad is not None:
                # Both or neither, so that running out of memory does not part them.
                parameter.data, parameter.grad.data = fn(parameter), fn(parameter.grad)
            else:
                parameter.data = fn(parameter.data if is_lazy(parameter) else parameter)
    for name, buffer in self._buffers.items():
        if buffer is not None:
            if is_lazy(buffer):
                buffer.data = fn(buffer.data)
            else:
                self._buffers[name] = fn(buffer)
    return self


def destination(args: Iterable[Any], device: Any, dtype: Any) -> tuple[Any, Any]:
    """The device and dtype that the arguments of `to` name."""
    for argument in args:
        if isinstance(argument, Tensor):
            dtype, device = argument.dtype, argument.device
        elif isinstance(argument, (dtypes.dtype, type)):
            dtype = argument
        elif argument is not None and not isinstance(argument, bool):
            device = argument
    return device, dtype


def to(self: M, *args: Any, memory_format: Any = preserve_format, **kwargs: Any) -> M:
    """Move every tensor, and cast the floating and complex ones. Arguments as `Tensor.to`."""
    device, dtype = destination(args, kwargs.pop("device", None), kwargs.pop("dtype", None))
    if dtype is not None and not dtypes.as_dtype(dtype)._differentiable:
        raise TypeError(f"a module can be cast to a floating or complex dtype, not to {dtype}")

    def convert(tensor: Tensor) -> Tensor:
        if tensor.is_meta and placement.resolve(device, META) is not META:
            raise NotImplementedError(
                f"a module on the meta device has no values to move to {device}; use to_empty()"
            )
        return tensor.to(
            device=device,
            dtype=dtype if tensor.dtype._differentiable else None,
            memory_format=memory_format if tensor.ndim in (4, 5) else preserve_format,
            **kwargs,
        )

    return self._apply(convert)


def to_empty(self: M, *, device: DeviceLike, recurse: bool = True) -> M:
    """Give every tensor new memory on a device, without its values: the way to leave "meta"."""

    def renew(tensor: Tensor) -> Tensor:
        with beside(tensor):
            if not tensor.is_meta:
                return empty_like(tensor, device=device)
            return call(copies.full, 0, tensor._spec_.like().on(placement.resolve(device, META)))

    return self._apply(renew, recurse=recurse)


def type_(self: M, dst_type: Any) -> M:
    """Convert every tensor, the integer ones too, as `Tensor.type` does."""
    return self._apply(lambda tensor: tensor.type(dst_type))


def cpu(self: M) -> M:
    """Move every tensor to host memory."""
    return self._apply(lambda tensor: tensor.cpu())


def cuda(self: M, device: DeviceLike = None) -> M:
    """Move every tensor to a GPU, by default the current one."""
    return self._apply(lambda tensor: tensor.cuda(device))


def share_memory(self: M) -> M:
    """Move every tensor to memory that other processes can use."""
    return self._apply(lambda tensor: tensor.share_memory_())


def _cast_floating(module: M, dtype: dtypes.dtype) -> M:
    return module._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)


def float_(self: M) -> M:
    """Cast the floating tensors to float32."""
    return _cast_floating(self, dtypes.float32)


def double(self: M) -> M:
    """Cast the floating tensors to float64."""
    return _cast_floating(self, dtypes.float64)


def half(self: M) -> M:
    """Cast the floating tensors to float16."""
    return _cast_floating(self, dtypes.float16)


def bfloat16(self: M) -> M:
    """Cast the floating tensors to bfloat16."""
    return _cast_floating(self, dtypes.bfloat16)
