"""The segments that have been seen, and the code that was built for those which recur."""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight._backends.cpu.executable import executable_for
from rushlight._compiler.capture.deferred.segment import Entry, Segment
from rushlight._compiler.capture.deferred.translation import Translation
from rushlight._compiler.executable import Unbuildable
from rushlight.core import hardware
from rushlight.core.primitive import quiet
from rushlight.core.tensor_base import Array, Storage

_MAX_BUILT, _MAX_SEEN = 32, 1024
_SIGHTINGS_BEFORE_BUILD = 3
_KEPT_BYTES = 2**26
# Builds that need not be earned: for segments that end a training step, and for any others.
_FREE_BUILDS = {True: 12, False: 3}
# Estimates in microseconds. Clocks are not used, so that every run of a program does the same.
_CALL, _BYTE, _BUILD, _BUILD_OF_CALL = 1.5, 1e-4, 200_000, 200


def saving_of(log: list[Entry]) -> float:
    """Roughly, the microseconds that built code saves over the eager kernels."""
    return _CALL * len(log) + _BYTE * sum([entry[1].spec.span for entry in log])


@dataclass
class _Sightings:
    count: int = 0
    numbers: dict[int, Any] = field(default_factory=dict)  # of the last
    fickle: set[int] = field(default_factory=set)  # numbers that broke an assumption


class Built:
    def __init__(self, segment: Segment, outputs: set[int], seen: _Sightings) -> None:
        made = Translation(segment, outputs, seen.numbers, seen.fickle)
        self.log, self.saving = segment.calls, saving_of(segment.calls)
        self.executable = executable_for(made.graph)
        self.outputs = dict.fromkeys(made.outputs)
        self._inputs, self._numbers = made.inputs, made.numbers
        self._literals = list(made.literals.values())
        # The table of numbers ends with the literals. Each number must equal the one named here.
        place = {serial: at for at, serial in enumerate(made.numbers)}
        expected = {serial: place[twin] for serial, twin in made.twins.items()}
        expected |= {serial: at for at, serial in enumerate(made.literals, len(place))}
        self._expected = np.array([expected.get(each, at) for each, at in place.items()], np.intp)

    def table(self, segment: Segment) -> Array:
        numbers = map(segment.numbers.__getitem__, self._numbers)
        return np.array([*numbers, *self._literals], np.float64)

    def fits(self, table: Array) -> bool:
        return table.tobytes().startswith(table[self._expected].tobytes())

    def broken_by(self, table: Array) -> set[int]:
        bits = table.view(np.int64)
        differing = np.flatnonzero(bits[self._expected] != bits[: len(self._numbers)])
        return {self._numbers[at] for at in differing}

    def run(self, segment: Segment, table: Array, live: dict[int, Storage]) -> bool:
        """False if a check on values fails. Nothing older has then been written."""
        inputs = segment.inputs
        arrays = [table, quiet().run(table.astype, np.float32)]
        arrays += [inputs[serial][0] for serial in self._inputs]
        outputs = [
            live[serial].memory if serial in live else hardware.new_memory(spec)
            for serial, spec in zip(self.outputs, self.executable.output_specs, strict=True)
        ]
        return self.executable.run(arrays, outputs) is not None


class Repertoire:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.built: list[Built] = []  # the most recently used first
        self._seen: dict[int, _Sightings] = {}
        self._free_builds = dict(_FREE_BUILDS)

    def find(self, segment: Segment, live: dict[int, Storage]) -> tuple[Built, Array] | None:
        """Code that can run the segment, and its table of numbers."""
        built = self._alike(segment)
        if built is None or not live.keys() <= built.outputs.keys():
            return None
        table = built.table(segment)
        return (built, table) if built.fits(table) else None

    def _alike(self, segment: Segment) -> Built | None:
        for position, built in enumerate(self.built):
            if built.log == segment.calls:
                if position:
                    self.built.insert(0, self.built.pop(position))
                    self._limit_memory()
                return built
        return None

    def _limit_memory(self) -> None:
        """Only the latest keep their arenas, or each size of batch would hold a step's memory."""
        sizes = [each.executable.plan.arena_bytes for each in self.built]
        most = max(2 * max(sizes), _KEPT_BYTES)
        for built, total in zip(self.built, itertools.accumulate(sizes), strict=True):
            if total > most:
                built.executable.release_memory()

    def is_due(self, segment: Segment) -> bool:
        """Count a segment that no code can run, and say whether that is now worth a build."""
        seen, log = self._sightings(segment), segment.calls
        seen.count += 1
        if (older := self._alike(segment)) is not None:
            seen.fickle |= older.broken_by(older.table(segment))
        if seen.count >= _SIGHTINGS_BEFORE_BUILD and len(log) > 1:
            if seen.count * saving_of(log) > _BUILD + _BUILD_OF_CALL * len(log):
                return True
            if self._free_builds[segment.has_ended_step] and not segment.is_unrolled_loop:
                self._free_builds[segment.has_ended_step] -= 1
                return True
        if seen.count > 1:
            seen.numbers = segment.numbers
        return False

    def _sightings(self, segment: Segment) -> _Sightings:
        key = hash(tuple(segment.calls))
        seen = self._seen[key] = self._seen.pop(key) if key in self._seen else _Sightings()
        if len(self._seen) > _MAX_SEEN:
            del self._seen[next(iter(self._seen))]
        return seen

    def build(self, segment: Segment, live: dict[int, Storage]) -> tuple[Built, Array] | None:
        """New code replaces older code for the same log, and does all that it could."""
        seen, older = self._sightings(segment), self._alike(segment)
        seen.count = 0
        try:
            built = Built(segment, {*live, *(older.outputs if older else ())}, seen)
        except Unbuildable:
            seen.count = -sys.maxsize
            return None
        self.built = [built, *(each for each in self.built if each is not older)][:_MAX_BUILT]
        self._limit_memory()
        return built, built.table(segment)
