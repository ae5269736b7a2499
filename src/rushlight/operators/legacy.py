"""The old way to name a dtype and to make a tensor: `FloatTensor`, `x.type()` and `x.new()`."""

from __future__ import annotations

from typing import Any

from rushlight.core import devices, dtypes
from rushlight.core.geometry import Size
from rushlight.core.tensor_base import Tensor, is_plain_class
from rushlight.operators import creation, exchange

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]

_NAMES = {dtypes.complex64: "ComplexFloatTensor", dtypes.complex128: "ComplexDoubleTensor"}


def construct(dtype: dtypes.dtype, args: tuple[Any, ...], device: devices.DeviceLike) -> Tensor:
    """A view of a tensor, a copy of a sequence, or an empty tensor of the given sizes."""
    if len(args) == 1 and isinstance(args[0], Tensor):
        if args[0].dtype is not dtype:
            raise TypeError(f"expected a tensor of {dtype}, not {args[0].dtype}; convert with to()")
        return args[0].view_as(args[0]).to(device)
    if len(args) == 1 and hasattr(args[0], "__len__") and not isinstance(args[0], Size):
        return exchange.tensor(args[0], dtype, device)
    return creation.empty(*args or (0,), dtype=dtype, device=device)


class TensorType(type):
    """A class such as `FloatTensor`: calling it makes a `Tensor`, and `isinstance` tests dtype."""

    dtype: dtypes.dtype
    is_cuda = is_sparse = False

    def __call__(cls, *args: Any, device: devices.DeviceLike = None) -> Tensor:
        return construct(cls.dtype, args, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


def _tensor_type(name: str, dtype: dtypes.dtype) -> TensorType:
    _NAMES[dtype] = name
    doc = f"Makes a {dtype._name} tensor from sizes or from values."
    return TensorType(name, (), {"dtype": dtype, "__doc__": doc, "__module__": __name__})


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

_BY_NAME = {f"torch.{name}": dtype for dtype, name in _NAMES.items()}


def type_(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The tensor as a dtype, a class such as `FloatTensor` or its name; with none, that name."""
    if dtype is None:
        return f"torch.{_NAMES[self.dtype]}"
    if isinstance(dtype, str):
        if dtype not in _BY_NAME:
            raise ValueError(f"{dtype!r} is not a tensor type; they are {', '.join(_BY_NAME)}")
        dtype = _BY_NAME[dtype]
    elif isinstance(dtype, TensorType):
        dtype = dtype.dtype
    elif is_plain_class(dtype):
        dtype = dtypes.default.floating
    return self.to(dtype=dtype)


def new(self: Tensor, *args: Any, device: devices.DeviceLike = None) -> Tensor:
    """A tensor with this one's dtype and device, from sizes or from values."""
    return construct(self.dtype, args, device or self.device)
