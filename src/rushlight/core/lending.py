"""Whether code outside the library can reach a storage's memory, and so read or write it unseen."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from itertools import filterfalse

import numpy as np

from rushlight.core import hardware
from rushlight.core.tensor_base import Array, Storage, forever

# An address may outlive the array that it was taken from. Up to this size, memory is cheap to treat
# as shared for good.
_SMALL = 2**16


def is_shared(storage: Storage) -> bool:
    """Once the last outside reference has gone, nothing can bring it back."""
    sharers = storage.sharers = tuple(filterfalse(_is_ended_loan, storage.sharers))
    return any(each() is not None for each in sharers)


def _is_ended_loan(sharer: Callable[[], object]) -> bool:
    return isinstance(sharer, weakref.ref) and sharer() is None


def lent(storage: Storage) -> Array:
    """The bytes, as an array that every array made from it keeps alive."""
    if hardware.memory_of(storage.memory) is not None:
        storage.sharers = (forever,)
        return storage.memory.reshape(-1).view(np.uint8)
    if storage.nbytes <= _SMALL:
        address_given_out(storage)
    for each in storage.sharers:
        if isinstance(each, weakref.ref) and (loan := each()) is not None:
            return loan
    # NumPy points a view past other arrays to the memory's owner, but not past a memoryview.
    loan = np.frombuffer(storage.memory.reshape(-1).view(np.uint8).data, np.uint8)
    is_shared(storage)
    storage.sharers += (weakref.ref(loan),)
    return loan


def address_given_out(storage: Storage) -> None:
    """Nothing tells when an address is no longer used."""
    if forever not in storage.sharers:
        storage.sharers += (forever,)


def borrowed(array: Array, span: int) -> Storage:
    """A storage over `span` elements from the start of a caller's array."""
    # The stride trick keeps its argument behind an object, so no view of ours refers to `own`.
    own = array.view(f"u{array.itemsize}" if array.dtype.kind == "V" else array.dtype)
    storage = Storage(np.lib.stride_tricks.as_strided(own, (span,), (own.itemsize,)))
    is_countable = type(own.base) is np.ndarray and own.base.flags.owndata and own.flags.aligned
    is_countable = is_countable and storage.nbytes > _SMALL
    storage.sharers = (
        (lambda: _references_to_base(own) > _ALONE or None) if is_countable else forever,
    )
    return storage


def _references_to_base(view: Array) -> int:
    return sys.getrefcount(view.base)


_ALONE = _references_to_base(np.empty(1).view())
