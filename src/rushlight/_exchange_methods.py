"""The methods of a tensor that expose its memory."""

from rushlight._core import marks
from rushlight._core.tensor import TensorBase
from rushlight._methods import attribute, method
from rushlight._ops import buffers, storages

__calls__ = marks.Calls.INTERNAL


class ExchangeMethods(TensorBase):
    __slots__ = ()

    is_pinned = method(storages.is_pinned)
    is_set_to = method(storages.is_set_to)
    is_shared = method(storages.is_shared)
    pin_memory = method(storages.pin_memory)
    set_ = method(storages.set_)
    share_memory_ = method(storages.share_memory_)
    storage = method(storages.storage)
    untyped_storage = method(storages.untyped_storage)
    __cuda_array_interface__ = attribute(buffers.cuda_array_interface)
    __dlpack__ = method(buffers.dlpack)
    __dlpack_device__ = method(buffers.dlpack_device)
