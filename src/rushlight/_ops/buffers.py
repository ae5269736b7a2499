"""Tensors over other libraries' memory, by the buffer protocol and by DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import deferral, devices, dtypes, hardware, placement
from rushlight._core.spec import make_spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Array, Tensor, storage_of
from rushlight._ops import exchange
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage, tensor_over

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2}


def frombuffer(
    buffer: Any,
    *,
    dtype: dtypes.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """A vector over a buffer's memory, from `offset` bytes in. It is read-only if that is."""
    dtype = dtypes.as_dtype(dtype)
    if not _is_buffer(buffer):
        raise ValueError(f"{type(buffer).__name__} does not offer its memory as a buffer")
    memory = np.frombuffer(buffer, np.uint8)
    if not len(memory) or not count:
        raise ValueError("frombuffer needs at least one element; use empty(0) for none")
    if not 0 <= offset < len(memory):
        raise ValueError(f"offset {offset} lies outside a buffer of {len(memory)} bytes")
    available = len(memory) - offset
    nbytes = available if count < 0 else count * dtype.itemsize
    if nbytes > available or nbytes % dtype.itemsize:
        wanted = "a whole number of" if count < 0 else count
        raise ValueError(f"{available} bytes do not hold {wanted} elements of {dtype}")
    result = exchange.from_numpy(memory[offset : offset + nbytes].view(dtype._numpy))
    return result.requires_grad_(requires_grad)


def _is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def _is_capsule(value: Any) -> bool:
    return type(value).__name__ == "PyCapsule"


def _placed(
    source: Tensor, dtype: dtypes.dtype | None, device: devices.DeviceLike, copy: bool | None
) -> Tensor:
    result = source.to(device=device, dtype=dtype, copy=bool(copy))
    if copy is False and result is not source:
        raise ValueError(
            f"copy=False, but {source.dtype} on {source.device} becomes {result.dtype} on "
            f"{result.device} only by a copy"
        )
    return result


def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor, array, capsule, storage, buffer or sequence as a tensor, copied only if need be.

    `copy=True` always copies and `copy=False` never does. A buffer's bytes are read as `dtype`.
    """
    if isinstance(obj, Tensor):
        source = obj if requires_grad is not False or not obj.requires_grad else obj.detach()
    elif isinstance(obj, np.ndarray):
        source = exchange.from_numpy(obj)
    elif isinstance(obj, (TypedStorage, UntypedStorage)):
        element = getattr(obj, "dtype", dtype or dtypes.default.floating)
        spec = make_spec((obj.nbytes() // element.itemsize,), element, obj.device)
        source = tensor_over(obj.untyped(), spec)
    elif hasattr(obj, "__cuda_array_interface__"):
        source = exchange.from_interface(obj)
    elif _is_capsule(obj):
        source = from_dlpack(obj)
    elif _is_buffer(obj) and not isinstance(obj, np.generic):
        source = frombuffer(obj, dtype=dtype or dtypes.default.floating)
    elif copy is False:
        raise ValueError(f"copy=False, but a tensor cannot share memory with {type(obj).__name__}")
    else:
        return exchange.tensor(obj, dtype, device, bool(requires_grad))
    if device is None and (default := placement.resolve(None)) is not devices.CPU:
        device = default
    result = _placed(source, dtype, device, copy)
    return result.requires_grad_() if requires_grad else result


def from_dlpack(
    ext_tensor: Any, *, device: devices.DeviceLike = None, copy: bool | None = None
) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an array that has `__dlpack__`."""
    from rushlight._backends.arrays import capsules

    if isinstance(ext_tensor, Tensor):
        _require_no_history(ext_tensor)
        return _placed(ext_tensor.data, None, device, copy)
    if hasattr(ext_tensor, "__dlpack__"):
        kind, index = getattr(ext_tensor, "__dlpack_device__", lambda: capsules.CPU_DEVICE)()
        options = {}
        if kind == _DLPACK_DEVICES["cuda"]:
            home = exchange.require_real_gpu(index)
            options["stream"] = hardware.backend.exchange.current_stream(home)
        try:
            ext_tensor = ext_tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # it knows only the first version of the protocol
            ext_tensor = ext_tensor.__dlpack__(**options)
    if not _is_capsule(ext_tensor):
        raise RuntimeError(
            f"from_dlpack needs a capsule or an object with __dlpack__, "
            f"not {type(ext_tensor).__name__}"
        )
    kind, index = capsules.device_of(ext_tensor)
    if kind == _DLPACK_DEVICES["cuda"]:
        home = exchange.require_real_gpu(index)
        array = hardware.backend.exchange.from_capsule(ext_tensor, home)
        return _placed(exchange.over_gpu_memory(array, home), None, device, copy)
    return _placed(exchange.from_numpy(capsules.imported(ext_tensor)), None, device, copy)


def _require_no_history(tensor: Tensor) -> None:
    if tensor.requires_grad:
        raise BufferError("a tensor that requires grad cannot be exported; use detach()")


def dlpack_device(self: Tensor) -> tuple[int, int]:
    """DLPack's code for the type of device, and its index."""
    device = self._spec_.device
    if device.type not in _DLPACK_DEVICES:
        raise ValueError(f"DLPack has no code for device {device}")
    return _DLPACK_DEVICES[device.type], device.index or 0


def dlpack(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule over the same memory."""
    from rushlight._backends.arrays import capsules

    _require_no_history(self)
    target = dlpack_device(self) if dl_device is None else tuple(dl_device)
    if target[0] == _DLPACK_DEVICES["cuda"]:
        if (home := placement.cuda(target[1])) not in hardware.devices:
            raise BufferError(f"{home} is simulated, so its memory cannot be exported; use cpu()")
        array = _lent_from_gpu(_placed(self, None, home, copy))
        return hardware.backend.exchange.exported(array, home, stream, max_version)
    if target != capsules.CPU_DEVICE:
        raise BufferError(f"a tensor cannot be exported to DLPack's device {target}")
    if stream not in (None, -1):
        raise BufferError(f"host memory has no streams, so stream cannot be {stream!r}")
    return capsules.exported(exchange.numpy(_placed(self, None, devices.CPU, copy)), max_version)


def _lent_from_gpu(tensor: Tensor) -> Array:
    not_replayable("shares a GPU's memory with another library")
    if tensor._array_ is None:
        raise BufferError("this tensor has no memory of its own to share; clone() it")
    deferral.flush()
    storage_of(tensor).is_external = True
    return tensor._array_


def cuda_array_interface(self: Tensor) -> dict[str, Any]:
    """How CuPy, Numba and others find a tensor that is on a real GPU."""
    spec = self._spec_
    if spec.device not in hardware.devices or self._array_ is None:
        raise AttributeError(f"only a tensor on a real GPU has this, and not one on {spec.device}")
    if self.requires_grad:
        raise RuntimeError("a tensor that requires grad cannot be exported; use detach()")
    array = _lent_from_gpu(self)
    return {
        "version": 3,
        "shape": spec.shape,
        "typestr": array.dtype.str,
        "data": (hardware.address_of(array) if spec.numel else 0, False),
        "strides": None if spec.is_contiguous else array.strides,
        "stream": hardware.backend.exchange.current_stream(spec.device),
    }


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule over a tensor's memory, which can be used once."""
    return dlpack(tensor.detach())
