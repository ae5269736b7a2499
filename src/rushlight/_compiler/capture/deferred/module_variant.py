"""A recording of a module's call, whose replay is one entry of the log and leaves a lazy tape."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.early_calls import EarlyCalls, Known
from rushlight._compiler.capture.deferred.lazy_tape import LazyTape
from rushlight._compiler.capture.deferred.repeated import RepeatedCalls, can_wait
from rushlight._compiler.capture.effects import Effects
from rushlight._compiler.capture.guards.tracing import Trace
from rushlight._compiler.capture.guards.walk import Walk
from rushlight._compiler.capture.history import History
from rushlight._compiler.capture.recorder import Buffer
from rushlight._compiler.capture.refusal import Refusal
from rushlight._compiler.capture.tape_record import NotRepeatable, Slot, TapeRecord
from rushlight._compiler.capture.variant import FAILED, Match, Recording, TracedCall, Variant
from rushlight._compiler.executable import generators_of
from rushlight._compiler.ir.graph import Input, Value, windows_of
from rushlight._core import deferral, hardware
from rushlight._core.devices import CPU
from rushlight._core.patterns import Substitution
from rushlight._core.state import state
from rushlight._core.symbolic import is_same
from rushlight._core.tensor import Tensor, is_plain_class
from rushlight.autograd._nodes import Node

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue


class _Results(list[Tensor]):
    """What the effects are given: the graph's outputs, and a way to make the tape."""

    __slots__ = ("first", "queue", "sizes")
    queue: Queue
    first: int
    sizes: tuple[int, ...]

    def tape(self, record: TapeRecord, ends: list[Node], operands: Sequence[Tensor]) -> LazyTape:
        segment = self.queue.segment
        entry = segment, self.first, list(map(segment.code_of, operands))
        return LazyTape(record, [*ends], (self.sizes, []), operands, entry, self.queue.lock)


class _QueuedEffects(Effects):
    record: TapeRecord | None = None

    @functools.cached_property
    def early(self) -> EarlyCalls:
        return EarlyCalls(self._recorder.builder.graph)

    @functools.cached_property
    def calls(self) -> RepeatedCalls:
        return RepeatedCalls(self.early.late, self.early.operands, self.early.symbols)

    def _history(self) -> History:
        return _LazyHistory(self, self._recorder.first_sequence)

    def _output(self, given: str, buffer: Buffer, tensor: Tensor) -> str:
        kind = type(tensor)
        return given if is_plain_class(kind) else f"alias({given}, {self.constant(kind)})"

    def slot_of(self, operands: dict[str, int], tensor: Tensor) -> Slot:
        """Where a saved tensor is. `operands` gathers the expressions for those that it names."""
        (buffer, offset), spec = self._recorder.locate(tensor), tensor._spec_
        if id(tensor) in self.inputs or buffer is None:
            name = self.tensor(tensor) if id(tensor) in self.inputs else self.elements(tensor)
            return Slot(operands.setdefault(name, len(operands)), None, 0, spec, True)
        if buffer not in self._owners and buffer.value in self.calls.serials:
            return Slot(self.calls.serials[buffer.value], buffer.spec, offset, spec)
        owner, offset, shares = self.owner_of(tensor)
        # Never the owner itself, which may get the tape as its history, or be given other data.
        name = f"alias({owner})" if shares else self.elements(tensor)
        return Slot(operands.setdefault(name, len(operands)), None, offset if shares else 0, spec)


class _LazyHistory(History):
    _out: _QueuedEffects

    def _make_nodes(self) -> None:
        out, operands = self._out, dict[str, int]()
        if any(each._grad is not None for each in out.tensors):
            raise Refusal("leaves a gradient on a tensor that it made")
        shown = dict.fromkeys(each._node_ for each in out.tensors if each._node_ is not None)
        ends = self._ends_under(list(shown))
        if not (roots := [node for node in shown if node not in ends]):
            return
        addresses = {node: (at, None) for at, node in enumerate(ends)}
        try:
            record = TapeRecord(roots, addresses, functools.partial(out.slot_of, operands))
        except NotRepeatable:
            raise Refusal("leaves a hook, a custom function or a stale value on its tape") from None
        if any(node.name() == "CopySlices" or hasattr(node, "index") for node in roots):
            raise Refusal("returns a piece of a split, or what it wrote through a view")
        edges, out.record = [self._edge(ends[at]) for at in record.neighbours], record
        arguments = f"{out.constant(record)}, [{', '.join(edges)}], [{', '.join(operands)}]"
        tape = out.define(f"arrays.tape({arguments})")
        for node, at in zip(roots, record.roots, strict=True):
            self._nodes[node] = out.define(f"{tape}.result({at}, {out.constant(node.spec)})")

    def _ends_under(self, nodes: list[Node]) -> list[Node]:
        """The inputs' nodes and the new leaves that these lead to."""
        ends, seen = [], set(nodes)
        for node in nodes:  # which grows meanwhile
            if self._is_input_node(node):
                ends.append(node)
            elif node.sequence < self._first_sequence:
                raise Refusal("returns a tensor whose history none of its variables lead to")
            elif node.is_leaf:
                self._copy(node, self._saved_by(node))
                ends.append(node)
            else:
                nodes += (new := [x for x in dict.fromkeys(node.edges) if x and x not in seen])
                seen.update(new)
        return ends


class ModuleVariant(Variant):
    def __init__(self, walked: Walk, recording: Recording, known: Trace) -> None:
        effects, graph = recording.effects, recording.graph
        assert isinstance(effects, _QueuedEffects)
        self._early, self.calls, self.record = effects.early, effects.calls, effects.record
        # A simulated GPU must count every result.
        if recording.recorder.live_numbers or graph.devices() - hardware.devices - {CPU}:
            raise Refusal("steps an optimizer, or uses a simulated GPU")
        used = {window.value for value in graph.values for window in windows_of(value)}
        self._inputs: dict[Value | None, int] = {}  # the guard's cell for a tensor that covers each
        for each in recording.before:
            origin = each.buffer and each.buffer.origin
            if origin and origin in used and is_same(origin.nbytes, each.spec.span):
                self._inputs[origin] = effects.export(each.cell)
        if any(isinstance(value, Input) and value not in self._inputs for value in used):
            raise Refusal("takes tensors that partly overlap")
        self._outputs = [(x, self.calls.serials.get(x), spec) for x, spec in graph.outputs]
        self._early.plan([value for value, _ in graph.outputs])
        self.calls.gives_integers = any(
            serial is not None and not spec.dtype._differentiable
            for _, serial, spec in self._outputs
        )
        self._generators = generators_of(graph)
        if recording.sizes and len(recording.sizes.names()) > tuning.MAX_MODULE_SYMBOLS:
            raise Refusal("is given many sizes that change")
        if len(walked.cells) > tuning.MAX_CELLS_PER_CALL * len(graph.values):
            raise Refusal("reads so much Python data that its guard would be slower")
        super().__init__(walked, recording, known)

    def enqueue(self, match: Match, queue: Queue) -> object:
        """The call's result, or `FAILED` if it must run after all. Nothing has changed then."""
        if len(queue.segment.log) > queue.segment.limit:
            queue.cut_before(self.calls, state.grad_enabled and self.record is not None)
        known: Known = {value: match.cells[at] for value, at in self._inputs.items()}
        sizes, early = Substitution(match.sizes.values), self._early
        streams = [each._snapshot() for each in self._generators]
        try:
            fits = early.run(known, sizes, queue) and early.indices_pass(known, sizes, queue)
        except Exception:  # the plain call will raise it, at its line
            fits = False
        result = self._logged(match, known, sizes, queue) if fits else FAILED
        if result is FAILED:
            for generator, stream in zip(self._generators, streams, strict=True):
                generator._restore(stream)
        return result

    def _logged(self, match: Match, known: Known, sizes: Substitution, queue: Queue) -> object:
        operands, calls = list(map(known.__getitem__, self._early.operands)), self.calls
        results, values = _Results(), tuple(sizes.values)
        with queue.signals, queue.lock:
            if (segment := queue.segment).is_closed or not (deferral.queue and can_wait(operands)):
                return FAILED
            first = calls.add_to(segment, operands, values)
            results.queue, results.first, results.sizes = queue, first, values
            results += [
                known[value]
                if serial is None
                else segment.new_result(first + serial, sizes.of(spec))
                for value, serial, spec in self._outputs
            ]
            return self._apply(match.cells, results, sizes)


class TracedModuleCall(TracedCall):
    effects = _QueuedEffects

    def _variant(self, walked: Walk, recording: Recording) -> ModuleVariant:
        return ModuleVariant(walked, recording, self._known)
