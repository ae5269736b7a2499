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
# Slots in the table of base pointers. The workspace lasts from one launch of a job to the next.
ARENA, CONSTANTS, WORKSPACE, FIRST_ARGUMENT = range(4)
# A thread's own memory. Slot `LOCAL - n` is the arena, moved on by `n` bytes for each row.
LOCAL = -1

_HEADER = 4  # words before the base pointers, as in c/pool.c


class Location(NamedTuple):
    slot: int
    offset: int  # in bytes


class Function(NamedTuple):
    """A generated C function, or by `name` a kernel of a `library` in c/."""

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
    workspace_bytes: int = 0
    label: str = ""
    is_by_samples: bool = False  # whether its tasks share out the rows of a matrix product

    def parts(self) -> Iterable[Launch]:
        return (part for each in self.arguments if isinstance(each, list) for part in each)

    def functions(self) -> Iterable[Function]:
        for launch in (self, *self.parts()):
            yield launch.function
            yield from (each for each in launch.arguments if isinstance(each, Function))


class Job(Protocol):
    """One operation that library kernels do, such as a matrix product."""

    def launches(self, *operands: Location) -> list[Launch]:
        """The launches that do it. The result is the last operand, and is contiguous."""


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def grain_for(count: int, work: int) -> int:
    """How many of `count` iterations make a task, when all of them are `work` operations."""
    return -(-max(count, 1) // max(1, min(work // WORK_PER_TASK, MAX_TASKS)))


class LaunchTable:
    """Launches as the words that `rl_run` reads, and writes their times to.

    Its `symbolic` words must be filled in before a run.
    """

    def __init__(self, launches: list[Launch], address_of: Callable[[Function], int]) -> None:
        words: list[int] = []
        self._time_at: dict[Launch, int] = {}

        def write(calls: list[Launch], is_parallel: bool) -> None:
            for launch in calls:
                sharing = (launch.count, launch.grain) if is_parallel else ()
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
        self.symbolic, self._places = [words[at] for at in places], np.array(places, np.intp)
        for at in places:
            words[at] = 0
        self.launches, self._words = launches, np.array(words, np.int64)
        self.address: int = self._words.ctypes.data

    def fill(self, values: Array) -> None:
        self._words[self._places] = values

    def nanoseconds(self, launch: Launch) -> int:
        """A launch's time, over all the runs that were timed."""
        return int(self._words[self._time_at[launch]])


def aligned_block(nbytes: int) -> tuple[Array, int]:
    block = np.empty(nbytes + ALIGNMENT, np.uint8)
    return block, aligned(block.ctypes.data)


class RunContext:
    """What one run of a table needs: each thread's scratch memory, and the base pointers."""

    def __init__(self, threads: int, scratch_bytes: int, arguments: int) -> None:
        self.threads, self.scratch_bytes = threads, aligned(scratch_bytes)
        self._scratch, scratch = aligned_block(self.scratch_bytes * threads)
        count = _HEADER + FIRST_ARGUMENT + arguments
        self._words = (ctypes.c_int64 * count)(scratch, self.scratch_bytes, threads)
        self.address = ctypes.addressof(self._words)
        self.arguments = self.address + 8 * (_HEADER + FIRST_ARGUMENT)

    def __getitem__(self, slot: int) -> int:
        return self._words[_HEADER + slot]

    def __setitem__(self, slot: int, address: int) -> None:
        self._words[_HEADER + slot] = address
