"""Replays backward passes that recur: each is one entry in the log, and runs none of its rules.

A rule never reads a value. So the calls of a pass follow from the form of the tape, and are learned
by running the engine once on a copy of it, whose sizes and numbers are symbols where they vary.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._compiler import tuning
from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.deferred.log import Code, Entry, Repeat, Shifted, Target, split
from rushlight._compiler.capture.deferred.segment import Segment
from rushlight._compiler.capture.deferred.tape_signature import NotRepeatable, Seeds, TapeSignature
from rushlight._compiler.capture.generalization import Examples, Template
from rushlight._compiler.capture.recorder import SymbolicRecorder
from rushlight._compiler.ir.graph import Call, Input, Store, Value, Window
from rushlight._core import hardware
from rushlight._core.devices import CPU
from rushlight._core.interpreters import Execution
from rushlight._core.patterns import Substitution, map_sizes
from rushlight._core.state import clean_state, push, state
from rushlight._core.symbolic import UNCOMPUTABLE, hint
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives import copies, pointwise
from rushlight._subclasses.overriding import overrides
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd import _engine as engine
from rushlight.autograd._tape import RESULT, PrimitiveNode, WriteThroughView
from rushlight.autograd.grad_mode import no_grad
from rushlight.autograd.graph import Node, adopt, as_grad, by_age, grad_spec

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue

# Their floats are symbols from the start, since a weight in the loss may change at any step.
_SCALINGS = (pointwise.mul, pointwise.div)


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


class _TapeCopy:
    """A copy of a tape, with symbols for its sizes and placeholders for its tensors."""

    def __init__(self, signature: TapeSignature, template: Template, varying: set[int]) -> None:
        self._symbols, self._varying = template.symbols, varying
        self.recorder = SymbolicRecorder([], template.symbols)
        self.free: list[int] = []  # the positions of the numbers that became symbols
        self._positions, sizes = itertools.count(), iter(template.sizes)
        self._sized = (map_sizes(each, lambda _: next(sizes)) for each in signature.sized)
        gradients = [self.recorder.new_input(next(self._sized)) for _ in signature.seeds]
        fields = {node: self._fields(node) for node in signature.nodes}
        nodes: dict[Node | None, Node] = {}
        for node in sorted(signature.nodes, key=by_age):
            make, *rest = fields[node]
            nodes[node] = make([nodes.get(edge) for edge in node.edges], *rest)
        self.seeds = [(nodes[x], g) for (x, _), g in zip(signature.seeds, gradients, strict=True)]
        self.leaves = [nodes[leaf] for leaf, _ in signature.leaves]

    def _fields(self, node: Node) -> tuple[Any, ...]:
        """What makes the copy of a node from its edges. It takes sizes in the signature's order."""
        if isinstance(node, WriteThroughView):
            return WriteThroughView, next(self._sized), next(self._sized)
        if not isinstance(node, PrimitiveNode):
            return Node, next(self._sized)
        plan, saved = next(self._sized), dict[int, tuple[object, None]]()
        spec = plan.spec if node.spec is node.plan.spec else next(self._sized)
        for position, (value, version) in (node.saved or {}).items():
            if version is None:
                saved[position] = self._number(value, plan.primitive in _SCALINGS), None
                continue
            usual, own = (
                x.spec if position == RESULT else x.operands[position] for x in (node.plan, plan)
            )
            saved[position] = (
                self.recorder.new_input(own if value._spec_ is usual else next(self._sized)),
                None,
            )
        return rebuild.primitive_node, spec, plan, node.recipe.needs_gradient, saved

    def _number(self, value: float, is_scaling: bool) -> float:
        position = next(self._positions)
        if position not in self._varying and not (is_scaling and type(value) is float):
            return value
        self.free.append(position)
        return self._symbols.symbol(value)

    def gradients(self) -> list[Tensor | None]:
        """Runs the engine, with the recorder in place of the kernels."""
        with clean_state():
            push(Execution(self.recorder))
            state.grad_enabled = False
            found = engine.gradients_of_leaves(self.leaves, self.seeds, retain_graph=False)
            return [
                as_grad(x.spec, found[x]) if x in found and x.spec else None for x in self.leaves
            ]


class _Pass:
    """Its serials count from the entry's: first its numbers, and then its calls."""

    def __init__(self, signature: TapeSignature, form: _Form) -> None:
        """Raises `NotRepeatable` if its calls are not all of the kind that the queue takes."""
        self.template = Template(form.examples.rows)
        copy = _TapeCopy(signature, self.template, form.varying)
        gradients, recorder = copy.gradients(), copy.recorder
        results = [each if each is None else recorder.locate(each)[0] for each in gradients]
        graph = self._graph = recorder.builder.graph
        is_plain = all(isinstance(value, (Input, Call, Store)) for value in graph.values)
        # A simulated GPU must count every result.
        is_counted = graph.devices() - hardware.devices - {CPU}
        if recorder.refusal or recorder.anchored or is_counted or not is_plain:
            raise NotRepeatable
        self._free, self._fixed = copy.free, self._blanked(signature.numbers, copy.free)
        calls = graph.calls()
        numbers = [x for call in calls for x in call.operands if not isinstance(x, Window)]
        self._numbers = self.template.symbols.evaluator(numbers)
        made = [value for value in graph.values if not isinstance(value, Input)]
        self._serials: dict[Value | None, int] = dict(zip(made, itertools.count(len(numbers))))
        self.gradients = [self._serials[each.value] if each else None for each in results]
        self.length = len(numbers) + len(made)
        self.calls, self.nbytes = len(made), sum(hint(call.plan.spec.span) for call in calls)
        self._last: tuple[bytes | None, list[int] | None] = None, None
        recorder.close()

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
        if sizes is None or self._blanked(signature.numbers, self._free) != self._fixed:
            return None
        values = [*sizes, *map(signature.numbers.__getitem__, self._free)]
        return (
            (tuple(sizes), self._numbers(*values)) if self.template.symbols.admit(values) else None
        )

    def entries(self, first: int, operands: Sequence[Code], sizes: Sequence[int]) -> list[Entry]:
        inputs = (value for value in self._graph.values if isinstance(value, Input))
        codes: dict[Value | None, Code] = dict(zip(inputs, operands, strict=True))
        numbers, values, entries = itertools.count(first), Substitution(sizes), list[Entry]()

        def code_of(window: Window) -> Code:
            if type(window.offset) is int and not window.offset:
                return codes[window.value]
            serial, offset = split(codes[window.value])
            return Shifted(serial, offset + values.number(window.offset))

        for value, serial in self._serials.items():
            if isinstance(value, Call):
                parts = [
                    code_of(x) if isinstance(x, Window) else next(numbers) for x in value.operands
                ]
                entries.append((first + serial, values.of(value.plan), *parts))
                codes[value] = first + serial
            elif isinstance(value, Store):
                place, spec = code_of(value.target), values.of(value.target.spec)
                plan, target = (
                    copies.copy.plan((spec, values.of(value.source.spec))),
                    Target(place, spec, _assign),
                )
                entries.append((~(first + serial), plan, place, code_of(value.source), target))
                codes[value] = codes[value.target.value]
        return entries


def _assign(target: Array, _: Array, source: Array) -> None:
    hardware.assign(target, source)


class Passes:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._forms: dict[tuple[Hashable, ...], _Form] = {}

    def run(self, seeds: Seeds, releases: bool) -> bool:
        """Do what `backward` does, or nothing if the answer is False."""
        if not state.stack.is_empty or state.inference or anomaly.mode.enabled:
            return False
        segment = self._queue.segment
        try:
            signature = TapeSignature(seeds, segment)
        except NotRepeatable:
            return False
        if any(map(overrides, signature.classes)):
            return False
        form = self._forms.get(signature.form) or self._forms.setdefault(signature.form, _Form())
        if len(self._forms) > tuning.MAX_TAPE_FORMS:
            del self._forms[min(self._forms, key=lambda key: bool(self._forms[key].passes))]
        with no_grad():
            if (gradients := self._repeated(form, signature, segment)) is None:
                gradients = self._by_the_engine(form, signature, releases)
            for node in signature.holders if releases else ():
                node.saved = None
            for (_, tensor), gradient in zip(signature.leaves, gradients, strict=True):
                if gradient is not None:
                    adopt(tensor, gradient)
        return True

    def _candidates(self, form: _Form, signature: TapeSignature) -> Iterator[_Pass]:
        yield from form.passes
        if form.note_miss(signature):
            try:
                form.passes = [_Pass(signature, form), *form.passes][: tuning.MAX_PASSES_PER_FORM]
            except (NotRepeatable, *UNCOMPUTABLE):  # the engine will meet the error, if it is one
                return
            yield form.passes[0]

    def _repeated(
        self, form: _Form, signature: TapeSignature, segment: Segment
    ) -> list[Tensor | None] | None:
        bound = ((each, each.bind(signature)) for each in self._candidates(form, signature))
        known, values = next((pair for pair in bound if pair[1]), (None, None))
        if known is None or values is None:
            return None
        with self._queue.signals, self._queue.lock:
            if segment.is_closed:  # by another thread
                return None
            first = segment.next_serial()
            segment.next_serial = itertools.count(first + known.length).__next__
            segment.numbers.update(enumerate(values[1], first))
            segment.log.append((first, Repeat(known, values[0]), *signature.codes))
            return [
                None if serial is None else segment.new_result(first + serial, grad_spec(x._spec_))
                for serial, (_, x) in zip(known.gradients, signature.leaves, strict=True)
            ]

    def _by_the_engine(
        self, form: _Form, signature: TapeSignature, releases: bool
    ) -> list[Tensor | None]:
        unqueued, leaves = self._queue.unqueued, [leaf for leaf, _ in signature.leaves]
        found = engine.gradients_of_leaves(leaves, signature.seeds, not releases)
        gradients = [
            as_grad(x._spec_, found[leaf]) if leaf in found else None
            for leaf, x in signature.leaves
        ]
        form.is_repeatable = unqueued == self._queue.unqueued
        return gradients
