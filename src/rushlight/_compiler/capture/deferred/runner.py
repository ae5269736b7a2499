"""Runs closed segments, as built code where that pays, and keeps the accounts."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler.capture.deferred.interpreter import interpret
from rushlight._compiler.capture.deferred.lookup import Found, Lookup
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight._compiler.capture.refusal import CompileWarning, Place
from rushlight.core.tensor_base import Storage
from rushlight.core.warn import user_place, warn

# What queueing costs beside eager execution, in microseconds: for a flush, and for each call.
_FLUSH, _CALL = 12.0, 1.0


@dataclass
class Accounts:
    """By how a segment ran: "built", "eager" or, for the time alone, "building"."""

    began: float = field(default_factory=time.perf_counter)
    seconds: Counter[str] = field(default_factory=Counter)
    segments: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    flushes: Counter[tuple[Place, str]] = field(default_factory=Counter)
    pauses: int = 0

    def note(self, how: str, since: float, calls: int) -> None:
        self.seconds[how] += time.perf_counter() - since  # type: ignore[assignment]
        self.segments[how] += 1
        self.calls[how] += calls
        self.flushes[user_place(), how] += how != "building"


class Runner:
    def __init__(self) -> None:
        self.lookup = Lookup()
        self.accounts: Accounts | None = None
        self.can_build = True

    def run(self, segment: Segment) -> float:
        """Gives an estimate of the microseconds gained over eager execution, or lost."""
        live, began = segment.live_results(), time.perf_counter()
        found = self.lookup.find(segment)
        can_run, demand = found.can_run(segment, live), found.family.demand
        if not can_run and self.can_build and self.lookup.is_due(segment, found):
            found = self._build(segment, live, found)
            can_run = found.can_run(segment, live)
            if self.accounts is not None:
                self.accounts.note("building", began, 0)
                began = time.perf_counter()
        calls = demand.calls
        if can_run and found.built and found.built.run(segment, found.sizes, live):
            self.lookup.cache.promote(found.built)
            self.lookup.cache.note_run(demand)
            how, gain = "built", demand.saving - _FLUSH
        else:  # also after a failed check, so that the error is eager's
            interpret(segment, live)
            how, gain = "eager", -_FLUSH - _CALL * calls
        if self.accounts is not None:
            self.accounts.note(how, began, calls)
        return gain

    @contextlib.contextmanager
    def counting_as_built(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.accounts is not None:
            self.accounts.seconds["built"] += time.perf_counter() - began  # type: ignore[assignment]

    def _build(self, segment: Segment, live: dict[int, Storage], found: Found) -> Found:
        try:
            try:
                return self.lookup.build(segment, live, found)
            except BuildError as error:
                self.can_build = False
                warn(f"deferred operations run on eager kernels, because {error}", CompileWarning)
                return found
        except BaseException:  # whatever stops a build, the program's work is not lost
            interpret(segment, live)
            raise
