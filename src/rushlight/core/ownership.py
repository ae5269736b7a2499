"""Whose memory a storage lies in, and so whether it may leave that."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.core import hardware
from rushlight.core.tensor_base import Array, Storage, forever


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


def sharers_of(memory: Array) -> tuple[Callable[[], object], ...]:
    """Those of a new storage over this memory."""
    is_private = isinstance(block_of(memory), (np.ndarray, bytes, bytearray))
    return () if is_private or hardware.memory_of(memory) is not None else (forever,)


def is_lent(storage: Storage) -> bool:
    """Whether an array that `lending.lent` gave is still in use."""
    return any(isinstance(each, weakref.ref) and each() is not None for each in storage.sharers)
