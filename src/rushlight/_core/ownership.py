"""Whose memory a storage lies in, and so whether it may leave that."""

from __future__ import annotations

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
    """The array that `lending.lent` gave, if it is still in use."""
    return storage.loan() if hasattr(storage, "loan") else None
