"""A compiled function: when it replays, when it records, and when it pauses and says why."""

from __future__ import annotations

import _thread
import dataclasses
import functools
import os
import threading
import time
import warnings
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import ClassVar

from rushlight._backends.native import runtime
from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler import tuning
from rushlight._compiler.cache import Cache
from rushlight._compiler.capture.deferred.scope import deferred, deferred_step
from rushlight._compiler.capture.dynamic import SizeHistory
from rushlight._compiler.capture.guards.tracing import CHECKED_VERSIONS, VERSION, Trace
from rushlight._compiler.capture.refusal import CompileWarning, Place, Refusal
from rushlight._compiler.capture.variant import (
    FAILED,
    STALE,
    Call,
    Match,
    TracedCall,
    Variant,
    describe_call,
)
from rushlight._compiler.executable import NO_SIZES
from rushlight._core import accounting, deferral, relocation
from rushlight._core.marks import Calls
from rushlight._core.state import state
from rushlight._core.warn import user_place, warn
from rushlight.autograd._nodes import claimed

__calls__ = Calls.FOR_THE_USER  # the function that it is given may be a public one

_MAX_DECORATORS = 16
_MAX_REASONS = 32  # that are counted apart


REPLAYS, BUILDS = "replays", "building code"


@dataclasses.dataclass(frozen=True)
class Settings:
    fullgraph: bool = False
    max_variants: int = 8
    is_quiet: bool = False  # for a backward pass, which the user did not ask to compile
    dynamic: bool | None = None


# Under deferred execution, the library's own loops over parameters are replayed, and not queued.
FOR_PARAMETERS = Settings(max_variants=16, is_quiet=True, dynamic=False)


class Compiled:
    instances: ClassVar[weakref.WeakSet[Compiled]] = weakref.WeakSet()
    build_error: ClassVar[str | None] = None  # why the runtime itself cannot be built

    def __init__(self, function: Callable[..., object], settings: Settings) -> None:
        self._function, self._settings = function, settings
        self._recording = threading.Lock()
        every = os.environ.get("RUSHLIGHT_VERIFY") or "0"
        if not every.isdecimal():
            raise ValueError(f"RUSHLIGHT_VERIFY must be a number of replays, not {every!r}")
        self._verify_every = int(every)
        self.name = getattr(function, "__qualname__", type(function).__name__)
        self.reset()
        self.instances.add(self)

    def reset(self) -> None:
        capacity = self._settings.max_variants
        self.cache = Cache[Variant](capacity, max(tuning.TRUSTED_BUILDS, capacity))
        self._history = SizeHistory(self._settings.dynamic)
        self._known = Trace()
        self._refusals = self._misses = self._matches = self._waste = 0
        self._pause, self._paused_for = tuning.FIRST_RECORDING_PAUSE, 0
        self._has_warned, self._stays_eager = self._settings.is_quiet, False
        self.replays, self.eager_calls = 0, Counter[str]()
        self.seconds = defaultdict[str, float](float)  # by those reasons, and the two below
        self._obstacle = ""  # why it has stopped recording

    def __call__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        # Interpreters must see each call, and a recording may have come from a handler.
        if not state.stack.is_empty or state.skips_function_subclasses:
            reason = "it was called under a transform, a mode or another compiled function"
            return self._eagerly(reason, self._function, *args, **kwargs)
        if deferral.listener is not None and (self.cache.entries or not self._paused_for):
            deferral.listener.flush()
        if accounting.ledger is None:
            return self._call(describe_call(args, kwargs))
        with accounting.timing("replays of compiled functions, and of optimizers' steps"):
            return self._call(describe_call(args, kwargs))

    def _call(self, call: Call) -> object:
        began, failed = time.perf_counter(), None
        try:
            for variant in self.cache.entries:
                if (match := variant.match(call)) is None:
                    continue
                if variant.executable is None:
                    if obstacle := self._build(variant):
                        is_deferred = bool(self._paused_for)
                        return self._eagerly(obstacle, self._unreplayed, call, is_deferred)
                    began = time.perf_counter()
                    if (match := variant.match(call)) is None:  # a build may add guards on sizes
                        continue
                if self._verify_every and not variant.read_places and self._is_due_to_verify():
                    reason = "RUSHLIGHT_VERIFY had it recorded again"
                    return self._eagerly(reason, self._verify, variant, call, match)
                has_threads = _thread._count()
                result = (
                    _replay_claimed(variant, call, match) if has_threads else variant.replay(match)
                )
                if result is STALE:  # another thread came first
                    return self._call(call)
                if result is not FAILED:
                    self._note_replay(variant)
                    self.seconds[REPLAYS] += time.perf_counter() - began
                    return result
                failed, self._waste = variant, self._waste + tuning.FAILED_REPLAY_WASTE
                variant.failures += 1
                if not variant.read_places:
                    # Nothing has changed, so eager execution raises the error after the effects.
                    reason = "a check on values failed, such as of an index"
                    return self._eagerly(reason, self._unreplayed, call, False)
            return self._miss(call, failed)
        finally:
            if failed:
                state.received.clear()

    def _note_replay(self, variant: Variant) -> None:
        self.cache.promote(variant)
        self.cache.note_run(variant.candidate)
        self.replays, variant.replays, self._misses = self.replays + 1, variant.replays + 1, 0
        if self._waste:
            self._waste -= 1

    def _is_due_to_verify(self) -> bool:
        self._matches += 1
        return not self._matches % self._verify_every

    def _unreplayed(self, call: Call, is_deferred: bool) -> object:
        is_deferred = is_deferred and not self._stays_eager and Compiled.build_error is None
        with deferred_step() if is_deferred else deferred(False):
            return self._function(*call[0], **call[1])

    def _miss(self, call: Call, failed: Variant | None) -> object:
        if self._paused_for:
            self._paused_for, self._waste = (
                self._paused_for - 1,
                min(self._waste + 1, tuning.MAX_WASTE),
            )
            for variant in self.cache.entries[:1]:  # this call is a rival of about its size
                self.cache.note_rival(dataclasses.replace(variant.candidate))
            return self._eagerly(self._obstacle, self._unreplayed, call, True)
        if VERSION not in CHECKED_VERSIONS:
            return self._eagerly(_unchecked_python(), self._unreplayed, call, True)
        if Compiled.build_error is None and self._recording.acquire(blocking=False):
            began = time.perf_counter()
            try:
                runtime.prepare("core")  # built while the first calls run
                with accounting.timing(f"recording `{self.name}`"):
                    return self._record(call, failed, began)
            finally:
                self._recording.release()
        reason = Compiled.build_error or "another thread was recording it"
        return self._eagerly(reason, self._function, *call[0], **call[1])

    def _eagerly(
        self, reason: str, run: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        began = time.perf_counter()
        try:
            with accounting.timing(f"Python of `{self.name}`, not replayed since {reason}"):
                return run(*args, **kwargs)
        finally:
            self._note(reason, began)

    def _note(self, reason: str, began: float) -> None:
        if reason not in self.eager_calls and len(self.eager_calls) >= _MAX_REASONS:
            reason = "other reasons"
        self.eager_calls[reason] += 1
        self.seconds[reason] += time.perf_counter() - began

    def _build(self, variant: Variant) -> str | None:
        """Build a variant if that is due. Returns why it was not built, or None."""
        cache, candidate, began = self.cache, variant.candidate, time.perf_counter()
        cache.note_unbuilt_run(candidate)
        needed = (
            tuning.RUNS_BEFORE_BUILD if self._history.obstacle and len(cache.entries) > 2 else 1
        )
        if not cache.is_due(candidate, may_be_trusted=candidate.unbuilt_runs >= needed):
            cache.promote(variant)
            waiting = "its recording must recur more often to be worth building"
            return self._obstacle if self._paused_for else waiting
        try:
            with variant.building, accounting.timing(BUILDS):
                variant.executable = variant.executable or cache.build(variant.graph, candidate)
        except BuildError as error:
            cache.drop([variant])
            self._stays_eager |= type(error) is BuildError  # deferred segments would fail too
            self._pause_recording(f"needs code that could not be built: {error}", None)
            return self._obstacle
        self.seconds[BUILDS] += time.perf_counter() - began
        return None

    def _record(self, call: Call, failed: Variant | None, began: float) -> object:
        newest = next(iter(self.cache.entries), None)
        traced = TracedCall(self._function, call, self._known, self._history)
        self._misses, self._waste = (
            self._misses + 1,
            min(self._waste + tuning.RECORDING_WASTE, tuning.MAX_WASTE),
        )
        # Lines that ran only in earlier calls may be what makes the walk refuse, or guard too much.
        narrows = traced.walk_refusal is not None or self._misses == tuning.MISSES_BEFORE_NARROWING
        self._known = traced.trace if narrows else self._known.merged(traced.trace)
        if traced.may_replay and not _can_build():
            traced.discard()
            self._note(str(Compiled.build_error), began)
            return traced.result
        try:
            variant = traced.variant()
        except Refusal as refusal:
            self._note(self._located(refusal.reason, refusal.place), began)
            self._refusals += 1
            if self._refusals >= tuning.MAX_REFUSALS:
                self._pause_recording(refusal.reason, refusal.place)
            return traced.result
        cause = self._cause_of_miss(newest, failed)
        if variant is None:
            self._note("it ran lines for the first time, which shows what it reads", began)
        else:
            since = f" anew, since {self._located(cause.reason, cause.place)}" if cause else ""
            self._note(f"it was recorded{since}", began)
            self.cache.promote(variant)
            self.cache.note_rival(variant.candidate)
            self._refusals = 0
        is_always = self._misses >= tuning.MAX_MISSES
        if is_always or (self._waste >= tuning.MAX_WASTE and not self._settings.fullgraph):
            self._waste = tuning.MAX_WASTE
            cause = cause or Refusal("runs new lines, or meets tensors that overlap anew,")
            self.cache.drop(each for each in self.cache.entries if each.failures > each.replays)
            self._pause_recording(
                f"{cause.reason} on {'every call' if is_always else 'most calls'}", cause.place
            )
        return traced.result

    def _cause_of_miss(self, newest: Variant | None, failed: Variant | None) -> Refusal | None:
        if failed is not None:
            return Refusal("reads a value that goes another way", failed.read_places[0])
        if newest is None or (cause := newest.last_difference()) is None:
            return None
        is_about_sizes = "shape" in cause.reason or newest.graph.symbols is not None
        return self._history.obstacle if is_about_sizes and self._history.obstacle else cause

    def _pause_recording(self, reason: str, place: Place | None) -> None:
        """Say why, and stop recording for a while, which doubles each time."""
        file, line = place or self._definition()
        self._obstacle = self._located(reason, place)
        message = f"`{self.name}` cannot be replayed as compiled code: {self._obstacle}"
        if self._settings.fullgraph:
            advice = "Move that out of the function, or drop fullgraph=True"
            raise RuntimeError(f"{message}. {advice}") from None
        self._paused_for, self._pause = self._pause, 2 * self._pause
        if not self._has_warned:
            self._has_warned = True
            message += ". Its Python runs on every call"
            warnings.warn_explicit(message, CompileWarning, file, line)

    def _located(self, reason: str, place: Place | None) -> str:
        file, line = place or self._definition()
        return f"at {file}:{line} it {reason}"

    def _definition(self) -> Place:
        code = getattr(self._function, "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else user_place()

    def _verify(self, variant: Variant, call: Call, match: Match) -> object:
        """Record a call that would have been replayed, and compare the two recordings."""
        traced = TracedCall(self._function, call, variant.known, SizeHistory(False))
        try:
            again = traced.recording()
        except Refusal as refusal:
            raise RuntimeError(
                f"a replay would have been stale: this time it {refusal.reason}"
            ) from None
        if again is None or again.description.at(NO_SIZES) != variant.description.at(match.sizes):
            file, line = self._definition()
            raise RuntimeError(f"a replay of the function at {file}:{line} would have been stale")
        return traced.result


def _replay_claimed(variant: Variant, call: Call, match: Match) -> object:
    """Replay so that nothing is lost if other threads add to its gradients or move its storages."""

    def afresh() -> object:
        deferral.flush()
        return STALE if (match := variant.match(call)) is None else variant.replay(match)

    leaves = variant.accumulates_into(match)
    if not leaves and (result := variant.replay(match)) is not STALE:
        return result
    with claimed(leaves):
        if leaves and (result := afresh()) is not STALE:
            return result
        with relocation.no_moves():
            return afresh()


@functools.cache
def _unchecked_python() -> str:
    """Warn, once, that this version of Python is not replayed on, and return the reason."""
    reason = f"the guards have not been checked on {VERSION}"
    warn(f"compiled functions are deferred and not replayed, because {reason}", CompileWarning)
    return reason


def _can_build() -> bool:
    if Compiled.build_error is None:
        try:
            runtime.load()
        except BuildError as error:
            Compiled.build_error = str(error)
            warn(f"compiled functions run eagerly, because {error}", CompileWarning)
    return Compiled.build_error is None


def compile_function(function: Callable[..., object], settings: Settings) -> Callable[..., object]:
    """Wrap a `Compiled` in a real function, so that it also works as a method."""
    compiled = Compiled(function, settings)

    @functools.wraps(function, updated=())
    def run(*args: object, **kwargs: object) -> object:
        return compiled(args, kwargs)

    return run


def compiled_behind(function: object) -> Compiled | None:
    """Looks through methods and decorators for what `compile_function` made."""
    for _ in range(_MAX_DECORATORS):
        function = getattr(function, "__func__", function)
        if getattr(function, "__globals__", None) is globals():
            compiled: Compiled = function.__closure__[0].cell_contents  # type: ignore[attr-defined]
            return compiled
        function = getattr(function, "__wrapped__", None)
    return None
