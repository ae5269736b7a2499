"""One recorded call: the state that it started from, its graph and its effects."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._backends.cpu.executable import executable_for
from rushlight._compiler.capture.effects import Before, Effects
from rushlight._compiler.capture.guards.cells import Cell, Guard, Read, Test
from rushlight._compiler.capture.guards.tracing import Names, Trace
from rushlight._compiler.capture.guards.walk import Walk, walk
from rushlight._compiler.capture.recorder import Recorder
from rushlight._compiler.capture.refusal import Refusal
from rushlight._compiler.executable import Executable
from rushlight.autograd import anomaly
from rushlight.core import dtypes, simulation
from rushlight.core.state import settings, state

Call = tuple[Any, ...]
FAILED = object()


def describe_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """The arguments, and the modes that a call's outcome depends on."""
    return (
        args,
        kwargs,
        state.grad_enabled,
        state.inference,
        dtypes.default.floating,
        anomaly.mode.enabled,
        state.default_device,
        state.cuda_index,
        len(simulation.gpus),
        settings.changes,
    )


class Observation:
    """Runs a call eagerly while it is traced and recorded. Nothing about that call changes."""

    def __init__(self, function: Callable[..., Any], call: Call, known: Trace) -> None:
        self.trace = Trace()
        self.walk_refusal: Refusal | None = None
        self._known, self._walk = known, None
        try:
            self._walk = walk(function, call, Names(known))
        except Refusal as refusal:
            self.walk_refusal = Refusal(refusal.reason, refusal.place)  # without its frames
        tensors = self._walk.tensors if self._walk else []
        self._recorder = recorder = Recorder([cell.value for cell in tensors])
        self._before = [Before.of(cell, recorder) for cell in tensors]
        recorder.refusal = self.walk_refusal
        state.recorder = recorder
        state.watchers += 1
        try:
            self.result = self.trace.run(function, *call[:2])
        except BaseException:
            recorder.close()
            raise
        finally:
            state.watchers -= 1
            state.recorder = None
        if describe_call((), {})[2:] != call[2:]:
            recorder.refuse("leaves the grad mode or the current device changed")

    @property
    def may_replay(self) -> bool:
        return self._recorder.refusal is None and self._known.covers(self.trace)

    @property
    def handles_errors(self) -> bool:
        return self._recorder.has_met_error

    def discard(self) -> None:
        self._recorder.close()

    def variant(self) -> Variant | None:
        """None if the call ran lines that the walk did not know of. Raises `Refusal`."""
        try:
            if self._walk is not None and not self._known.covers(self.trace):
                return None
            if self._recorder.refusal is None:
                assert self._walk is not None
                return Variant(self._walk, self._recorder, self._before, self.result, self._known)
            raise Refusal(self._recorder.refusal.reason, self._recorder.refusal.place)
        finally:
            self._recorder.close()


class Variant:
    def __init__(
        self, walked: Walk, recorder: Recorder, before: list[Before], result: Any, known: Trace
    ) -> None:
        self.known = known
        first: dict[int, Cell] = {}
        for each in before:
            if each.storage in recorder.anchored:
                offset = walked.add(Read.ATTRIBUTE, each.cell, "_offset", ".storage_offset()")
                offset.require(Test.EQUAL, each.offset)
            if each.buffer is not None and each.buffer.origin is not None:
                array = walked.add(Read.ATTRIBUTE, each.cell, "_array", ".data_ptr()")
                array.require(Test.PLACE, each.buffer.origin.index, each.start)
                if not each.start:
                    first[array.expected] = array
        self._input_count = len(first)
        effects = Effects(walked, recorder, before, [first[index] for index in range(len(first))])
        self._apply, self._source = effects.function(result)
        if recorder.refusal is not None:
            raise Refusal(recorder.refusal.reason, recorder.refusal.place)
        self.constants = effects.constants
        # A table that the call made for itself has no cell, and its numbers cannot change.
        self._live = []
        for table, key, position in recorder.live_numbers:
            cell = walked.cell_of.get(id(table))
            self._live.append((effects.export(cell) if cell else {key: table[key]}, key, position))
        self._graph = recorder.finish(effects.outputs)
        sizes = [
            (each.origin.nbytes, each.value is not each.origin)
            for each in recorder.inputs
            if each.origin
        ]
        self.guard = Guard(walked.cells, sizes, effects.exports)
        self.executable: Executable | None = None
        self.waits = 0  # calls that matched before it was built
        self._building = threading.Lock()

    def describe(self) -> str:
        """Equal for two recordings that would replay alike."""
        numbers = [each for each in self.constants if isinstance(each, (int, float, complex, str))]
        return f"{self._graph}\n{self._source}\n{numbers}"

    def replay(self, found: list[Any]) -> Any:
        """The call's result, or `FAILED`, with nothing changed, if a check on values fails."""
        arrays = found[: self._input_count]
        for source, key, position in self._live:
            setting = (found[source] if isinstance(source, int) else source)[key]
            arrays.append(np.array(setting if position is None else setting[position], np.float64))
        outputs = (self.executable or self.build()).run(arrays)
        return FAILED if outputs is None else self._apply(found, outputs)

    def build(self) -> Executable:
        """Only a recording that is needed a second time is worth building."""
        with self._building:
            if self.executable is None:
                self.executable = executable_for(self._graph)
        return self.executable
