"""Shares a storage's memory with NumPy, in either direction.

Such a storage is external for good, since an address may outlive the array that it was taken from.
"""

from __future__ import annotations

import weakref

import numpy as np

from rushlight._core import hardware, ownership
from rushlight._core.tensor import Array, Storage


def lent(storage: Storage) -> Array:
    """The bytes, as an array that every array made from it keeps alive."""
    storage.is_external = True
    if hardware.memory_of(storage.memory) is not None:
        return ownership.bytes_of(storage.memory)
    if (loan := ownership.loan_of(storage)) is None:
        # NumPy points a view past other arrays to the memory's owner, but not past a memoryview.
        loan = np.frombuffer(ownership.bytes_of(storage.memory).data, np.uint8)
        storage.loan = weakref.ref(loan)
    return loan


def borrowed(array: Array, span: int) -> Storage:
    """A storage over `span` elements from the start of a caller's array."""
    own = array.view(f"u{array.itemsize}" if array.dtype.kind == "V" else array.dtype)
    storage = Storage(np.lib.stride_tricks.as_strided(own, (span,), (own.itemsize,)))
    storage.is_external = True
    return storage
