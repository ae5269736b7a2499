"""Host memory with a special origin: shared between processes, pinned, or mapped from a file."""

from __future__ import annotations

import mmap
import os
import weakref
from typing import Any

import numpy as np

from rushlight.core.tensor_base import Array, Storage, forever


class SharedBlock(mmap.mmap):
    """A mapping whose writes other processes see. Its descriptor can be sent to them."""

    descriptor: int


class PinnedBlock(bytearray):
    """What a simulated GPU takes for page-locked memory."""


def bytes_of(memory: Array) -> Array:
    return memory.reshape(-1).view(np.uint8)


def block_of(memory: Any) -> Any:
    """The object that owns an array's memory."""
    while isinstance(memory, np.ndarray) and memory.base is not None:
        memory = memory.base
    return memory


def storage_over(memory: Array) -> Storage:
    """For memory that may be mapped, or be some other object's buffer."""
    storage = Storage(memory)
    if not isinstance(block_of(memory), (np.ndarray, bytes, bytearray)):
        storage.sharers = (forever,)
    return storage


def _over(block: Any, nbytes: int, offset: int = 0) -> Array:
    return np.ndarray((nbytes,), np.uint8, block, offset)


def pinned(nbytes: int) -> Array:
    return _over(PinnedBlock(nbytes), nbytes)


def _shared_block(descriptor: int, nbytes: int) -> SharedBlock:
    """Takes over the descriptor."""
    from multiprocessing.reduction import ForkingPickler

    try:
        block = SharedBlock(descriptor, nbytes)
    except BaseException:
        os.close(descriptor)
        raise
    block.descriptor = descriptor
    weakref.finalize(block, os.close, descriptor).atexit = False
    ForkingPickler.register(Storage, _sent)
    return block


def shared(nbytes: int) -> Array:
    """New memory with no name, so that nothing is left behind when its processes are killed."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("rushlight")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    size = max(nbytes, 1)  # a mapping cannot be empty
    os.ftruncate(descriptor, size)
    return _over(_shared_block(descriptor, size), nbytes)


def mapped(descriptor: int, nbytes: int, writes_through: bool) -> Array:
    """The start of an open file. Unless `writes_through`, a write changes only this copy."""
    if not nbytes:
        return np.empty(0, np.uint8)
    if writes_through:
        return _over(_shared_block(os.dup(descriptor), nbytes), nbytes)
    return _over(mmap.mmap(descriptor, nbytes, access=mmap.ACCESS_COPY), nbytes)


def _sent(storage: Storage) -> Any:
    """How `multiprocessing` pickles a storage: by reference if it is shared."""
    import copyreg
    from multiprocessing.reduction import DupFd

    block = block_of(storage.memory)
    if not isinstance(block, SharedBlock) or not storage.nbytes:
        return copyreg.dispatch_table[Storage](storage)
    offset = storage.memory.ctypes.data - _over(block, 1).ctypes.data
    return _received, (DupFd(block.descriptor), len(block), storage.nbytes, offset)


def _received(handle: Any, size: int, nbytes: int, offset: int) -> Storage:
    return storage_over(_over(_shared_block(handle.detach(), size), nbytes, offset))
