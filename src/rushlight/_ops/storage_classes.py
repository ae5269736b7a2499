"""`UntypedStorage` and `TypedStorage`: a tensor's memory as an object."""

from __future__ import annotations

import builtins
import copy
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from rushlight._backends.arrays import blocks, shared_memory
from rushlight._backends.arrays.shared_memory import SharedBlock, allocator
from rushlight._core import (
    deferral,
    devices,
    dtypes,
    gpus,
    hardware,
    ownership,
    placement,
    relocation,
)
from rushlight._core.dispatch import call
from rushlight._core.geometry import integers
from rushlight._core.kinds import META, Valueless
from rushlight._core.relocation import Owner, storage_behind
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Storage, Tensor, storage_of, wrap
from rushlight._ops import interop
from rushlight._primitives import copies

__all__ = ["TypedStorage", "UntypedStorage"]


# The one `UntypedStorage` of each `Storage`, by the id of that, which it keeps alive.
_UNTYPED: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def untyped(
    core: Storage, device: devices.device = devices.CPU, kind: Valueless = META
) -> UntypedStorage:
    """The object for a storage of the core. Its tensors are of `kind` if it has no memory."""
    not_replayable("uses a tensor's storage")
    result = _UNTYPED.get(id(core))
    if result is None:
        result = _UNTYPED[id(core)] = object.__new__(UntypedStorage)
        result._core, result._device, result._kind = core, device, kind
    return result


def _owned_by(tensor: Tensor) -> UntypedStorage:
    return untyped(storage_of(tensor), tensor.device, getattr(tensor, "_kind_", META))


def tensor_over(storage: UntypedStorage, spec: Spec, offset: int = 0) -> Tensor:
    """A new tensor that starts `offset` elements into a storage."""
    core, start = storage._core, offset * spec.dtype.itemsize
    if offset < 0 or min(spec.strides, default=0) < 0:
        raise RuntimeError(f"strides {spec.strides} and offset {offset} cannot be negative")
    if spec.numel and start + spec.span > core.nbytes:
        raise RuntimeError(
            f"a view of {spec} with strides {spec.strides} and offset {offset} lies outside its "
            f"storage: it needs {start + spec.span} bytes, and there are {core.nbytes}"
        )
    result = (
        storage._kind.new(spec) if core.memory is None else wrap(core.window(spec, start), spec)
    )
    result._storage_, result._counter_, result._offset_ = core, [0], start
    return result


def require_pinnable(device: devices.device) -> None:
    if not gpus.available():
        raise RuntimeError("pinning memory needs a GPU; simulate one with `rushlight run --gpus 1`")
    if device is not devices.CPU:
        raise RuntimeError(f"only memory on the CPU can be pinned, and this is on {device}")


def in_shared_memory(storage: Storage) -> bool:
    return isinstance(ownership.block_of(storage.memory), SharedBlock)


def move_to_shared_memory(owner: Owner) -> None:
    """Move a storage on the host to shared memory, unless it is there."""
    with allocator.lock:  # two queues may be sending it
        if storage_behind(owner).memory is not None and not in_shared_memory(storage_behind(owner)):
            relocation.move(owner, allocator.allocate(storage_behind(owner).nbytes))


def _converter(dtype: dtypes.dtype) -> Callable[[Any], TypedStorage]:
    def convert(self: _StorageBase) -> TypedStorage:
        return typed(_owned_by(self._elements().to(dtype, copy=True)), dtype)

    convert.__doc__ = f"A copy with each element converted to {dtype._name}."
    return convert


class _StorageBase:
    """What both kinds of storage do, by way of a vector over all their elements."""

    _element: dtypes.dtype
    is_sparse = False

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        raise NotImplementedError

    def _like(self, storage: UntypedStorage) -> Self:
        raise NotImplementedError

    def _elements(self) -> Tensor:
        return tensor_over(self.untyped(), make_spec((len(self),), self._element, self.device))

    @property
    def device(self) -> devices.device:
        """Where the memory is."""
        return self.untyped()._device

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the memory is on a GPU."""
        return self.device.type == "cuda"

    @property
    def _cdata(self) -> builtins.int:
        return id(self.untyped()._core)

    def nbytes(self) -> builtins.int:
        """The size in bytes."""
        return self.untyped()._core.nbytes

    def element_size(self) -> builtins.int:
        """The size of one element in bytes."""
        return self._element.itemsize

    def size(self) -> builtins.int:
        """The number of elements."""
        return self.nbytes() // self._element.itemsize

    __len__ = size

    def data_ptr(self) -> builtins.int:
        """The address of the first byte, or 0 if there is none."""
        deferral.flush()
        core = self.untyped()._core
        if core.memory is None or not core.nbytes:
            return 0
        core.is_external = True
        return hardware.address_of(core.memory)

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return self._elements().tolist()

    def fill_(self, value: Any) -> Self:
        """Set every element to a number."""
        self._elements().fill_(value)
        return self

    def copy_(self, source: _StorageBase, non_blocking: builtins.bool | None = None) -> Self:
        """Overwrite with the bytes of a storage of the same size."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"cannot copy {source.nbytes()} bytes into {self.nbytes()}")
        self.untyped()._elements().copy_(source.untyped()._elements())
        return self

    def clone(self) -> Self:
        """A copy in new memory."""
        return self._like(_owned_by(self.untyped()._elements().clone()))

    __copy__ = clone

    def to(self, *, device: devices.DeviceLike, non_blocking: builtins.bool = False) -> Self:
        """The storage on a device; itself if it is there."""
        home = placement.resolve(device)
        if home is self.device:
            return self
        return self._like(_owned_by(self.untyped()._elements().to(home)))

    def cpu(self) -> Self:
        """The storage in host memory; itself if it is there."""
        return self.to(device=devices.CPU)

    def cuda(self, device: devices.DeviceLike = None, non_blocking: builtins.bool = False) -> Self:
        """The storage on a GPU; itself if it is there."""
        return self.to(device="cuda" if device is None else device)

    def is_shared(self) -> builtins.bool:
        """Whether other processes can see writes to it. That is said of all GPU memory."""
        return self.is_cuda or in_shared_memory(self.untyped()._core)

    def share_memory_(self) -> Self:
        """Move it, with all its tensors, to memory that other processes can share."""
        if not self.is_shared():
            move_to_shared_memory(self.untyped()._core)
        return self

    def resizable(self) -> builtins.bool:
        """Whether its memory is its own, and not shared with NumPy, a file or another process."""
        return relocation.is_resizable(self.untyped()._core)

    def resize_(self, size: builtins.int) -> Self:
        """Take another number of elements. Tensors that no longer fit raise, until they do."""
        if (nbytes := operator.index(size) * self._element.itemsize) < 0:
            raise RuntimeError(f"a storage cannot have a negative size, such as {size}")
        if nbytes != self.nbytes():
            relocation.resize(self.untyped()._core, nbytes, self.device)
        return self

    def _new_shared(self, size: builtins.int, *, device: devices.DeviceLike = None) -> Self:
        memory = shared_memory.allocator.allocate(size * self._element.itemsize)
        return self._like(untyped(blocks.storage_over(memory))).to(device=device or self.device)

    def is_pinned(self) -> builtins.bool:
        """Whether it was made by `pin_memory`."""
        return isinstance(ownership.block_of(self.untyped()._core.memory), blocks.PinnedBlock)

    def pin_memory(self) -> Self:
        """A copy in pinned memory."""
        require_pinnable(self.device)
        return self._like(untyped(Storage(blocks.pinned(self.nbytes())))).copy_(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self._elements()[operator.index(index)].item()
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise RuntimeError(f"a slice of a storage has step 1, not {step}")
        whole, size = self.untyped(), self._element.itemsize
        if whole._core.memory is None:
            part = Storage(None, max(stop - start, 0) * size)
        else:
            deferral.flush()
            part = Storage(ownership.lent(whole._core)[start * size : stop * size])
            part.is_external = True
        if hasattr(whole._core, "allocation"):
            part.allocation = whole._core.allocation
        return self._like(untyped(part, whole._device, whole._kind))

    def __setitem__(self, index: Any, value: Any) -> None:
        self._elements()[index] = value

    def _describe(self, title: str) -> str:
        lines = ["..."] if self.untyped()._core.memory is None else [f" {x}" for x in self]
        return "\n".join([*lines, f"[torch.storage.{title} of size {len(self)}]"])

    bool = _converter(dtypes.bool_)
    byte = _converter(dtypes.uint8)
    char = _converter(dtypes.int8)
    short = _converter(dtypes.int16)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    half = _converter(dtypes.float16)
    bfloat16 = _converter(dtypes.bfloat16)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)


def _new(data: Any, dtype: dtypes.dtype, device: devices.DeviceLike) -> UntypedStorage:
    home = placement.resolve(device, devices.CPU)
    if hasattr(data, "__len__"):
        vector = interop.tensor(data, dtype, home)
    else:
        vector = call(copies.full, 0, make_spec(integers((data,)), dtype, home))
    if vector.ndim != 1:
        raise TypeError("a storage is made from a size or from a flat sequence of numbers")
    return _owned_by(vector)


class UntypedStorage(_StorageBase):
    """The bytes that a tensor and its views share. A new one takes a size, or the bytes."""

    _element = dtypes.uint8
    _core: Storage
    _device: devices.device
    _kind: Valueless

    def __new__(cls, data: Any = 0, *, device: devices.DeviceLike = None) -> Any:
        return _new(data, dtypes.uint8, device)

    def untyped(self) -> UntypedStorage:
        """The storage itself."""
        return self

    def _like(self, storage: UntypedStorage) -> Any:
        return storage

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """Map the start of a file. If `shared`, writes reach it, and it is made or grown to fit."""
        if nbytes < 0:
            raise RuntimeError(f"cannot map {nbytes} bytes of a file")
        try:
            descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
        except OSError as error:
            raise RuntimeError(f"cannot map {os.fspath(filename)!r}: {error.strerror}") from error
        try:
            if (size := os.fstat(descriptor).st_size) < nbytes:
                if not shared:
                    raise RuntimeError(f"cannot map {nbytes} bytes of {filename}, which has {size}")
                os.ftruncate(descriptor, nbytes)
            if shared and nbytes:
                memory = shared_memory.block_over(descriptor, nbytes).piece(0, nbytes)
            else:
                memory = blocks.mapped(descriptor, nbytes)
            return untyped(blocks.storage_over(memory))
        finally:
            os.close(descriptor)

    @staticmethod
    def from_buffer(
        buffer: Any,
        byte_order: str = "native",
        count: int = -1,
        offset: int = 0,
        dtype: dtypes.dtype = dtypes.uint8,
    ) -> UntypedStorage:
        """A copy of `count` elements of `dtype` from a buffer, in this machine's byte order."""
        if byte_order not in ("native", "little", "big"):
            raise ValueError(f"byte_order is 'native', 'little' or 'big', not {byte_order!r}")
        values = np.frombuffer(buffer, np.uint8, max(count * dtype.itemsize, -1), offset).copy()
        if len(values) % dtype.itemsize:
            raise ValueError(f"{len(values)} bytes are no whole number of elements of {dtype}")
        if byte_order not in ("native", sys.byteorder):
            values.view(f"u{dtype.to_real().itemsize}").byteswap(inplace=True)
        return untyped(Storage(values))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._core, self._device)

    def __deepcopy__(self, memo: dict[int, Any]) -> UntypedStorage:
        return _unpickled(copy.deepcopy(self._core, memo), self._device, self._kind)

    def __repr__(self) -> str:
        return self._describe(f"UntypedStorage(device={self.device})")


def _unpickled(core: Storage, device: devices.device, kind: Valueless = META) -> UntypedStorage:
    home = placement.resolve(device)
    if core.memory is not None:
        gpus.place_storage(core, home)
    return untyped(core, home, kind)


class TypedStorage(_StorageBase):
    """A storage seen as elements of one dtype. A new one takes a size, or the elements."""

    _untyped_storage: UntypedStorage

    def __new__(
        cls,
        data: Any = 0,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: dtypes.dtype | None = None,
        device: devices.DeviceLike = None,
    ) -> Any:
        dtype = dtypes.default.floating if dtype is None else dtypes.as_dtype(dtype)
        return typed(_new(data, dtype, device) if wrap_storage is None else wrap_storage, dtype)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._element

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return self._untyped_storage

    def _like(self, storage: UntypedStorage) -> Any:
        return typed(storage, self._element)

    def __reduce__(self) -> tuple[Any, ...]:
        return typed, (self._untyped_storage, self._element)

    def __repr__(self) -> str:
        return self._describe(f"TypedStorage(dtype={self._element}, device={self.device})")


def typed(storage: UntypedStorage, dtype: dtypes.dtype) -> TypedStorage:
    """The same memory, as elements of `dtype`."""
    if not isinstance(storage, UntypedStorage):
        raise TypeError(f"expected an UntypedStorage, not {type(storage).__name__}")
    result = object.__new__(TypedStorage)
    result._untyped_storage, result._element = storage, dtype
    return result
