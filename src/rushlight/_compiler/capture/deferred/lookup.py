"""Finds built code for a segment whatever its sizes, and builds it for those that recur."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from rushlight._compiler import tuning
from rushlight._compiler.cache import BuildCandidate, Cache, saving_of
from rushlight._compiler.capture.deferred import log
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight._compiler.capture.deferred.translation import NumberHistory, Translation
from rushlight._compiler.capture.generalization import Examples, Template
from rushlight._compiler.executable import NO_SIZES, Run, Runnable, Unbuildable
from rushlight._core import hardware
from rushlight._core.patterns import Substitution
from rushlight._core.tensor import Storage


class PatternHistory:
    """What is known of the segments with one signature's patterns."""

    def __init__(self, segment: Segment) -> None:
        calls, nbytes = log.extent(segment.calls)
        self.candidate = BuildCandidate(calls, saving_of(calls, nbytes))
        self.examples, self.numbers = Examples(), NumberHistory()
        self.builds = self.runs = 0  # the runs are those on the eager kernels


class BuiltSegment:
    def __init__(self, history: PatternHistory, made: Translation, template: Template) -> None:
        self.history, self.template, self.graph = history, template, made.graph
        self.executable: Runnable | None = None
        self.outputs = {
            serial: spec for serial, (_, spec) in zip(made.outputs, made.graph.outputs, strict=True)
        }
        self._inputs, self._numbers = list(made.inputs), made.numbers
        # Each of these numbers must have the bits of a literal, or of another number.
        self._assumed = [*made.literals, *made.equals]
        self._literals, self._others = list(made.literals.values()), list(made.equals.values())
        self.last: tuple[list[log.Entry], Substitution] = [], NO_SIZES  # a log and its sizes

    def broken_by(self, segment: Segment) -> list[int]:
        """The numbers that are not what the code assumes."""
        number = segment.numbers.__getitem__
        both = [*map(number, self._assumed), *self._literals, *map(number, self._others)]
        bits, count = np.array(both, np.float64).view(np.int64), len(self._assumed)
        if bits[:count].tobytes() == bits[count:].tobytes():
            return []
        return [self._assumed[at] for at in np.flatnonzero(bits[:count] != bits[count:])]

    def run(self, segment: Segment, sizes: Substitution, live: dict[int, Storage]) -> bool:
        """Run the built code. If the answer is False or it raises, no input has been written."""
        inputs = segment.inputs
        outputs = [
            live[serial].memory if serial in live else hardware.new_memory(sizes.of(spec))
            for serial, spec in self.outputs.items()
        ]
        run = Run(list(map(segment.numbers.__getitem__, self._numbers)), sizes)
        assert self.executable is not None
        return self.executable.run([inputs[x][0] for x in self._inputs], run, outputs) is not None


class LookupResult(NamedTuple):
    """Code for a segment's calls and sizes, if there is any."""

    history: PatternHistory
    built: BuiltSegment | None
    sizes: Substitution
    vector: bytes = b""  # the segment's sizes

    def can_run(self, segment: Segment, live: dict[int, Storage]) -> bool:
        built = self.built
        return bool(built and live.keys() <= built.outputs.keys() and not built.broken_by(segment))

    @property
    def obstacle(self) -> str:
        """Why no code can run it."""
        candidate = self.history.candidate
        if self.built is not None:
            return "a number that had been constant changed, or another result was kept"
        if self.history.builds:
            return "sizes changed in a way that the built code does not cover"
        if candidate.unbuilt_runs < 0:
            return "no code can be built for these operations"
        if candidate.unbuilt_runs < tuning.RUNS_BEFORE_BUILD:
            return "the operations are new, or differ each time, as in a loop of changing length"
        return "the operations have not recurred enough to pay for a build"


class Lookup:
    def __init__(self) -> None:
        self.cache = Cache[BuiltSegment](tuning.MAX_BUILT_SEGMENTS, tuning.TRUSTED_BUILDS)
        self._families: dict[tuple[Hashable, ...], PatternHistory] = {}

    def find(self, segment: Segment) -> LookupResult:
        for built in self.cache.entries:
            if built.last[0] == segment.calls:  # which is quicker than making the signature
                return LookupResult(built.history, built, built.last[1])
        patterns, vector = log.signature(segment.calls)
        history = self._families.pop(patterns, None) or PatternHistory(segment)
        self._families[patterns] = history
        if len(self._families) > tuning.MAX_SEEN_SEGMENTS:
            in_use = {built.history for built in self.cache.entries}
            del self._families[next(key for key, x in self._families.items() if x not in in_use)]
        for built in self.cache.entries:
            if built.history is history and (values := built.template.bind(vector)) is not None:
                built.last = segment.calls, Substitution(values)
                return LookupResult(history, built, built.last[1], vector)
        return LookupResult(history, None, NO_SIZES, vector)

    def is_due(self, segment: Segment, found: LookupResult, is_patient: bool) -> bool:
        """Count a segment that no code can run, and say whether that is now worth a build."""
        history, candidate = found.history, found.history.candidate
        if segment.is_unsettled:
            return False
        self.cache.note_unbuilt_run(candidate)
        history.runs += 1
        history.numbers.note(segment.numbers)
        history.examples.note(found.vector or log.signature(segment.calls)[1])
        if found.built is not None:
            history.numbers.varying.update(found.built.broken_by(segment))
        if candidate.unbuilt_runs < tuning.RUNS_BEFORE_BUILD or candidate.calls < 2:
            return False
        has_lost_little = candidate.unbuilt_runs * candidate.saving < tuning.PATIENT_LOSS
        if is_patient and has_lost_little and history.runs < tuning.PATIENT_RUNS:
            return False
        runs = tuning.RUNS_TO_PAY_IN_TRAINING if segment.is_in_training else tuning.RUNS_TO_PAY
        pays_soon = runs * candidate.saving > candidate.cost and not segment.is_unrolled_loop
        is_promising = segment.has_ended_step or pays_soon
        return self.cache.is_due(
            candidate, is_promising and history.builds < tuning.TRUSTED_PER_SIGNATURE
        )

    def build(
        self, segment: Segment, live: dict[int, Storage], found: LookupResult
    ) -> LookupResult:
        """Build the segment, with every output of the older code that it replaces."""
        history, older = found.history, found.built
        history.candidate.unbuilt_runs = (
            -sys.maxsize
        )  # so that a build which fails is not tried again
        built = _translated(segment, {*live, *(older.outputs if older else ())}, history)
        try:
            built.executable = self.cache.build(built.graph, history.candidate)
        except Unbuildable:
            return found._replace(built=None)
        history.builds += 1
        built.last = segment.calls, Substitution(built.template.symbols.hints)
        self.cache.drop([older] if older else [])
        self.cache.promote(built)
        return LookupResult(history, built, built.last[1])


def _translated(segment: Segment, outputs: set[int], history: PatternHistory) -> BuiltSegment:
    """Make the graph. A size that gets pinned is made a number again, which gives better code."""
    fixed: set[int] = set()
    while True:
        template = Template(history.examples.rows, fixed)
        symbols = template.symbols if template.symbols.order else None
        calls = log.resized(segment.calls, template.sizes) if symbols else segment.calls
        made = Translation(log.expanded(calls), outputs, history.numbers, symbols)
        if not (pinned := template.pinned()):
            return BuiltSegment(history, made, template)
        fixed |= pinned
