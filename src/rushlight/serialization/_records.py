"""What both file formats share: a pickle, and beside it a record of bytes for each storage."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rushlight._core import dtypes
from rushlight._core.tensor import Array
from rushlight._ops.storage_classes import UntypedStorage
from rushlight._ops.storages import StorageType

# Gives the bytes of a storage when they are due, so that those of a GPU come one at a time.
Record = Callable[[], memoryview]
_CHUNK = 2**24


class Reader(Protocol):
    def pickle(self) -> Bounded:
        """The pickle of the saved object, from its start."""

    def require(self, key: str, nbytes: int) -> None:
        """Refuse a storage that has no record of this size. Nothing of it is read."""

    def record(self, key: str, nbytes: int) -> Array:
        """The bytes of one storage, which the pickle says are so many."""


class Bounded:
    """A file to unpickle from. A false length in it cannot make it allocate more than it holds."""

    def __init__(self, file: Any) -> None:
        self.file, self.readline = file, file.readline
        start = file.tell()
        file.seek(0, io.SEEK_END)
        self.end = file.tell()
        file.seek(start)

    def remaining(self) -> int:
        return self.end - self.file.tell()

    def read(self, count: int) -> bytes:
        data = self.file.read(count) if count <= self.end else b""
        if len(data) < count:
            raise EOFError
        return data


def read_into_array(file: Any, nbytes: int) -> Array:
    """Read bytes into an array in chunks, since some files read into a temporary copy first."""
    memory, filled = np.empty(nbytes, np.uint8), 0
    while filled < nbytes:
        chunk = memory[filled : filled + _CHUNK]
        if hasattr(file, "readinto"):
            count = file.readinto(chunk.data)
        else:
            count = len(data := file.read(len(chunk)))
            chunk[:count] = np.frombuffer(data, np.uint8)
        if not count:
            raise RuntimeError(
                f"the checkpoint is cut short: a record lacks {nbytes - filled} bytes"
            )
        filled += count
    return memory


def element_of(storage_class: Any) -> dtypes.dtype:
    if storage_class is UntypedStorage:
        return dtypes.uint8
    if not isinstance(storage_class, StorageType):
        raise RuntimeError("the checkpoint is damaged: a storage's class is no class of storage")
    return storage_class.dtype


def fields_of(reference: Any) -> tuple[Any, str, str, int]:
    """A storage's class, key, location and number of elements, from a persistent id."""
    fields = reference[:5] if isinstance(reference, tuple) else ()
    texts = [each.decode("latin-1") if isinstance(each, bytes) else each for each in fields]
    match texts:
        case [str("storage"), storage_class, str(key), str(location), int(count)] if count >= 0:
            return storage_class, key, location, count
    raise RuntimeError("the checkpoint is damaged: a reference to a storage is malformed")
