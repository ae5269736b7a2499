"""The legacy tensor types and constructors: `FloatTensor`, `x.type()` and `x.new()`."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import devices, dtypes
from rushlight._core.faking import beside
from rushlight._core.geometry import Size
from rushlight._core.layouts import contiguous_format
from rushlight._core.tensor import Tensor, is_plain_class
from rushlight._ops import creation, interop
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "legacy_contiguous_format",
    "set_default_tensor_type", "typename",
]  # fmt: skip


legacy_contiguous_format = contiguous_format
_default_type_is_cuda = False
_NAMES = {dtypes.complex64: "ComplexFloatTensor", dtypes.complex128: "ComplexDoubleTensor"}


def _can_be_shared(data: object, dtype: dtypes.dtype) -> bool:
    if not isinstance(data, np.ndarray) or data.dtype != dtype._numpy or not data.flags.writeable:
        return False
    return all(stride >= 0 and not stride % data.itemsize for stride in data.strides)


def construct(dtype: dtypes.dtype, args: tuple[Any, ...], device: devices.DeviceLike) -> Tensor:
    """A view of a tensor, storage or array, a copy of a sequence, or a tensor of those sizes."""
    if len(args) == 1 and isinstance(args[0], Tensor):
        if args[0].dtype is not dtype:
            raise TypeError(f"expected a tensor of {dtype}, not {args[0].dtype}; convert with to()")
        return args[0].view_as(args[0]).to(device)
    if len(args) == 1 and isinstance(args[0], (TypedStorage, UntypedStorage)):
        return creation.empty(0, dtype=dtype, device=args[0].device).set_(args[0])
    if device is None:
        device = devices.CPU  # as in PyTorch, the default device does not reach these
    if len(args) == 1 and _can_be_shared(args[0], dtype):
        return interop.as_tensor(args[0], dtype, device)
    if len(args) == 1 and hasattr(args[0], "__len__") and not isinstance(args[0], Size):
        return interop.tensor(args[0], dtype, device)
    return creation.empty(*args or (0,), dtype=dtype, device=device)


class TensorType(type):
    """A class such as `FloatTensor`: calling it makes a `Tensor`, and `isinstance` tests one."""

    dtype: dtypes.dtype
    is_cuda: bool
    is_sparse = False

    @property
    def _device_type(cls) -> str:
        return "cuda" if cls.is_cuda else "cpu"

    def __call__(cls, *args: Any, device: devices.DeviceLike = None) -> Tensor:
        home = devices.device(cls._device_type if device is None else device)
        if home.type != cls._device_type:
            raise RuntimeError(
                f"this {cls.__name__} is for {cls._device_type} devices, not {home}; use tensor()"
            )
        if len(args) == 1 and isinstance(args[0], Tensor):
            if args[0].device.type != home.type:
                raise TypeError(f"expected a tensor on {home}, not on {args[0].device}; use to()")
            return construct(cls.dtype, args, device)
        return construct(cls.dtype, args, home)

    def __instancecheck__(cls, instance: Any) -> bool:
        return (
            isinstance(instance, Tensor)
            and instance.dtype is cls.dtype
            and instance.is_sparse == cls.is_sparse
            and instance.device.type == cls._device_type
        )


def _tensor_type(name: str, dtype: dtypes.dtype, is_cuda: bool = False) -> TensorType:
    _NAMES[dtype] = name
    doc = f"Makes a {dtype._name} tensor{' on a GPU' * is_cuda} from sizes or from values."
    module = "rushlight.cuda" if is_cuda else __name__
    fields = {"dtype": dtype, "is_cuda": is_cuda, "__doc__": doc, "__module__": module}
    return TensorType(name, (), fields)


def on_gpu(cpu_type: TensorType) -> TensorType:
    return _tensor_type(cpu_type.__name__, cpu_type.dtype, is_cuda=True)


BoolTensor = _tensor_type("BoolTensor", dtypes.bool_)
ByteTensor = _tensor_type("ByteTensor", dtypes.uint8)
CharTensor = _tensor_type("CharTensor", dtypes.int8)
ShortTensor = _tensor_type("ShortTensor", dtypes.int16)
IntTensor = _tensor_type("IntTensor", dtypes.int32)
LongTensor = _tensor_type("LongTensor", dtypes.int64)
HalfTensor = _tensor_type("HalfTensor", dtypes.float16)
BFloat16Tensor = _tensor_type("BFloat16Tensor", dtypes.bfloat16)
FloatTensor = _tensor_type("FloatTensor", dtypes.float32)
DoubleTensor = _tensor_type("DoubleTensor", dtypes.float64)


def _name(dtype: dtypes.dtype, device_type: str, is_sparse: bool = False) -> str:
    name = _NAMES.get(dtype) or f"{dtype._name.capitalize().replace('Uint', 'UInt')}Tensor"
    return f"torch.{'' if device_type == 'cpu' else f'{device_type}.'}{'sparse.' * is_sparse}{name}"


_BY_NAME = {
    _name(dtype, device_type): (dtype, device_type)
    for device_type in ("cpu", "cuda", "meta")
    for dtype in _NAMES
}


def type_(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The tensor as a dtype, a class such as `FloatTensor` or its name; with none, that name.

    A class or a name also says which type of device the result is on.
    """
    device_type = self.device.type
    if dtype is None:
        return _name(self.dtype, device_type, self.is_sparse)
    if isinstance(dtype, str):
        if dtype not in _BY_NAME:
            raise ValueError(
                f"{dtype!r} is not a tensor type, such as torch.FloatTensor or "
                "torch.cuda.LongTensor"
            )
        dtype, device_type = _BY_NAME[dtype]
    elif isinstance(dtype, TensorType):
        dtype, device_type = dtype.dtype, dtype._device_type
    elif is_plain_class(dtype):
        dtype, device_type = dtypes.default.floating, "cpu"
    return self.to(device=None if device_type == self.device.type else device_type, dtype=dtype)


def typename(obj: Any) -> str:
    """A tensor's `type()`, or the full name of a class, a function, or any other object's class."""
    if isinstance(obj, Tensor):
        return type_(obj)
    if isinstance(obj, TensorType):
        return _name(obj.dtype, obj._device_type, obj.is_sparse)
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return named.__qualname__ if module in (None, "builtins") else f"{module}.{named.__qualname__}"


def set_default_tensor_type(t: TensorType | str) -> None:
    """`set_default_dtype` by a class such as `DoubleTensor`, or its name.

    A CUDA class also sets the default device, until a CPU class is given.
    """
    global _default_type_is_cuda
    name = typename(t) if isinstance(t, TensorType) else t
    if not isinstance(name, str) or name not in _BY_NAME:
        raise TypeError(f"expected a floating tensor type, such as torch.FloatTensor, not {t!r}")
    dtype, device_type = _BY_NAME[name]
    creation.set_default_dtype(dtype)
    if device_type == "cuda" or _default_type_is_cuda:
        creation.set_default_device(device_type)
    _default_type_is_cuda = device_type == "cuda"


def new(self: Tensor, *args: Any, device: devices.DeviceLike = None) -> Tensor:
    """A tensor with this one's dtype and device, from sizes or from values."""
    with beside(self):
        return construct(self.dtype, args, self.device if device is None else device)
