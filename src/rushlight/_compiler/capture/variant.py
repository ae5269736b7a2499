"""One recorded call: the state that it started from, its graph and its effects."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._compiler import tuning
from rushlight._compiler.cache import BuildCandidate, saving_of
from rushlight._compiler.capture.dynamic import (
    DynamicSizes,
    Key,
    SizeHistory,
    sizes_of,
    symbolic_int,
    symbolic_len,
)
from rushlight._compiler.capture.effects import Effects, InputState
from rushlight._compiler.capture.guards.cells import Cell, Guard, Read, Test, place
from rushlight._compiler.capture.guards.tracing import Divergence, Names, Trace
from rushlight._compiler.capture.guards.walk import Walk, walk
from rushlight._compiler.capture.recorder import Recorder, SymbolicRecorder
from rushlight._compiler.capture.refusal import Refusal, place_of_error
from rushlight._compiler.capture.snapshot import Snapshot
from rushlight._compiler.executable import NO_SIZES, Run, Runnable
from rushlight._compiler.ir.graph import Graph, SizeRead, windows_of
from rushlight._core import dtypes, gpus, relocation
from rushlight._core.geometry import Size
from rushlight._core.interpreters import Execution
from rushlight._core.patterns import Substitution
from rushlight._core.state import pop, push, settings, state
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Storage, Tensor
from rushlight.autograd import _anomaly as anomaly

Call = tuple[Any, ...]  # the arguments, the keyword arguments and the modes; see `describe_call`
FAILED, STALE = object(), object()


def describe_call(args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
    """The arguments, and the modes that a call's outcome depends on."""
    return (
        args,
        kwargs,
        state.grad_enabled,
        state.inference,
        dtypes.default.floating,
        anomaly.mode.enabled,
        state.default_device,
        bool(state.outer_devices),
        state.cuda_index,
        len(gpus.registered),
        settings.changes,
    )


def _recorded(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: dict[str, object],
    recorder: Recorder,
    trace: Trace,
) -> object:
    push(Execution(recorder))
    try:
        return trace.run(function, args, kwargs)
    except BaseException:
        recorder.close()
        raise
    finally:
        pop(Execution.rank)


def _overlap(arrays: list[Array], storages: list[Storage | None]) -> bool:
    """Whether an array shares memory with a storage: a replay would miss what NumPy does to it."""
    shared = [each.memory for each in storages if each is not None and each.is_external]
    return any(np.may_share_memory(array, memory) for array in arrays for memory in shared)


class Description(NamedTuple):
    graph: Graph
    source: str  # of the effects
    constants: list[object]

    def at(self, sizes: Substitution) -> str:
        """Equal for two recordings that would replay alike."""
        kinds = int, float, complex, str, Size
        numbers = [sizes.of(each) for each in self.constants if isinstance(each, kinds)]
        return f"{self.graph.listing(sizes)}\n{self.source}\n{numbers}"


class Recording:
    """A call's graph and effects, taken as it ends. Raises `Refusal`."""

    def __init__(
        self,
        walked: Walk,
        recorder: Recorder,
        before: list[InputState],
        result: object,
        kind: type[Effects],
    ) -> None:
        self.effects = effects = kind(walked, recorder, before)
        if recorder.refusal is None:
            self.apply, source = effects.function(result)
        if recorder.refusal is not None:
            raise Refusal(recorder.refusal.reason, recorder.refusal.place)
        self.recorder, self.before = recorder, before
        inputs = [each.cell.value for each in before]
        self.may_copy_indexed = recorder.tensor_indices.may_be_copies(
            inputs, effects.visible.values()
        )
        self.graph, self.anchored = recorder.finish(effects.outputs), set(recorder.anchored)
        self.description = Description(self.graph, source, effects.constants)
        self.sizes: DynamicSizes | None = None
        touched = {window.value for value in self.graph.values for window in windows_of(value)}
        self.used = [each for each in before if each.buffer and each.buffer.origin in touched]
        for cell in walked.arrays:
            if _overlap([cell.value], [each.storage for each in self.used]):
                reason = f"uses the NumPy array `{cell.name}`, and a tensor that shares its memory"
                raise Refusal(reason, cell.place)


class TracedCall:
    """Runs a call eagerly while it is traced and recorded. Nothing about that call changes."""

    effects = Effects

    def __init__(
        self, function: Callable[..., object], call: Call, known: Trace, history: SizeHistory
    ) -> None:
        self.trace, self._index_views = Trace(), True
        self.walk_refusal: Refusal | None = None
        self._function, self._call, self._known, self._history = function, call, known, history
        self._walk: Walk | None = None
        try:
            self._walk = walk(function, call, Names(known))
            self._leaves, self._start = history.note(self._walk), Snapshot(self._walk)
        except Refusal as refusal:
            self.walk_refusal = Refusal(refusal.reason, refusal.place)  # without its frames
        except Exception as error:  # from an object that does not bear being looked at
            self._walk, self.walk_refusal = None, Refusal(f"cannot be guarded ({error!r})")
        tensors = self._walk.tensors if self._walk else []
        self._recorder = recorder = Recorder([cell.value for cell in tensors])
        self._before = [InputState.of(cell, recorder) for cell in tensors]
        recorder.refusal = self.walk_refusal
        self.result = _recorded(function, call[0], call[1], recorder, self.trace)
        if describe_call((), {})[2:] != call[2:]:
            recorder.refuse("leaves the grad mode or the current device changed")

    @property
    def may_replay(self) -> bool:
        return self._recorder.refusal is None and self._known.covers(self.trace)

    def discard(self) -> None:
        self._recorder.close()

    def recording(self) -> Recording | None:
        """None if the call ran lines that the walk did not know of. Raises `Refusal`."""
        try:
            if self._walk is None:
                assert self.walk_refusal is not None
                raise Refusal(self.walk_refusal.reason, self.walk_refusal.place)
            if not self._known.covers(self.trace):
                return None
            recording = Recording(
                self._walk, self._recorder, self._before, self.result, self.effects
            )
        finally:
            self._recorder.close()
        if recording.may_copy_indexed:
            with contextlib.suppress(Refusal):
                recording, self._index_views = self._again(None, index_views=False), False
        return recording

    def variant(self) -> Variant | None:
        """The recording with its guard, and with symbols for the sizes that change."""
        if (literal := self.recording()) is None:
            return None
        assert self._walk is not None
        return self._variant(self._walk, self._generalized(literal) or literal)

    def _variant(self, walked: Walk, recording: Recording) -> Variant:
        return Variant(walked, recording, self._known)

    def _generalized(self, literal: Recording) -> Recording | None:
        """Record again with symbolic sizes. One that gets pinned is made a number again."""
        reads_sizes = any(isinstance(value, SizeRead) for value in literal.graph.values)
        fixed: set[tuple[Key, int]] = set()
        while sizes := self._history.guess(self._leaves, fixed):
            if not (sizes.template.symbols.order or reads_sizes):
                return None
            try:
                recording = self._again(sizes, self._index_views, literal.description)
            except Refusal as refusal:
                self._history.note_failure(Refusal(refusal.reason, refusal.place))
                return None
            if not (pinned := self._history.learn(sizes)):
                return recording
            fixed |= pinned
        return None

    def _again(
        self, sizes: DynamicSizes | None, index_views: bool, expected: Description | None = None
    ) -> Recording:
        """Runs the call's Python again from where it started, with no kernel, and undoes that.

        The real call has shown that these lines change nothing but where tensors are kept.
        """
        walked, trace = self._walk, Trace()
        assert walked is not None
        modes, trace.limit = vars(state).copy(), self.trace
        symbols, given = sizes.template.symbols if sizes else None, self._call[0]
        exposure = sizes.exposed(walked, given) if sizes else contextlib.nullcontext(given)
        try:
            with self._start.rewound(), exposure as args:
                tensors = [cell.value for cell in walked.tensors]
                recorder = SymbolicRecorder(tensors, symbols, self._recorder)
                recorder.tensor_indices.are_views = index_views
                before = [InputState.of(cell, recorder) for cell in walked.tensors]
                with symbolic_len(), symbolic_int(self._recorder.converting.values()):
                    result = _recorded(self._function, args, self._call[1], recorder, trace)
                self._start.is_cut_short = False
                with contextlib.closing(recorder):
                    recording = Recording(walked, recorder, before, result, self.effects)
            hints = Substitution(symbols.hints if symbols else ())
            if expected and recording.description.at(hints) != expected.at(NO_SIZES):
                raise Refusal("does something else when a size is not a plain `int`")
        except Divergence as divergence:
            reason = "runs other lines when a size is not a plain `int`"
            raise Refusal(reason, divergence.args[0]) from None
        except Refusal:
            raise
        except Exception as error:
            reason = f"cannot take a size that changes ({type(error).__name__}: {error})"
            raise Refusal(reason, place_of_error(error)) from None
        finally:
            vars(state).update(modes)
        recording.sizes = sizes
        return recording


class Match(NamedTuple):
    """What a guard found in a call that may be replayed."""

    cells: list[Any]  # the values of those that are exported
    sizes: Substitution
    moves: int  # `relocation.moves` from before the arrays were read


class Variant:
    def __init__(self, walked: Walk, recording: Recording, known: Trace) -> None:
        self.known, effects, recorder = known, recording.effects, recording.recorder
        first: dict[int, Cell] = {}
        for each in recording.before:
            if each.storage in recording.anchored:
                offset = walked.add(Read.ATTRIBUTE, each.cell, "_offset_", ".storage_offset()")
                offset.require(Test.EQUAL, each.offset)
            if each.buffer is not None and (origin := each.buffer.origin) is not None:
                array = walked.add(Read.ATTRIBUTE, each.cell, "_array_", ".data_ptr()")
                array.require(Test.PLACE, place(origin.index, each.spec.dtype.itemsize), each.start)
                if not each.start:
                    first[origin.index] = array
        # A table that the call made for itself has no cell, and its numbers cannot change.
        self._live = []
        for table, key, position in recorder.live_numbers:
            cell = walked.cell_of.get(id(table))
            self._live.append((effects.export(cell) if cell else {key: table[key]}, key, position))
        self._accumulated = [
            effects.export(x.cell) for x in recording.before if x.node in recorder.accumulated
        ]
        self._arrays = [effects.export(cell) for cell in walked.arrays]
        self._storages = [
            effects.export(walked.add(Read.ATTRIBUTE, each.cell, "_storage_"))
            for each in (recording.used if walked.arrays else ())
        ]
        self._template = recording.sizes and recording.sizes.template
        leaves = recording.sizes.loosen(walked) if recording.sizes else []
        self._leaves = slice(len(effects.exports), len(effects.exports) + len(leaves))
        exports = [*effects.exports, *leaves, *(first[index] for index in range(len(first)))]
        self.graph = graph = recording.graph
        self.symbol_names = recording.sizes.names() if recording.sizes else []
        self.symbol_names += [f"read at {file}:{line}" for file, line in recorder.size_places]
        written = [each.origin in graph.commits for each in recorder.inputs]
        self.guard = Guard(walked.cells, written, exports)
        self._apply, self.description = recording.apply, recording.description
        self.read_places = recorder.read_places  # the lines where it reads values
        specs = [call.plan.spec for call in graph.calls()]
        nbytes = sum(hint(spec.span) for spec in specs)
        self.candidate = BuildCandidate(
            len(specs), saving_of((1 + tuning.PYTHON_PER_CALL) * len(specs), nbytes)
        )
        self.executable: Runnable | None = None
        self.building = threading.Lock()
        self.replays = self.failures = 0
        self._misfit: bytes | None = None  # the sizes, if only they failed the last match

    def match(self, call: Call) -> Match | None:
        """None unless the state is as it was, but for sizes that fit."""
        moves, found = relocation.moves, self.guard.check(call)
        if found is None or (
            self._arrays
            and _overlap([found[at] for at in self._arrays], [found[at] for at in self._storages])
        ):
            self._misfit = None
            return None
        if self._template is None:
            return Match(found, NO_SIZES, moves)
        values = self._template.bind(sizes := sizes_of(found[self._leaves]))
        self._misfit = sizes if values is None else None
        return None if values is None else Match(found, Substitution(values), moves)

    def accumulates_into(self, match: Match) -> list[Tensor]:
        return [match.cells[position] for position in self._accumulated]

    def last_difference(self) -> Refusal | None:
        """Why it did not match, unless that was the overlap between tensors."""
        if self._template and self._misfit is not None:
            where = self._template.broken_guard(self._misfit)
            return Refusal("meets sizes that its recording does not hold for", where)
        cell = self.guard.last_difference
        return Refusal(f"finds `{cell.name}` changed", cell.place) if cell else None

    def replay(self, match: Match) -> object:
        """The call's result. With nothing changed, it is `FAILED` if a check on values fails, and
        `STALE` if another thread may have moved a storage since the match.
        """
        (found, sizes, moves), numbers = match, []
        if relocation.moving or relocation.moves != moves:
            return STALE
        for source, key, position in self._live:
            setting = (found[source] if isinstance(source, int) else source)[key]
            numbers.append(setting if position is None else setting[position])
        assert self.executable is not None
        outputs = self.executable.run(found[self._leaves.stop :], run := Run(numbers, sizes))
        return FAILED if outputs is None else self._apply(found, outputs, run.sizes)


relocation.note_writers(Variant.replay)
