"""The buffer in which all that a run needs from the host goes up, and its answers come down.

    the kernels' words | the table of addresses | read inputs | written inputs | flag | outputs

Only inputs and outputs that are on the host are here. So one copy goes up before a run, and at most
one comes down after it. The words and the table never move, whatever the sizes are.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from rushlight._backends.cuda import driver
from rushlight._backends.cuda.loops import FLAG
from rushlight._core.devices import device
from rushlight._core.hardware import data_of
from rushlight._core.tensor import Array

_ALIGNMENT = 16
_Sizes = Mapping[int, int]  # bytes, by slot


@functools.lru_cache(4096)
def _bytes_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def _move(targets: Sequence[int], sources: Sequence[int], sizes: Sequence[int]) -> None:
    """As `memmove` for each, which is slow to call for the many step counts of an optimizer."""
    views = map(_bytes_at, targets, sizes), map(_bytes_at, sources, sizes)
    list(map(memoryview.__setitem__, views[0], itertools.repeat(slice(None)), views[1]))


class Staging:
    def __init__(self, words: Array, slots: int, home: device) -> None:
        self._words, self._slots, self._home = words, slots, home
        self._head = words.nbytes + 8 * (slots + (slots + len(words)) % 2)
        self._copy = np.empty(0, np.uint8)

    @property
    def nbytes(self) -> int:
        return len(self._copy)

    def lay_out(self, read: _Sizes, written: _Sizes, outputs: _Sizes, slack: int = 1) -> bool:
        """Make room for these, `slack` times over if it must grow. True if the buffer has moved."""
        sizes = {**read, **written, FLAG.slot: 8, **outputs}
        steps = (size + -size % _ALIGNMENT for size in sizes.values())
        *starts, self._end = itertools.accumulate(steps, initial=self._head)
        self.offsets = offsets = dict(zip(sizes, starts, strict=True))
        if has_moved := self._end > len(self._copy):
            self._copy = np.zeros(self._head + (self._end - self._head) * slack, np.uint8)
            self.block = driver.allocate_here(len(self._copy), self._home)
            self.words = np.ndarray(len(self._words), np.int64, self._copy)
            self.table = np.ndarray(self._slots, np.int64, self._copy, self._words.nbytes)
            self.words[:], self._has_words = self._words, False
            self.start, self._here = self.block.pointer.ptr, data_of(self._copy)
            self.table_address = self.start + self._words.nbytes
        self._flag, self._staged = offsets[FLAG.slot], np.array([*offsets])
        self._addresses = np.array(starts) + self.start
        self._first_returned = offsets[next(iter(written), FLAG.slot)]
        self.has_answers = bool(written or outputs)
        self._sent, self._returned = (
            (
                np.array([*each], np.intp),
                [self._here + offsets[slot] for slot in each],
                [*each.values()],
            )
            for each in ({**read, **written}, {**written, **outputs})
        )
        return has_moved

    def send(self, addresses: Array, has_new_words: bool) -> None:
        """`addresses` has one for each slot, on the host or on the GPU."""
        slots, places, sizes = self._sent
        _move(places, addresses[slots].tolist(), sizes)
        self.table[:] = addresses
        self.table[self._staged], self._copy[self._flag] = self._addresses, 0
        first = self._words.nbytes if self._has_words and not has_new_words else 0
        driver.upload(self.start + first, self._here + first, self._flag + 1 - first)
        self._has_words = True

    def has_failed(self) -> bool:
        driver.download(self._here + self._flag, self.start + self._flag, 1)
        return bool(self._copy[self._flag])

    def receive(self, addresses: Array) -> bool:
        """Bring the host's values home, unless a check has failed."""
        first, (slots, places, sizes) = self._first_returned, self._returned
        driver.download(self._here + first, self.start + first, self._end - first)
        if self._copy[self._flag]:
            return False
        _move(addresses[slots].tolist(), places, sizes)
        return True
