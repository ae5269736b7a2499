"""A compiled function: when it replays, when it records, and when it gives up and says why."""

from __future__ import annotations

import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from rushlight.compiler.guards.tracing import Trace
from rushlight.compiler.refusal import Place, Refusal
from rushlight.compiler.variant import FAILED, Call, Observation, Variant, describe_call
from rushlight.core.state import state
from rushlight.core.warn import user_frame, warn
from rushlight.native import runtime
from rushlight.native.toolchain import BuildError

_MAX_REFUSALS = 3  # first calls often create state or print, and are not held against a function
_MAX_MISSES = 12  # calls in a row that were observed and not followed by any replay
_MISSES_BEFORE_NARROWING = 5
_FIRST_PAUSE = 16


class CompileWarning(UserWarning):
    """A compiled function runs eagerly. Its results are still right."""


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
        self.reset()
        self.instances.add(self)

    def reset(self) -> None:
        self._variants: list[Variant] = []
        self._known = Trace()
        self._refusals = self._misses = self._replays = 0
        self._pause, self._paused_for = _FIRST_PAUSE, 0
        self._has_warned = self._settings.is_quiet

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if state.watchers:  # a transform, a mode or another compiled function must see each call
            return self._function(*args, **kwargs)
        call, variants = describe_call(args, kwargs), self._variants
        for variant in variants:
            found = variant.guard.check(call)
            if found is None:
                continue
            if variant is not variants[0]:
                self._variants = [variant, *(each for each in variants if each is not variant)]
            self._misses = 0
            if self._verify_every:
                self._replays += 1
                if not self._replays % self._verify_every:
                    return self._verify(variant, call)
            try:
                result = variant.replay(found)
            except BuildError as error:
                self._variants, result = [each for each in variants if each is not variant], FAILED
                self._give_up(f"needs code that could not be built: {error}", None)
            # Nothing has changed, so eager execution raises the error, after the right effects.
            return self._function(*args, **kwargs) if result is FAILED else result
        if self._paused_for:
            self._paused_for -= 1
        elif Compiled.build_error is None and self._observing.acquire(blocking=False):
            try:
                runtime.prepare("core")  # built while the first calls run
                return self._observe(call)
            finally:
                self._observing.release()
        return self._function(*args, **kwargs)

    def _observe(self, call: Call) -> Any:
        newest = self._variants[0] if self._variants else None
        observation = Observation(self._function, call, self._known)
        self._misses += 1
        # Lines that ran only in earlier calls may be what makes the walk refuse, or guard too much.
        narrows = observation.walk_refusal is not None or self._misses == _MISSES_BEFORE_NARROWING
        self._known = observation.trace if narrows else self._known.merged(observation.trace)
        if observation.may_replay and not _can_build():
            observation.discard()
            return observation.result
        try:
            variant = observation.variant()
        except Refusal as refusal:
            self._refusals += 1
            if self._refusals >= _MAX_REFUSALS:
                self._give_up(refusal.reason, refusal.place)
            return observation.result
        if variant is not None:
            self._variants = [variant, *self._variants][: self._settings.max_variants]
            self._refusals = 0
        if self._misses >= _MAX_MISSES:
            cell = newest.guard.last_difference if newest else None
            if cell is not None:
                self._give_up(f"finds `{cell.name}` changed on every call", cell.place)
            else:
                self._give_up(
                    "runs new lines, or meets tensors that overlap anew, on every call", None
                )
        return observation.result

    def _give_up(self, reason: str, place: Place | None) -> None:
        """Say why, and stop observing for a while, which doubles each time."""
        file, line = place or self._definition()
        name = getattr(self._function, "__qualname__", type(self._function).__name__)
        message = f"`{name}` cannot be replayed as compiled code: at {file}:{line} it {reason}"
        if self._settings.fullgraph:
            raise RuntimeError(f"{message}. Move that out of the function, or drop fullgraph=True")
        self._paused_for, self._pause = self._pause, 2 * self._pause
        if not self._has_warned:
            self._has_warned = True
            warnings.warn_explicit(f"{message}. It runs eagerly", CompileWarning, file, line)

    def _definition(self) -> Place:
        code = getattr(self._function, "__code__", None)
        frame = user_frame()[0]
        return (
            (code.co_filename, code.co_firstlineno)
            if code
            else (frame.f_code.co_filename, frame.f_lineno)
        )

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
