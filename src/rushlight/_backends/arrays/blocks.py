"""Host memory with a special origin: pinned, or mapped from a file."""

from __future__ import annotations

import mmap

import numpy as np

from rushlight._core import ownership
from rushlight._core.tensor import Array, Storage


class PinnedBlock(bytearray):
    """What a simulated GPU takes for page-locked memory."""


def storage_over(memory: Array) -> Storage:
    """For memory that may be mapped, or be some other object's buffer."""
    storage = Storage(memory)
    storage.is_external = ownership.is_external(memory)
    return storage


def pinned(nbytes: int) -> Array:
    return np.ndarray(nbytes, np.uint8, PinnedBlock(nbytes))


def mapped(descriptor: int, nbytes: int) -> Array:
    """The start of an open file. A write changes only this copy."""
    if not nbytes:
        return np.empty(0, np.uint8)
    return np.ndarray(nbytes, np.uint8, mmap.mmap(descriptor, nbytes, access=mmap.ACCESS_COPY))
