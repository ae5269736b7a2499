"""How `multiprocessing` pickles tensors: they move to shared memory, and go by reference."""

from __future__ import annotations

import copyreg
import os
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

from rushlight._backends.arrays import blocks
from rushlight._backends.arrays.shared_memory import SharedBlock, allocator
from rushlight._core import deferral, hardware, ownership, relocation
from rushlight._core.relocation import Owner, storage_behind
from rushlight._core.tensor import Storage, Tensor


def is_shared(storage: Storage) -> bool:
    return isinstance(ownership.block_of(storage.memory), SharedBlock)


def share(owner: Owner) -> None:
    """Move a storage on the host to shared memory, unless it is there."""
    with allocator.lock:  # two queues may be sending it
        if storage_behind(owner).memory is not None and not is_shared(storage_behind(owner)):
            relocation.move(owner, allocator.allocate(storage_behind(owner).nbytes))


def _is_sent_by_reference(storage: Storage) -> bool:
    if hardware.memory_of(storage.memory) is not None:
        raise NotImplementedError(
            "a tensor on a real GPU cannot be shared with another process; send its cpu()"
        )
    return storage.memory is not None and storage.nbytes > 0


def _sent_storage(storage: Storage) -> Any:
    if not _is_sent_by_reference(storage):
        return copyreg.dispatch_table[Storage](storage)
    share(storage)
    deferral.flush()
    block = ownership.block_of(storage.memory)
    return _received, (block, storage.memory.ctypes.data - block.address, storage.nbytes)


def _received(block: SharedBlock, offset: int, nbytes: int) -> Storage:
    return blocks.storage_over(block.piece(offset, nbytes))


def _sent_tensor(tensor: Tensor) -> Any:
    if tensor._array_ is not None and _is_sent_by_reference(storage_behind(tensor)):
        share(tensor)
    return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def send_quickly(cls: type[Tensor]) -> None:
    """Move storages from this class's tensors, which spares a search for each one's holders."""
    if os.name == "posix":
        ForkingPickler.register(cls, _sent_tensor)


if os.name == "posix":
    ForkingPickler.register(Storage, _sent_storage)
