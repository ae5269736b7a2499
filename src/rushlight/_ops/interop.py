"""Values to and from Python, NumPy, buffers and DLPack. Only this module reads values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._backends.arrays import host
from rushlight._core import (
    conjugation,
    deferral,
    devices,
    dtypes,
    geometry,
    hardware,
    ownership,
    placement,
)
from rushlight._core.dispatch import call
from rushlight._core.kinds import Valueless, innermost, kind_of, open_dry_run, values_of
from rushlight._core.primitive import quiet
from rushlight._core.spec import MAX_DIMS, make_spec
from rushlight._core.state import not_replayable, offset_of, state
from rushlight._core.symbolic import Symbolic, computed
from rushlight._core.tensor import Array, Storage, Tensor, storage_of, wrap
from rushlight._ops._support import require_fit
from rushlight._primitives import copies

__all__ = ["as_tensor", "from_dlpack", "from_numpy", "frombuffer", "tensor"]


# Reading values into Python

_PYTHON_NUMBERS = {bool, int, float, complex}
_MOST_SIZES = 5  # the longest list in which a recording looks for symbolic sizes


def read(tensor: Tensor, how: str) -> Array:
    """A tensor's values as an array. The call cannot then be replayed; `how` says why."""
    if state.stack.recorder is not None:
        state.stack.recorder.refuse(f"reads a tensor's values into Python, by {how}")
    is_ready = tensor._array_ is not None and not (deferral.listener or hardware.devices)
    return tensor._array_ if is_ready else values_of(tensor, how)


def lacks_values(tensor: Tensor) -> bool:
    """Whether it is fake or on the meta device, so that `read` would raise."""
    return isinstance(kind_of(innermost(tensor)), Valueless)


def item(self: Tensor) -> Any:
    """The only element, as a Python number."""
    if self._spec_.numel != 1:
        raise RuntimeError(f"a tensor with {self._spec_.numel} elements cannot become one number")
    return _number(self, "item()")


def _number(tensor: Tensor, how: str) -> Any:
    """The only element. A recording takes an int64 for a size."""
    if state.stack.recorder is not None and tensor._spec_.dtype is dtypes.int64:
        return as_size(tensor, how)
    return read(tensor, how).item()


def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return read(self, "tolist()").tolist()


def to_bool(self: Tensor) -> bool:
    if self._spec_.numel != 1:
        raise RuntimeError(
            f"the truth of a tensor with {self._spec_.numel} elements is ambiguous; "
            "use any() or all()"
        )
    return as_bool(self, "testing its truth")


def as_bool(tensor: Tensor, how: str) -> bool:
    """Read one element as a bool. A replay checks that the answer is still the same."""
    if state.stack.recorder is None or not _is_recorded(tensor):
        return bool(read(tensor, how).item())
    return state.stack.recorder.branch(
        innermost(tensor), lambda: bool(values_of(tensor, how).item())
    )


def as_size(count: Tensor, how: str) -> int:
    """Read one int64 as a size. In a recording it is a symbol, which replays read."""
    if state.stack.recorder is None or not _is_recorded(count):
        return int(read(count, how).item())
    return state.stack.recorder.size(innermost(count), lambda: int(values_of(count, how).item()))


def _is_recorded(tensor: Tensor) -> bool:
    inner = innermost(tensor)
    return inner._array_ is not None and inner._spec_.numel == 1


def to_number(self: Tensor) -> Any:
    if self._spec_.numel != 1:
        raise ValueError(f"a tensor with {self._spec_.numel} elements cannot become one number")
    return _number(self, "converting it to a number")


def to_index(self: Tensor) -> int:
    if self._spec_.numel != 1 or self._spec_.dtype._differentiable:
        raise TypeError(f"only an integer tensor with one element is an index, not {self._spec_}")
    return int(_number(self, "using it as an integer"))


def data_ptr(self: Tensor) -> int:
    """The address of the first element, or 0 if there is none."""
    not_replayable("asks for a tensor's address")
    deferral.flush()
    inner = innermost(self)
    if conjugation.stored_dtype(inner) is not None:
        inner = conjugation.toggled(inner)
    if inner._array_ is None or not self._spec_.numel:
        return 0
    storage_of(inner).is_external = True
    return hardware.address_of(inner._array_)


def storage_offset(self: Tensor) -> int:
    """How many elements into its storage this tensor starts."""
    return offset_of(self)


def repeat_indices(counts: Tensor, how: str) -> Tensor | None:
    """Each position as often as its count says, in one read. None if a count is negative."""
    if ((values := read(counts, how)) < 0).any():
        return None
    return adopt(np.arange(len(values), dtype=values.dtype).repeat(values), counts.device)


def rounded(value: float, dtype: dtypes.dtype) -> float:
    """The nearest number that a floating dtype holds."""
    return computed(_rounded, value, dtype)


def _rounded(value: float, dtype: dtypes.dtype) -> float:
    return quiet().run(host.number_array, value, dtype).item()


# NumPy arrays and buffers


def adopt(array: Array, device: devices.device) -> Tensor:
    """A tensor that takes over a new array, whose values came from Python."""
    spec = make_spec(array.shape, dtypes.from_numpy(array.dtype), device)
    if not state.stack.is_empty or device is not devices.CPU:
        return call(copies.constant, array, spec)
    return wrap(np.asarray(array, order="C"), spec)


def numpy(self: Tensor, *, force: bool = False) -> Array:
    """A NumPy array over the same memory."""
    if self.requires_grad and state.grad_enabled and not force:
        raise RuntimeError("a tensor that requires grad has no NumPy form; use detach().numpy()")
    spec = self._spec_
    if spec.device is not devices.CPU and not force:
        raise TypeError(f"a tensor on {spec.device} has no NumPy form; use cpu().numpy()")
    if conjugation.stored_dtype(self) is not None and not force:
        raise RuntimeError(
            "NumPy cannot share the memory of a conjugate view; use resolve_conj().resolve_neg() "
            "or clone() first"
        )
    array = read(self, "numpy()")
    deferral.flush()  # NumPy may write to it, too
    if spec.device is not devices.CPU or innermost(self)._array_ is None:
        return array.copy()
    if not spec.numel or max(spec.strides, default=0) * spec.dtype.itemsize >= 2**62:
        return array.view()
    strides = [stride * spec.dtype.itemsize for stride in spec.strides]
    return np.ndarray(
        spec.shape, array.dtype, ownership.lent(storage_of(self)), self._offset_, strides
    )


def to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return np.array(numpy(self), dtype, copy=copy)


def array_wrap(self: Tensor, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
    """Turn the result of a NumPy function of a tensor into a tensor. NumPy calls this."""
    return from_numpy(array)


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor over the memory of a NumPy array."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy expects a NumPy array, not {type(ndarray).__name__}")
    if not ndarray.dtype.isnative:
        raise ValueError("the array's byte order is not this machine's; convert it with astype()")
    dtype, array = dtypes.from_numpy(ndarray.dtype), np.asarray(ndarray)
    if any(stride < 0 or stride % dtype.itemsize for stride in array.strides):
        raise ValueError(
            f"a tensor's strides are whole, non-negative numbers of elements, but the array's are "
            f"{array.strides} bytes; copy() it first"
        )
    not_replayable("shares memory with a NumPy array (tensor() would copy it)")
    strides = [stride // dtype.itemsize for stride in array.strides]
    spec = make_spec(array.shape, dtype, devices.CPU, strides)
    if state.stack.fake_kind is not None and open_dry_run() is None:
        return state.stack.fake_kind.new(spec)
    storage = ownership.borrowed(array, geometry.extent(spec.shape, spec.strides))
    result = wrap(storage.window(spec, 0), spec)
    result._storage_, result._counter_ = storage, [0]
    return result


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
    if not is_buffer(buffer):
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
    result = from_numpy(memory[offset : offset + nbytes].view(dtype._numpy))
    return result.requires_grad_(requires_grad)


def is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


# Tensors from nested sequences


def _leaf_dtypes(data: Any, depth: int = 0) -> Iterator[dtypes.dtype]:
    if isinstance(data, Tensor):
        yield data.dtype
    elif isinstance(data, (np.ndarray, np.generic)):
        yield dtypes.from_numpy(data.dtype.newbyteorder("="))
    elif isinstance(data, dtypes.NUMBER_TYPES):
        yield dtypes.of_number(data.__class__)
    elif isinstance(data, (str, bytes, dict)):
        raise TypeError(f"a tensor cannot be made from {type(data).__name__}")
    elif not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise RuntimeError(f"could not infer a dtype from {type(data).__name__}")
    elif depth >= MAX_DIMS:
        raise ValueError(f"the data is nested more than {MAX_DIMS} deep")
    elif (types := set(map(type, data))) <= _PYTHON_NUMBERS:
        yield from map(dtypes.of_number, types)
    else:
        for element in data:
            yield from _leaf_dtypes(element, depth + 1)


def _without_tensors(data: Any) -> Any:
    """Replace the one-element tensors and symbolic sizes in nested lists by numbers."""
    if isinstance(data, Tensor):
        return to_number(data)
    if isinstance(data, Symbolic):
        return data.pinned()
    if isinstance(data, (list, tuple)) and not set(map(type, data)) <= _PYTHON_NUMBERS:
        return [_without_tensors(element) for element in data]
    return data


def _require_all_fit(values: Array, dtype: dtypes.dtype) -> None:
    if values.dtype.kind == "c" and dtype._kind in "if":
        raise TypeError(f"complex numbers cannot be stored in a tensor of {dtype}")
    if dtype._kind == "i" and values.dtype != dtype._numpy:
        require_fit(values.min(), dtype)
        require_fit(values.max(), dtype)


def _may_be_sizes(data: object) -> bool:
    """Whether it is a float or a few integers, which may have come from symbolic sizes."""
    if isinstance(data, (tuple, list)):
        is_short = 0 < len(data) <= _MOST_SIZES
        return is_short and all(each.__class__ is int and abs(each) < 2**53 for each in data)
    return data.__class__ is float or _may_be_sizes([data])


def _from_symbolic_numbers(
    data: float | Sequence[int], dtype: dtypes.dtype, home: devices.device
) -> Tensor:
    """Make a tensor with each number as an operand, so that a symbolic one stays symbolic."""
    if isinstance(data, Sequence):
        return call(
            copies.cat, *(_from_symbolic_numbers(each, dtype, home)[None] for each in data), 0
        )
    if dtype._kind == "i":
        require_fit(data, dtype)
    return call(copies.full, data, make_spec((), dtype, home))


def tensor(
    data: Any,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested sequences, an array or a tensor."""
    if not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        data = from_cuda_array_interface(data)
    if isinstance(data, Tensor):
        result = data.detach().to(device=device, dtype=dtype, copy=True)
        return result.requires_grad_(requires_grad)
    home = placement.resolve(device)
    found = set(_leaf_dtypes(data))
    if dtype is None:
        dtype = dtypes.promote_tiers([found or [dtypes.default.floating]])
    if state.stack.recorder is not None and _may_be_sizes(data):
        return _from_symbolic_numbers(data, dtypes.as_dtype(dtype), home).requires_grad_(
            requires_grad
        )
    try:
        values = np.asarray(_without_tensors(data))
    except ValueError as error:
        raise ValueError(f"the data has no regular shape: {error}") from None
    are_integers = found == {dtypes.int64}
    if are_integers and dtype is dtypes.uint64:  # NumPy would round a mix of huge and small ones
        values = np.array(_without_tensors(data), np.uint64)
    elif values.dtype.kind == "O" or (are_integers and values.dtype == np.uint64):
        if not dtype._differentiable:
            raise ValueError("the data holds an integer that does not fit in 64 bits")
        values = values.astype(np.complex128 if dtype.is_complex else np.float64)
    spec = make_spec(values.shape, dtypes.as_dtype(dtype), devices.CPU)
    if values.size and not isinstance(data, (np.ndarray, np.generic)):
        _require_all_fit(values, spec.dtype)
    result = adopt(quiet().run(host.copied, values, spec), home)
    return result.requires_grad_() if requires_grad else result


def as_tensor(
    data: Any, dtype: dtypes.dtype | None = None, device: devices.DeviceLike = None
) -> Tensor:
    """`data` as a tensor, sharing its memory and keeping its history where it can."""
    if isinstance(data, np.ndarray):
        data, device = from_numpy(data), placement.resolve(device)
    elif not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        data = from_cuda_array_interface(data)
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype, device)


# DLPack and the CUDA array interface

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2}


def require_real_gpu(index: int) -> devices.device:
    home = placement.resolve(placement.cuda(index))
    if home not in hardware.devices:
        raise BufferError(f"{home} is simulated, so it cannot share memory with another library")
    return home


def over_gpu_memory(array: Array, home: devices.device) -> Tensor:
    """A tensor over another library's GPU memory, which the memory statistics leave out."""
    not_replayable("shares a GPU's memory with another library")
    strides = [stride // array.itemsize for stride in array.strides]
    result = wrap(array, make_spec(array.shape, dtypes.from_numpy(array.dtype), home, strides))
    memory = hardware.memory_of(array)
    result._storage_ = Storage(np.empty(0, np.uint8) if memory is None else memory.view(np.ndarray))
    result._storage_.is_external, result._counter_ = True, [0]
    return result


def from_cuda_array_interface(owner: Any) -> Tensor:
    """A tensor over the memory of an object that has `__cuda_array_interface__`."""
    require_real_gpu(0)
    array, index = hardware.backend.exchange.from_interface(owner)
    return over_gpu_memory(array, placement.cuda(index))


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def converted(
    source: Tensor, dtype: dtypes.dtype | None, device: devices.DeviceLike, copy: bool | None
) -> Tensor:
    result = source.to(device=device, dtype=dtype, copy=bool(copy))
    if copy is False and result is not source:
        raise ValueError(
            f"copy=False, but {source.dtype} on {source.device} becomes {result.dtype} on "
            f"{result.device} only by a copy"
        )
    return result


def from_dlpack(
    ext_tensor: Any, *, device: devices.DeviceLike = None, copy: bool | None = None
) -> Tensor:
    """A tensor over the memory of a DLPack capsule, or of an array that has `__dlpack__`."""
    from rushlight._backends.arrays import capsules

    if isinstance(ext_tensor, Tensor):
        _require_no_history(ext_tensor)
        return converted(ext_tensor.data, None, device, copy)
    if hasattr(ext_tensor, "__dlpack__"):
        kind, index = getattr(ext_tensor, "__dlpack_device__", lambda: capsules.CPU_DEVICE)()
        options = {}
        if kind == _DLPACK_DEVICES["cuda"]:
            home = require_real_gpu(index)
            options["stream"] = hardware.backend.exchange.current_stream(home)
        try:
            ext_tensor = ext_tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # it knows only the first version of the protocol
            ext_tensor = ext_tensor.__dlpack__(**options)
    if not is_capsule(ext_tensor):
        raise RuntimeError(
            f"from_dlpack needs a capsule or an object with __dlpack__, "
            f"not {type(ext_tensor).__name__}"
        )
    kind, index = capsules.device_of(ext_tensor)
    if kind == _DLPACK_DEVICES["cuda"]:
        home = require_real_gpu(index)
        array = hardware.backend.exchange.from_capsule(ext_tensor, home)
        return converted(over_gpu_memory(array, home), None, device, copy)
    return converted(from_numpy(capsules.imported(ext_tensor)), None, device, copy)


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
        array = _exported_gpu_array(converted(self, None, home, copy))
        return hardware.backend.exchange.exported(array, home, stream, max_version)
    if target != capsules.CPU_DEVICE:
        raise BufferError(f"a tensor cannot be exported to DLPack's device {target}")
    if stream not in (None, -1):
        raise BufferError(f"host memory has no streams, so stream cannot be {stream!r}")
    return capsules.exported(numpy(converted(self, None, devices.CPU, copy)), max_version)


def _exported_gpu_array(tensor: Tensor) -> Array:
    not_replayable("shares a GPU's memory with another library")
    if tensor._array_ is None:
        raise BufferError("this tensor has no memory of its own to share; clone() it")
    deferral.flush()
    storage_of(tensor).is_external = True
    return tensor._array_


def cuda_array_interface(self: Tensor) -> dict[str, Any]:
    """The description of a real GPU's memory that CuPy, Numba and others read."""
    spec = self._spec_
    if spec.device not in hardware.devices or self._array_ is None:
        raise AttributeError(f"only a tensor on a real GPU has this, and not one on {spec.device}")
    if self.requires_grad:
        raise RuntimeError("a tensor that requires grad cannot be exported; use detach()")
    array = _exported_gpu_array(self)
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
