"""Says whose memory a storage lies in, and shares it with NumPy in either direction."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from rushlight._core import hardware
from rushlight._core.tensor import Array, Storage


def bytes_of(memory: Array) -> Array:
    return memory.reshape(-1).view(np.uint8)


def block_of(memory: Any) -> Any:
    """The object that owns an array's memory."""
    while isinstance(memory, np.ndarray) and memory.base is not None:
        memory = memory.base
    return memory


def is_own(memory: Array) -> bool:
    """Whether it was allocated or unpickled, and is neither mapped nor some other object's."""
    if isinstance(block := block_of(memory), memoryview):
        return isinstance(block.obj, (bytes, bytearray))
    return isinstance(block, (np.ndarray, bytes, bytearray))


def is_external(memory: Array) -> bool:
    """Whether a file, another process or another library can reach this memory."""
    is_private = isinstance(block_of(memory), (np.ndarray, bytes, bytearray))
    return not is_private and hardware.memory_of(memory) is None


def loan_of(storage: Storage) -> Array | None:
    """The array that `lent` gave, if it is still in use."""
    return storage.loan() if hasattr(storage, "loan") else None


def lent(storage: Storage) -> Array:
    """The bytes, as an array that every array made from it keeps alive.

    The storage is external for good, since an address may outlive the array that it came from.
    """
    storage.is_external = True
    if hardware.memory_of(storage.memory) is not None:
        return bytes_of(storage.memory)
    if (loan := loan_of(storage)) is None:
        # NumPy points a view past other arrays to the memory's owner, but not past a memoryview.
        loan = np.frombuffer(bytes_of(storage.memory).data, np.uint8)
        storage.loan = weakref.ref(loan)
    return loan


def borrowed(array: Array, span: int) -> Storage:
    """A storage over `span` elements from the start of a caller's array."""
    own = array.view(f"u{array.itemsize}" if array.dtype.isbuiltin == 2 else array.dtype)
    storage = Storage(np.lib.stride_tricks.as_strided(own, (span,), (own.itemsize,)))
    storage.is_external = True
    return storage
