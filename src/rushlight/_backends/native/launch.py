"""Calls of C kernels, and the tables of them that the pool of threads runs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rushlight._backends.tuning import MAX_TASKS, WORK_PER_TASK
from rushlight._core.symbolic import SymInt
from rushlight._core.tensor import Array

ALIGNMENT = 64
# Slots in the table of base pointers. The spare memory lasts from one launch of a job to the next.
ARENA, CONSTANTS, SPARE, FIRST_ARGUMENT = range(4)
# A thread's own memory. Slot `LOCAL - n` is the arena, moved on by `n` bytes for each row.
LOCAL = -1

_SETTINGS = 4  # words before the base pointers, as in c/pool.c


class Location(NamedTuple):
    slot: int
    offset: int  # in bytes


class Function(NamedTuple):
    """A generated C function, or by `name` one of a fixed `library`."""

    body: str = ""
    fuses_multiply_add: bool = False
    name: str = ""
    library: str = "core"


@dataclass(eq=False)
class Launch:
    """One call, which threads split into runs of `grain` out of `count` iterations.

    An argument that is a list of launches is laid out as c/tiles.c reads it.
    """

    function: Function
    arguments: list[int | Function | list[Launch]]
    count: int = 1
    grain: int = 1
    scratch_bytes: int = 0  # for each thread
    spare_bytes: int = 0
    label: str = ""

    def parts(self) -> Iterable[Launch]:
        return (part for each in self.arguments if isinstance(each, list) for part in each)

    def functions(self) -> Iterable[Function]:
        for launch in (self, *self.parts()):
            yield launch.function
            yield from (each for each in launch.arguments if isinstance(each, Function))


class Job(Protocol):
    """Work that fixed kernels do."""

    def launches(self, *operands: Location) -> list[Launch]:
        """The result is the last operand. It is contiguous."""


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def grain_for(count: int, work: int) -> int:
    """How many of `count` iterations make a task, when all of them are `work` operations."""
    return -(-count // max(1, min(work // WORK_PER_TASK, MAX_TASKS)))


class Table:
    """Launches as the words that `rl_run` reads, and writes their times to.

    Symbolic words are `holes`, which must be filled before a run.
    """

    def __init__(self, launches: list[Launch], address_of: Callable[[Function], int]) -> None:
        words: list[int] = []
        self._time_at: dict[Launch, int] = {}

        def write(calls: list[Launch], is_shared_out: bool) -> None:
            for launch in calls:
                sharing = (launch.count, launch.grain) if is_shared_out else ()
                words.extend((address_of(launch.function), *sharing, 0, 0))
                first = len(words)
                for each in launch.arguments:
                    if isinstance(each, list):
                        write(each, False)
                    else:
                        words.append(address_of(each) if isinstance(each, Function) else each)
                self._time_at[launch], words[first - 1] = first - 2, len(words) - first
            words.append(0)

        write(launches, True)
        places = [at for at, word in enumerate(words) if type(word) is SymInt]  # type: ignore[comparison-overlap]
        self.holes, self._places = [words[at] for at in places], np.array(places, np.intp)
        for at in places:
            words[at] = 0
        self.launches, self._words = launches, np.array(words, np.int64)
        self.address: int = self._words.ctypes.data

    def fill(self, values: Array) -> None:
        self._words[self._places] = values

    def nanoseconds(self, launch: Launch) -> int:
        """Over all the runs that were timed."""
        return int(self._words[self._time_at[launch]])


def aligned_block(nbytes: int) -> tuple[Array, int]:
    block = np.empty(nbytes + ALIGNMENT, np.uint8)
    return block, aligned(block.ctypes.data)


class Settings:
    """What one run of a table needs: each thread's scratch memory, and the base pointers."""

    def __init__(self, threads: int, scratch_bytes: int, arguments: int) -> None:
        self.threads, self.scratch_bytes = threads, aligned(scratch_bytes)
        self._scratch, scratch = aligned_block(self.scratch_bytes * threads)
        count = _SETTINGS + FIRST_ARGUMENT + arguments
        self._words = (ctypes.c_int64 * count)(scratch, self.scratch_bytes, threads)
        self.address = ctypes.addressof(self._words)
        self.arguments = self.address + 8 * (_SETTINGS + FIRST_ARGUMENT)

    def __getitem__(self, slot: int) -> int:
        return self._words[_SETTINGS + slot]

    def __setitem__(self, slot: int, address: int) -> None:
        self._words[_SETTINGS + slot] = address
