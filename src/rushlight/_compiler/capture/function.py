"""A compiled function: when it replays, when it records, and when it gives up and says why."""

from __future__ import annotations

import functools
import os
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from rushlight._backends.native import runtime
from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler.capture.deferred.scope import deferred
from rushlight._compiler.capture.guards.tracing import Trace
from rushlight._compiler.capture.refusal import CompileWarning, Place, Refusal
from rushlight._compiler.capture.variant import FAILED, Call, Observation, Variant, describe_call
from rushlight.core import deferral
from rushlight.core.marks import Calls
from rushlight.core.state import state
from rushlight.core.warn import user_place, warn

__calls__ = Calls.FOR_THE_USER  # the function that it is given may be a public one

_MAX_REFUSALS = 3  # first calls often create state or print, and are not held against a function
_MAX_MISSES = 12  # calls in a row that were observed and not followed by any replay
_MISSES_BEFORE_NARROWING = 5
_FIRST_PAUSE = 16
# Running the C compiler costs this many replays, after the first few times.
_REPLAYS_PER_BUILD, _FREE_BUILDS = 64, 12
_MAX_DECORATORS = 16
_MAX_REASONS = 32  # that are counted apart


@dataclass(frozen=True)
class Settings:
    fullgraph: bool = False
    max_variants: int = 8
    is_quiet: bool = False  # for a backward pass, which the user did not ask to compile


class Compiled:
    instances: ClassVar[weakref.WeakSet[Compiled]] = weakref.WeakSet()
    build_error: ClassVar[str | None] = None  # why the runtime itself cannot be built

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self._function, self._settings = function, settings
        self._observing = threading.Lock()
        every = os.environ.get("RUSHLIGHT_VERIFY") or "0"
        if not every.isdecimal():
            raise ValueError(f"RUSHLIGHT_VERIFY must be a number of replays, not {every!r}")
        self._verify_every = int(every)
        self._max_credit = max(_FREE_BUILDS, settings.max_variants) * _REPLAYS_PER_BUILD
        self.name = getattr(function, "__qualname__", type(function).__name__)
        self.reset()
        self.instances.add(self)

    def reset(self) -> None:
        self.variants: list[Variant] = []
        self._known = Trace()
        self._refusals = self._misses = self._matches = 0
        self._pause, self._paused_for = _FIRST_PAUSE, 0
        self._has_warned, self._stays_eager = self._settings.is_quiet, False
        self._credit = self._max_credit
        self.replays, self.eager_calls = 0, Counter[str]()
        self._obstacle = ""  # why it has stopped observing

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if state.watchers:  # which must see each call
            self._note("it was called under a transform, a mode or another compiled function")
            return self._function(*args, **kwargs)
        if deferral.listener is not None:
            deferral.listener.flush()
        call, variants = describe_call(args, kwargs), self.variants
        for variant in variants:
            found = variant.guard.check(call)
            if found is None:
                continue
            if variant is not variants[0]:
                self.variants = [variant, *(each for each in variants if each is not variant)]
            if variant.executable is None and not self._build(variant):
                return self._function(*args, **kwargs)
            self._misses = 0
            if self._verify_every:
                self._matches += 1
                if not self._matches % self._verify_every:
                    self._note("RUSHLIGHT_VERIFY had it recorded again")
                    return self._verify(variant, call)
            result = variant.replay(found)
            if result is FAILED:
                # Nothing has changed, so eager execution raises the error, after the right effects.
                self._note("a check on values failed, such as of an index")
                try:
                    with deferred(False):
                        return self._function(*args, **kwargs)
                finally:
                    state.received.clear()
            self.replays += 1
            self._credit += 1
            return result
        if self._paused_for:
            self._paused_for -= 1
            self._note(self._obstacle)
            # An error that it catches must be raised where eager execution would raise it.
            with deferred(not self._stays_eager and Compiled.build_error is None):
                return self._function(*args, **kwargs)
        elif Compiled.build_error is not None:
            self._note(Compiled.build_error)
        elif self._observing.acquire(blocking=False):
            try:
                runtime.prepare("core")  # built while the first calls run
                return self._observe(call)
            finally:
                self._observing.release()
        else:
            self._note("another thread was recording it")
        return self._function(*args, **kwargs)

    def _note(self, reason: str) -> None:
        is_counted = reason in self.eager_calls or len(self.eager_calls) < _MAX_REASONS
        self.eager_calls[reason if is_counted else "other reasons"] += 1

    def _build(self, variant: Variant) -> bool:
        """Changing shapes must not spend all their time in the C compiler."""
        self._credit, variant.waits = min(self._credit, self._max_credit), variant.waits + 1
        if self._credit < _REPLAYS_PER_BUILD and variant.waits < _REPLAYS_PER_BUILD:
            self._note("so many recordings have been built that the next must first recur")
            return False
        try:
            if variant.build().is_new_code:
                self._credit = max(self._credit - _REPLAYS_PER_BUILD, 0)
        except BuildError as error:
            self.variants = [each for each in self.variants if each is not variant]
            self._stays_eager |= type(error) is BuildError  # deferred segments would fail too
            self._give_up(f"needs code that could not be built: {error}", None)
            self._note(self._obstacle)
        return variant.executable is not None

    def _observe(self, call: Call) -> Any:
        newest = self.variants[0] if self.variants else None
        observation = Observation(self._function, call, self._known)
        self._misses += 1
        self._stays_eager |= observation.handles_errors
        # Lines that ran only in earlier calls may be what makes the walk refuse, or guard too much.
        narrows = observation.walk_refusal is not None or self._misses == _MISSES_BEFORE_NARROWING
        self._known = observation.trace if narrows else self._known.merged(observation.trace)
        if observation.may_replay and not _can_build():
            observation.discard()
            self._note(str(Compiled.build_error))
            return observation.result
        try:
            variant = observation.variant()
        except Refusal as refusal:
            file, line = refusal.place or self._definition()
            self._note(f"at {file}:{line} it {refusal.reason}")
            self._refusals += 1
            if self._refusals >= _MAX_REFUSALS:
                self._give_up(refusal.reason, refusal.place)
            return observation.result
        cell = newest.guard.last_difference if newest else None
        if variant is None:
            self._note("it ran lines for the first time, which shows what it reads")
        else:
            cause = f" anew, since `{cell.name}` changed" if cell else ""
            self._note(f"it was recorded{cause}")
            self._keep(variant)
            self._refusals = 0
        if self._misses >= _MAX_MISSES:
            if cell is not None:
                self._give_up(f"finds `{cell.name}` changed on every call", cell.place)
            else:
                self._give_up(
                    "runs new lines, or meets tensors that overlap anew, on every call", None
                )
        return observation.result

    def _keep(self, variant: Variant) -> None:
        """While builds are scarce, a recording that was never built makes room first."""
        older, is_scarce = list(self.variants), self._credit < _REPLAYS_PER_BUILD
        if len(older) >= self._settings.max_variants:
            unbuilt = [each for each in older if is_scarce and each.executable is None]
            older.remove((unbuilt or older)[-1])
        self.variants = [variant, *older]

    def _give_up(self, reason: str, place: Place | None) -> None:
        """Say why, and stop observing for a while, which doubles each time."""
        file, line = place or self._definition()
        self._obstacle = f"at {file}:{line} it {reason}"
        message = f"`{self.name}` cannot be replayed as compiled code: {self._obstacle}"
        if self._settings.fullgraph:
            raise RuntimeError(f"{message}. Move that out of the function, or drop fullgraph=True")
        self._paused_for, self._pause = self._pause, 2 * self._pause
        if not self._has_warned:
            self._has_warned = True
            message += ". Its Python runs on every call"
            warnings.warn_explicit(message, CompileWarning, file, line)

    def _definition(self) -> Place:
        code = getattr(self._function, "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else user_place()

    def _verify(self, variant: Variant, call: Call) -> Any:
        """Record a call that would have been replayed, and compare the two recordings."""
        observation = Observation(self._function, call, variant.known)
        try:
            again = observation.variant()
        except Refusal as refusal:
            raise RuntimeError(
                f"a replay would have been stale: this time it {refusal.reason}"
            ) from None
        if again is None or again.describe() != variant.describe():
            file, line = self._definition()
            raise RuntimeError(f"a replay of the function at {file}:{line} would have been stale")
        return observation.result


def _can_build() -> bool:
    if Compiled.build_error is None:
        try:
            runtime.load()
        except BuildError as error:
            Compiled.build_error = str(error)
            warn(f"compiled functions run eagerly, because {error}", CompileWarning)
    return Compiled.build_error is None


def compile_function(function: Callable[..., Any], settings: Settings) -> Callable[..., Any]:
    """A real function, so that it also works as a method."""
    compiled = Compiled(function, settings)

    @functools.wraps(function, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        return compiled(args, kwargs)

    return run


def compiled_behind(function: object) -> Compiled | None:
    """Looks through methods and decorators for what `compile_function` made."""
    for _ in range(_MAX_DECORATORS):
        function = getattr(function, "__func__", function)
        if getattr(function, "__globals__", None) is globals():
            return function.__closure__[0].cell_contents  # type: ignore[attr-defined]
        function = getattr(function, "__wrapped__", None)
    return None
