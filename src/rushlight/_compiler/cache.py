"""Keeps built graphs, and decides which are worth building.

Decisions rest on estimates in microseconds and never on a clock, so that every run of a program
builds the same code.
"""

from __future__ import annotations

import collections
import gc
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from rushlight._backends.cpu.executable import CpuExecutable
from rushlight._compiler import tuning
from rushlight._compiler.executable import Executable, Runnable
from rushlight._compiler.ir.graph import Graph, binds_a_symbol
from rushlight._compiler.partitioned import Partitioned
from rushlight._core import hardware


def executable_for(graph: Graph) -> Runnable:
    """Build a graph. The collector is off, since a build makes many objects and little garbage."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        is_partitioned = any(map(binds_a_symbol, graph.values))
        return Partitioned(graph, _built) if is_partitioned else _built(graph)
    finally:
        if was_collecting:
            gc.enable()


def _built(graph: Graph) -> Executable:
    is_for_gpu = hardware.devices and hardware.devices & graph.devices()
    return hardware.backend.executable(graph) if is_for_gpu else CpuExecutable(graph)


def saving_of(calls: int, nbytes: int) -> float:
    """What one run of built code saves over the eager kernels."""
    return tuning.CALL_SAVING * calls + tuning.BYTE_SAVING * nbytes


@dataclass(eq=False)
class BuildCandidate:
    """A graph that could be built, and how often it has been met."""

    calls: int
    saving: float
    unbuilt_runs: int = 0

    @property
    def cost(self) -> float:
        return tuning.BUILD_COST + tuning.BUILD_COST_PER_CALL * self.calls


class Entry(Protocol):
    @property
    def executable(self) -> Runnable | None: ...


E = TypeVar("E", bound=Entry)


class Cache(Generic[E]):
    """The entries of one compiled function, or of deferred execution, the last used first.

    A few builds are made on trust, for graphs that have few rivals. Any other must have recurred
    enough to have paid for itself, and is paid for from what earlier builds have saved. So a loop
    whose graphs keep changing spends little of its time on builds.
    """

    def __init__(self, capacity: int, trusted_builds: int) -> None:
        self.entries: list[E] = []
        self.capacity, self._trusted_builds = capacity, trusted_builds
        self._credit = 0.0
        self._recent = collections.deque[BuildCandidate](maxlen=tuning.RECENT_RUNS)

    def promote(self, entry: E) -> None:
        """Put it first, and drop the last if there is no room. One that is not built goes first."""
        if self.entries and self.entries[0] is entry:
            return
        others = [each for each in self.entries if each is not entry]
        if len(others) >= self.capacity:
            unbuilt = [] if self._trusted_builds > 0 else [x for x in others if not x.executable]
            others.remove((unbuilt or others)[-1])
        self.entries = [entry, *others]
        self._limit_memory()

    def drop(self, entries: Iterable[E]) -> None:
        dropped = set(map(id, entries))
        self.entries = [each for each in self.entries if id(each) not in dropped]

    def note_run(self, candidate: BuildCandidate) -> None:
        """Count a run of built code, and credit what it saved."""
        self._credit += candidate.saving
        self._recent.append(candidate)

    def note_rival(self, candidate: BuildCandidate) -> None:
        """Count a graph that is met for the first time."""
        self._recent.append(candidate)

    def note_unbuilt_run(self, candidate: BuildCandidate) -> None:
        """Count a run on the eager kernels, a share of whose time may go to builds."""
        candidate.unbuilt_runs += 1
        self._credit += tuning.SHARE_FOR_BUILDS * candidate.saving
        self._recent.append(candidate)

    def is_due(self, candidate: BuildCandidate, may_be_trusted: bool) -> bool:
        if min(candidate.unbuilt_runs * candidate.saving, self._credit) >= candidate.cost:
            return True
        peers = [each for each in self._recent if 4 * each.saving > candidate.saving]
        has_settled = 2 * peers[-tuning.MAX_RIVALS :].count(candidate) > tuning.MAX_RIVALS
        is_rare = len(set(peers)) > tuning.MAX_RIVALS and not has_settled
        return may_be_trusted and self._trusted_builds > 0 and not is_rare

    def build(self, graph: Graph, candidate: BuildCandidate) -> Runnable:
        executable = executable_for(graph)
        if self._credit >= candidate.cost:
            self._credit -= candidate.cost
        elif any(part.is_new_code for part in executable.parts):
            self._trusted_builds -= 1
        candidate.unbuilt_runs = 0
        return executable

    def _limit_memory(self) -> None:
        """Free all but the latest arenas on a GPU, where executables cannot share one."""
        parts = [part for x in self.entries if x.executable for part in x.executable.parts]
        room = max([2 * part.kept_bytes for part in parts] + [tuning.KEPT_GPU_BYTES])
        for part in parts:
            room -= part.kept_bytes
            if room < 0:
                part.release_memory()
