"""Decides which modules are replayed, so that neither their Python nor the tape's runs.

A module is recorded and guarded as a compiled function is. The outermost that allows it is chosen.
Nobody asked for that, so one that gains nothing is given up without a word, and its children are
tried. A function under a transform, such as `vmap(f)`, counts as a module.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from threading import get_ident
from typing import TYPE_CHECKING, Any

from rushlight._backends.native import runtime
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred import log
from rushlight._compiler.capture.deferred.module_variant import ModuleVariant, TracedModuleCall
from rushlight._compiler.capture.dynamic import SizeHistory
from rushlight._compiler.capture.guards.tracing import CHECKED_VERSIONS, VERSION, Names, Trace
from rushlight._compiler.capture.guards.walk import walk
from rushlight._compiler.capture.variant import FAILED, Call, describe_call
from rushlight._core import accounting
from rushlight._core.deferral import Module
from rushlight._core.marks import Calls
from rushlight._core.state import state
from rushlight.autograd import _anomaly as anomaly

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue

__calls__ = Calls.FOR_THE_USER  # a `forward` may be a public function


def _forward(module: Module, /, *args: object, **kwargs: object) -> object:
    return module.forward(*args, **kwargs)


def _is_watched() -> bool:
    """Whether a debugger or a coverage tool wants to see every line."""
    tools = getattr(sys, "monitoring", None)
    is_monitored = tools and (
        tools.get_tool(tools.DEBUGGER_ID) or tools.get_tool(tools.COVERAGE_ID)
    )
    return bool(sys.gettrace() or is_monitored)


class ModuleHistory:
    """What is known of one module's calls. It is called in place of `forward`."""

    def __init__(self, modules: Modules, queue: Queue, alive: weakref.ref[object]) -> None:
        self._modules, self._queue, self._alive = modules, queue, alive
        self.is_given_up = False
        self.variants: list[ModuleVariant] = []
        self.replays = self._misses = self._recordings = 0
        self._recent_misses = 0.0  # each replay forgives a part of one
        self._calls = 0  # that it makes, once they have been counted
        self._known, self._sizes = Trace(), SizeHistory(None)

    def __call__(self, module: Module, args: tuple[object, ...], kwargs: dict[str, Any]) -> object:
        if not self._calls:
            return self._counted(module, args, kwargs)
        modules, call = self._modules, describe_call((module, *args), kwargs)
        for variant in self.variants:
            if (match := variant.match(call)) is None:
                continue
            if (result := variant.enqueue(match, self._queue)) is not FAILED:
                self._note_replay(variant)
                return result
        if not modules.is_within_one:
            self._misses, self._recent_misses = self._misses + 1, self._recent_misses + 1
            modules.credit += tuning.SHARE_FOR_BUILDS * self._calls
            if self._misses > tuning.MAX_MODULE_MISSES + self.replays // 2:
                self._give_up()
            elif self._is_due() and modules.credit > 0:
                return self._recorded(call)
        was_within, modules.is_within_one = modules.is_within_one, True
        try:
            return module.forward(*args, **kwargs)
        finally:
            modules.is_within_one = was_within

    def _is_due(self) -> bool:
        """Once some calls are replayed, a rare kind is not worth a recording and a build."""
        extra = max(self._recordings - tuning.PROMPT_RECORDINGS, 0)
        return self._recent_misses >= (tuning.MISSES_TO_RECORD if self.replays else 1) << extra

    def _counted(self, module: Module, args: tuple[object, ...], kwargs: dict[str, Any]) -> object:
        queue, segment = self._queue, self._queue.segment
        start, before = len(segment.log), queue.flushed + queue.unqueued + segment.replayed
        result = module.forward(*args, **kwargs)
        later = queue.segment
        self._calls = (
            queue.flushed + queue.unqueued + later.replayed + len(later.log) - before - start
        )
        calls, nbytes = log.extent(later.log[start if later is segment else 0 :])
        if self._calls < tuning.MIN_MODULE_CALLS or nbytes > calls * tuning.MAX_MODULE_RESULT:
            self.is_given_up = True
        else:  # one more example of its sizes
            with contextlib.suppress(Exception):
                call = describe_call((module, *args), kwargs)
                self._sizes.note(walk(_forward, call, Names(Trace())))
        return result

    def _note_replay(self, variant: ModuleVariant) -> None:
        self.replays, variant.replays = self.replays + 1, variant.replays + 1
        self._modules.credit += self._calls
        if not self.replays % tuning.MAX_MODULE_MISSES:
            self._recordings = max(self._recordings - 1, 0)
        self._recent_misses = max(self._recent_misses - tuning.MISS_PER_REPLAY, 0)
        record = variant.record  # whose nodes cost as much to make as the Python did
        if record and 2 * record.times_made > variant.replays + tuning.MAX_MODULE_MISSES:
            self._give_up()

    def _recorded(self, call: Call) -> object:
        queue, self._recordings = self._queue, self._recordings + 1
        self._modules.credit -= tuning.MODULE_RECORDING_COST * self._calls
        runtime.prepare("core")
        queue.segment.is_unsettled = True
        queue.flush()
        queue.segment.is_unsettled = state.records_plainly = True
        try:
            with accounting.timing("recording modules"):
                traced = TracedModuleCall(_forward, call, self._known, self._sizes)
                self._learn(traced)
        finally:
            state.records_plainly = False
        return traced.result

    def _learn(self, traced: TracedModuleCall) -> None:
        self._known = self._known.merged(traced.trace)
        try:
            variant = traced.variant()
        except Exception:  # mostly a `Refusal`; the call itself has succeeded
            self._give_up()
            return
        if isinstance(variant, ModuleVariant):
            self.variants = [variant, *self.variants][: tuning.MAX_MODULE_VARIANTS]
            self._recent_misses = 0

    def _give_up(self) -> None:
        self.is_given_up, self.variants, self._known = True, [], Trace()


class Modules:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.histories: dict[object, ModuleHistory] = {}  # by its id, with any transforms
        self.credit: float = tuning.MODULE_CREDIT  # for recordings, in calls whose Python is saved
        self.is_within_one = False  # that is or may yet be replayed, though not in this call

    def history_of(self, owner: object, transforms: tuple[int, ...]) -> ModuleHistory | None:
        key = (id(owner), transforms) if transforms else id(owner)
        history, queue = self.histories.get(key), self._queue
        if history is not None and history.is_given_up:
            return None
        is_plain = state.stack.is_empty and not state.skips_function_subclasses
        if not (is_plain and get_ident() == queue.owner != queue.flusher):
            return None
        if anomaly.mode.enabled or _is_watched() or VERSION not in CHECKED_VERSIONS:
            return None
        if history is None:
            histories = self.histories
            alive = weakref.ref(owner, lambda _: histories.pop(key, None))
            history = histories[key] = ModuleHistory(self, queue, alive)
        return history
