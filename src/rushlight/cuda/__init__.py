"""CUDA devices. They are real where CuPy finds some, and simulated if that is asked for."""

from typing import TYPE_CHECKING, Any

from rushlight._core.gpus import OutOfMemoryError
from rushlight._core.missing import lazy_submodules
from rushlight._core.naming import publish as _publish
from rushlight._ops import tensor_types as _tensor_types
from rushlight.cuda import memory, random, streams
from rushlight.cuda._devices import (
    current_device,
    device,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    simulate,
    synchronize,
)
from rushlight.cuda.memory import *
from rushlight.cuda.random import *
from rushlight.cuda.streams import *

BFloat16Tensor = _tensor_types.on_gpu(_tensor_types.BFloat16Tensor)
BoolTensor = _tensor_types.on_gpu(_tensor_types.BoolTensor)
ByteTensor = _tensor_types.on_gpu(_tensor_types.ByteTensor)
CharTensor = _tensor_types.on_gpu(_tensor_types.CharTensor)
DoubleTensor = _tensor_types.on_gpu(_tensor_types.DoubleTensor)
FloatTensor = _tensor_types.on_gpu(_tensor_types.FloatTensor)
HalfTensor = _tensor_types.on_gpu(_tensor_types.HalfTensor)
IntTensor = _tensor_types.on_gpu(_tensor_types.IntTensor)
LongTensor = _tensor_types.on_gpu(_tensor_types.LongTensor)
ShortTensor = _tensor_types.on_gpu(_tensor_types.ShortTensor)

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
    "OutOfMemoryError",
    "ShortTensor",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "simulate",
    "synchronize",
]
__all__ += memory.__all__
__all__ += random.__all__
__all__ += streams.__all__

_publish(__name__, __all__)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "default_generators":  # there are as many as there are GPUs at the moment
            return random._every_generator()
        if name == "_initialized":
            return is_initialized()
        return lazy_submodules(__name__)(name)
