"""Replays backward passes that recur: each is one entry in the log, and runs none of its rules.

A rule never reads a value. So the calls of a pass follow from the form of the tape, and are learned
by running the engine once on a copy of it, whose sizes and numbers are symbols where they vary.
This serves `backward` and `grad`. With `create_graph`, the pass leaves a `LazyTape`.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.lazy_tape import GradientNode, LazyTape
from rushlight._compiler.capture.deferred.log import Repeat
from rushlight._compiler.capture.deferred.repeated import RepeatedCalls
from rushlight._compiler.capture.deferred.safety import has_no_effect
from rushlight._compiler.capture.deferred.stages import Stages, stages_of
from rushlight._compiler.capture.deferred.tape_copy import TapeCopy
from rushlight._compiler.capture.deferred.tape_signature import Seeds, TapeSignature
from rushlight._compiler.capture.generalization import Examples, Template
from rushlight._compiler.capture.recorder import SymbolicRecorder
from rushlight._compiler.capture.tape_record import NeedsPython, NotRepeatable, Slot, TapeRecord
from rushlight._compiler.ir.graph import Call, Input, Store
from rushlight._core import deferral, hardware
from rushlight._core.deferral import Engine
from rushlight._core.devices import CPU
from rushlight._core.patterns import Substitution
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.symbolic import UNCOMPUTABLE
from rushlight._core.tensor import Tensor
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import Node, adopt, as_grad
from rushlight.autograd.grad_mode import no_grad

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue


class _Form:
    """What is known of the tapes of one form."""

    def __init__(self) -> None:
        self.passes: list[_Pass] = []
        self.examples = Examples()
        self.numbers: list[float] = []  # of the last tape that no pass fitted
        self.varying: set[int] = set()  # among those
        self.misses = 0
        self.is_repeatable = False  # whether all the engine's calls were queued, when it last ran

    def note_miss(self, signature: TapeSignature) -> bool:
        """Whether to learn a pass now. If that keeps being in vain, it is done ever more seldom."""
        pairs = enumerate(zip(self.numbers, signature.numbers, strict=False))
        self.varying.update(at for at, (old, new) in pairs if old != new and type(new) is not bool)
        self.numbers, self.misses = signature.numbers, self.misses + 1
        self.examples.note(signature.sizes)
        return self.is_repeatable and (
            self.misses <= tuning.PASS_ATTEMPTS or self.misses.bit_count() == 1
        )


class _Mode(NamedTuple):
    is_for_leaves: bool  # as `backward` is
    create_graph: bool = False
    is_strict: bool = False  # whether a target that is not reached is an error


class _Pass:
    """The calls that the engine makes on the tapes of one form."""

    def __init__(self, signature: TapeSignature, form: _Form, mode: _Mode) -> None:
        """Raises `NotRepeatable` if its calls are not all of the kind that the queue takes."""
        self.template = Template(form.examples.rows)
        copy = TapeCopy(signature, self.template, form.varying)
        (gradients, roots), recorder = copy.gradients(*mode[:2]), copy.recorder
        results = [each if each is None else recorder.locate(each)[0] for each in gradients]
        graph = recorder.builder.graph
        if any(each is not None and not each._spec_.numel for each in gradients):
            raise NotRepeatable
        empty = [x for x in graph.calls() if not x.plan.spec.numel and has_no_effect(x.plan)]
        graph.values = [value for value in graph.values if value not in empty]
        is_plain = all(isinstance(value, (Input, Call, Store)) for value in graph.values)
        # A simulated GPU must count every result.
        is_counted = graph.devices() - hardware.devices - {CPU}
        if recorder.refusal or recorder.anchored or is_counted or not is_plain:
            raise NotRepeatable
        self.free, self._fixed = copy.free, self._blanked(signature.numbers, copy.free)
        made = [value for value in graph.values if isinstance(value, Call | Store)]
        inputs = [value for value in graph.values if isinstance(value, Input)]
        self.calls = RepeatedCalls(made, inputs, self.template.symbols)
        self.gradients = [self.calls.serials[each.value] if each else None for each in results]
        self._specs = [each.spec if each else None for each in results]
        self._last_specs: tuple[Sequence[int] | None, list[Spec | None]] = None, []
        spent = defaultdict[int, list[int | None]](list)
        for at, inner in copy.spent(mode.is_for_leaves):
            spent[at].append(inner)
        self.spent_nodes = [at for at, inner in spent.items() if inner == [None]]
        self.spent_lazily = [
            (at, frozenset(y for y in x if y is not None)) for at, x in spent.items() if x != [None]
        ]
        self.record = None
        if any(roots):
            if any(isinstance(value, Store) for value in graph.values):
                raise NotRepeatable
            self.record = TapeRecord(roots, copy.addresses, lambda x: self._slot(recorder, x))
        self._last: tuple[bytes | None, list[int] | None] = None, None
        recorder.close()

    def _slot(self, recorder: SymbolicRecorder, tensor: Tensor) -> Slot:
        buffer, offset = recorder.locate(tensor)
        if buffer is None:
            raise NotRepeatable
        if isinstance(buffer.value, Input):
            return Slot(buffer.value.index, None, offset, tensor._spec_)
        return Slot(self.calls.serials[buffer.value], buffer.spec, offset, tensor._spec_)

    def specs_at(self, sizes: Sequence[int]) -> list[Spec | None]:
        """Those of the gradients."""
        if sizes != self._last_specs[0]:
            self._last_specs = sizes, Substitution(sizes).of(self._specs)
        return self._last_specs[1]

    @staticmethod
    def _blanked(numbers: list[float], free: list[int]) -> list[float]:
        numbers = numbers.copy()
        for position in free:
            numbers[position] = 0
        return numbers

    def bind(self, signature: TapeSignature) -> tuple[tuple[int, ...], list[float]] | None:
        """The values of its sizes' symbols, and its calls' numbers, if it is this tape's pass."""
        if signature.sizes != self._last[0]:
            self._last = signature.sizes, self.template.bind(signature.sizes)
        sizes = self._last[1]
        if sizes is None or self._blanked(signature.numbers, self.free) != self._fixed:
            return None
        values = [*sizes, *map(signature.numbers.__getitem__, self.free)]
        return (
            (tuple(sizes), self.calls.numbers(*values))
            if self.template.symbols.admit(values)
            else None
        )


class Passes:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._forms: dict[tuple[Hashable, ...], _Form] = {}

    def _signature(
        self,
        seeds: Seeds,
        mode: _Mode,
        targets: Sequence[Node] = (),
        stage: Collection[object] = (),
    ) -> TapeSignature | None:
        """Raises `NeedsPython`."""
        if not state.stack.is_empty or state.inference or anomaly.mode.enabled:
            return None
        if deferral.queue is None:  # a read in an earlier stage has begun a pause
            return None
        try:
            return TapeSignature(seeds, self._queue.segment, targets, mode.create_graph, stage)
        except NeedsPython:
            raise
        except NotRepeatable:
            return None

    def _form_of(self, signature: TapeSignature, mode: _Mode) -> _Form:
        key = mode, signature.form
        form = self._forms.get(key) or self._forms.setdefault(key, _Form())
        if len(self._forms) > tuning.MAX_TAPE_FORMS:
            del self._forms[min(self._forms, key=lambda key: bool(self._forms[key].passes))]
        return form

    def backward(self, seeds: Seeds, releases: bool, by_the_engine: Engine[None]) -> None:
        stages = None
        try:
            signature = self._signature(seeds, mode := _Mode(is_for_leaves=True))
        except NeedsPython:
            signature, stages = None, self._stages(seeds, None, releases, create_graph=False)
        if signature is None:
            return by_the_engine(stages)
        form = self._form_of(signature, mode)
        with no_grad():
            if (gradients := self._repeated(form, signature, mode, releases)) is None:
                gradients = self._by_the_engine(form, signature, releases)
            for (_, tensor), gradient in zip(signature.leaves, gradients, strict=True):
                if gradient is not None:
                    adopt(tensor, gradient)

    def grad(
        self,
        seeds: Seeds,
        targets: list[Node],
        options: tuple[bool, bool, bool],
        by_the_engine: Engine[dict[Node, Tensor]],
    ) -> dict[Node, Tensor]:
        releases, create_graph, is_strict = options
        if create_graph and releases:
            return by_the_engine()
        stages = form = None
        try:
            outcome = self._gradients(
                seeds, targets, _Mode(False, create_graph, is_strict), releases
            )
        except NeedsPython:
            stages = self._stages(seeds, targets, releases, create_graph)
        else:
            if isinstance(outcome, list):
                return {x: y for x, y in zip(targets, outcome, strict=True) if y is not None}
            form = outcome
        with self._watching(form):
            return by_the_engine(stages)

    def _gradients(
        self,
        seeds: Seeds,
        targets: Sequence[Node],
        mode: _Mode,
        releases: bool,
        stage: Collection[object] = (),
    ) -> list[Tensor | None] | _Form | None:
        """Those from a record; or else the tape's form, if it may get one."""
        signature = self._signature(seeds, mode, targets, stage)
        if not signature or (len(signature.nodes) < tuning.MIN_REPEATED and not signature.is_lazy):
            return None
        form = self._form_of(signature, mode)
        return self._repeated(form, signature, mode, releases) or form

    @contextlib.contextmanager
    def _watching(self, form: _Form | None) -> Iterator[None]:
        """Around the engine's run on a tape of this form."""
        unqueued = self._queue.unqueued
        yield
        if form is not None:
            form.is_repeatable = unqueued == self._queue.unqueued

    def _stages(
        self, seeds: Seeds, targets: list[Node] | None, releases: bool, create_graph: bool
    ) -> Stages | None:
        def repeat(
            seeds: Seeds, ends: list[Node], stage: Collection[object]
        ) -> list[Tensor | None] | contextlib.AbstractContextManager[None]:
            try:
                outcome = self._gradients(seeds, ends, _Mode(False, create_graph), releases, stage)
            except NeedsPython:  # an earlier stage has added a hook
                outcome = None
            return outcome if isinstance(outcome, list) else self._watching(outcome)

        return stages_of(seeds, targets, repeat)

    def _candidates(self, form: _Form, signature: TapeSignature, mode: _Mode) -> Iterator[_Pass]:
        yield from form.passes
        if form.note_miss(signature):
            try:
                learned = _Pass(signature, form, mode)
            except (NotRepeatable, *UNCOMPUTABLE):  # the engine will meet the error, if it is one
                return
            if signature.is_outdated:
                return
            form.passes = [learned, *form.passes][: tuning.MAX_PASSES_PER_FORM]
            yield learned

    def _repeated(
        self, form: _Form, signature: TapeSignature, mode: _Mode, releases: bool
    ) -> list[Tensor | None] | None:
        bound = ((each, each.bind(signature)) for each in self._candidates(form, signature, mode))
        known, values = next((pair for pair in bound if pair[1]), (None, None))
        if known is None or values is None:
            return None
        segment, nodes, (sizes, numbers) = signature.segment, signature.nodes, values
        with self._queue.signals, self._queue.lock:
            if segment.is_closed:  # by another thread
                return None
            first = segment.add(Repeat(known.calls, sizes), numbers, signature.codes)
            gradients = [
                None if serial is None or spec is None else segment.new_result(first + serial, spec)
                for serial, spec in zip(known.gradients, known.specs_at(sizes), strict=True)
            ]
            if (record := known.record) is not None:
                tape = LazyTape(
                    record,
                    [nodes[at] for at in record.neighbours],
                    (sizes, [signature.numbers[at] for at in known.free]),
                    signature.operands,
                    (segment, first, signature.codes),
                    self._queue.lock,
                )
                for gradient, root in zip(gradients, record.roots, strict=True):
                    if gradient is not None and root is not None:
                        gradient._node_ = GradientNode(tape, root, gradient._spec_)
            if releases:
                for at in known.spent_nodes:
                    nodes[at].saved = None
                for at, positions in known.spent_lazily:
                    nodes[at].release(positions)
        return gradients

    def _by_the_engine(
        self, form: _Form, signature: TapeSignature, releases: bool
    ) -> list[Tensor | None]:
        leaves = [leaf for leaf, _ in signature.leaves]
        signature.operands.clear()  # so that saved tensors are freed on the way
        with self._watching(form):
            found = engine.gradients_of_leaves(leaves, signature.seeds, not releases)
            gradients = [
                as_grad(x._spec_, found[leaf]) if leaf in found else None
                for leaf, x in signature.leaves
            ]
        for node in engine.reachable(dict(signature.seeds), -1) if releases else ():
            node.release()
        return gradients
