"""Moves a storage to other memory, and with it every tensor that shows it."""

from __future__ import annotations

import threading

import numpy as np

from rushlight.core import deferral, devices, dtypes, hardware, holders, ownership
from rushlight.core.kinds import Indirect, Level, Valueless, kind_of, rehearsal
from rushlight.core.simulation import Allocation
from rushlight.core.spec import Spec, make_spec
from rushlight.core.state import not_replayable
from rushlight.core.tensor_base import Array, Storage, Tensor, storage_of, version_of

# A tensor stands for its storage, whose other tensors are then quicker to find.
Owner = Tensor | Storage
_MOST_COPIES = 8


class _Outside(Valueless):
    """The kind of a tensor whose storage has shrunk, until that is large enough again."""

    def error(self) -> RuntimeError:
        return RuntimeError(f"{self.noun} cannot be used; resize_() the storage to hold it")

    def new(self, spec: Spec) -> Tensor:
        raise self.error()

    def values(self, tensor: Tensor, how: str) -> Array:
        raise self.error()


OUTSIDE = _Outside("a tensor that lies outside its storage", accepts_real_operands=True)


def storage_behind(owner: Owner) -> Storage:
    return owner if isinstance(owner, Storage) else storage_of(owner)


def _holders(owner: Owner) -> list[Tensor]:
    return holders.of_storage(owner) if isinstance(owner, Storage) else holders.of_tensor(owner)


def move(owner: Owner, memory: Array) -> None:
    """Go to these bytes, and take along as many of the old ones as fit."""
    not_replayable("moves a tensor's storage")
    _switch(memory, _holders(owner), storage_behind(owner))
    if threading.active_count() > 1:  # a queue moves tensors on a thread of its own
        _show(_holders(owner), storage_behind(owner))


def _switch(memory: Array, tensors: list[Tensor], storage: Storage) -> None:
    count = min(storage.nbytes, memory.nbytes)
    for _ in range(_MOST_COPIES):  # again if another thread has written meanwhile
        versions = list(map(version_of, tensors))
        deferral.flush()
        if count:
            hardware.assign(memory[:count], ownership.bytes_of(storage.memory)[:count])
        if versions == list(map(version_of, tensors)):
            break
    storage.memory, storage.nbytes = memory, memory.nbytes
    storage.sharers, storage.label = ownership.sharers_of(memory), None
    _show(tensors, storage)


def _show(tensors: list[Tensor], storage: Storage) -> None:
    for each in tensors:
        if kind_of(each) in (None, OUTSIDE):
            spec = each._spec_
            if not spec.numel or each._offset_ + spec.span <= storage.nbytes:
                each._array_ = storage.window(spec, each._offset_)
            else:
                each._kind_, each._inner_, each._array_ = OUTSIDE, None, None  # type: ignore[assignment]


def is_resizable(storage: Storage) -> bool:
    """Whether nothing outside the library would be left behind on the old memory."""
    if storage.memory is None:
        return True
    if hardware.memory_of(storage.memory) is not None:
        return hasattr(storage, "allocation")
    return ownership.is_own(storage.memory) and not ownership.is_lent(storage)


def resize(owner: Owner, nbytes: int, device: devices.device) -> None:
    """Give a storage another size. On the host, new bytes are zero."""
    not_replayable("resizes a tensor's storage")
    spec = make_spec((nbytes,), dtypes.uint8, device)
    if storage_behind(owner).memory is None:
        storage_behind(owner).nbytes = nbytes
        return
    if not is_resizable(storage_behind(owner)):
        raise RuntimeError(
            "this storage is not resizable, since its memory is shared with NumPy, a buffer, a "
            "file or another process; clone() the tensor first"
        )
    allocation = Allocation(spec) if device.type == "cuda" else None
    if device in hardware.devices:
        move(owner, hardware.new_memory(spec))
    elif isinstance(block := ownership.block_of(storage_behind(owner).memory), bytearray):
        move(owner, np.ndarray(nbytes, np.uint8, type(block)(nbytes)))  # pinned memory stays so
    else:
        move(owner, np.zeros(nbytes, np.uint8))
    if allocation is not None:
        storage_behind(owner).allocation = allocation


def can_grow(tensor: Tensor) -> bool:
    """Whether its elements lie in its storage as its spec says, which those of a batch do not."""
    while isinstance(kind := kind_of(tensor), Level):
        if tensor._inner_ is None or tensor._inner_._spec_.ndim != tensor._spec_.ndim:
            return False
        tensor = tensor._inner_
    return (kind is None or isinstance(kind, (Valueless, Indirect))) and rehearsal() is None


def make_room(tensor: Tensor, spec: Spec) -> None:
    """Grow a tensor's storage, if it must, so that it could have this spec where it starts."""
    needed = tensor._offset_ + spec.span
    if spec.numel and needed > storage_of(tensor).nbytes:
        resize(tensor, needed, spec.device)
