"""Runs closed segments, as built code where that pays."""

from __future__ import annotations

from collections import Counter

from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.lookup import Lookup, LookupResult
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight._compiler.capture.deferred.unbuilt import run_unbuilt
from rushlight._compiler.capture.refusal import CompileWarning
from rushlight._core import accounting
from rushlight._core.tensor import Storage
from rushlight._core.warn import warn


class Runner:
    def __init__(self) -> None:
        self.lookup = Lookup()
        self.segments = Counter[str]()  # by how they ran: "built" or "eager"; and "building"
        self.can_build = True
        self.is_default = False  # nobody asked for it then, so it builds late and warns of nothing

    def run(self, segment: Segment) -> float:
        """Gives an estimate of the microseconds gained over eager execution, or lost."""
        accounting.name_gap("Python, the program's and that of queueing, up to a read")
        if segment.interrupted:
            run_unbuilt(segment, segment.live_results())
            return 0
        with accounting.timing("finding built code for a segment"):
            live, found = segment.live_results(), self.lookup.find(segment)
            can_run, candidate = found.can_run(segment, live), found.history.candidate
            if (
                not can_run
                and self.can_build
                and self.lookup.is_due(segment, found, self.is_default)
            ):
                with accounting.timing("building code"):
                    found = self._build(segment, live, found)
                can_run = found.can_run(segment, live)
        if can_run and found.built:
            with accounting.timing("built code"):
                try:
                    has_run = found.built.run(segment, found.sizes, live)
                except MemoryError:  # the eager kernels may need less at a time
                    has_run = False
            if has_run:
                self.lookup.cache.promote(found.built)
                self.lookup.cache.note_run(candidate)
                self.segments["built"] += 1
                return candidate.saving - tuning.FLUSH_COST
        with accounting.timing(f"eager kernels, since {self._obstacle(found, can_run)}"):
            run_unbuilt(segment, live)
        self.segments["eager"] += 1
        return -tuning.FLUSH_COST - tuning.QUEUED_CALL_COST * candidate.calls

    def _obstacle(self, found: LookupResult, has_failed: bool) -> str:
        if has_failed:
            return "the built code could not finish"
        return found.obstacle if self.can_build else "no code can be built"

    def _build(
        self, segment: Segment, live: dict[int, Storage], found: LookupResult
    ) -> LookupResult:
        self.segments["building"] += 1
        try:
            return self.lookup.build(segment, live, found)
        except BuildError as error:
            self.can_build = False
            if not self.is_default:
                warn(f"deferred operations run on eager kernels, because {error}", CompileWarning)
            return found
