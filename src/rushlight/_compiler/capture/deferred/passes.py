"""Backward passes that recur. Their calls are copied into the log, and no rule is run.

A rule never reads a value. So the calls of a pass follow from the form of the tape, and from where
in the segment its saved tensors are. Hooks and custom functions are Python, and take the engine.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._compiler.capture.deferred.segment import (
    Code,
    Entry,
    Segment,
    is_dear_to_copy,
    operands_of,
    split,
)
from rushlight.autograd import anomaly, engine
from rushlight.autograd.grad_mode import no_grad
from rushlight.autograd.graph import Leaf, Node, adopt, as_grad
from rushlight.autograd.tape import PrimitiveNode, WriteThroughView
from rushlight.core import hardware
from rushlight.core.devices import CPU
from rushlight.core.spec import Spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, storage_of
from rushlight.core.warn import user_place
from rushlight.primitives import pointwise
from rushlight.subclasses.overriding import overrides

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.queue import Queue

Seeds = list[tuple[Node, Tensor]]
_MAX_KNOWN = 32
# The rules of these pass a float on as it is, so a weight in the loss may change at every step.
_SCALINGS = (pointwise.mul, pointwise.div)


class _Unusual(Exception):
    """The tape holds something that only the engine can deal with, or report."""


class _Survey:
    """One walk over a tape. Two tapes with equal `form` have passes that queue the same calls."""

    def __init__(self, seeds: Seeds, segment: Segment) -> None:
        self.leaves: list[tuple[Node, Tensor]] = []
        self.holders: list[PrimitiveNode] = []  # of saved tensors
        self.factors: list[float] = []
        self.codes: list[Code] = []
        self.classes: set[type] = set()
        self._segment, self._form = segment, list[Any]()
        positions = {node: at for at, node in enumerate(dict(seeds))}
        for node, seed in seeds:
            self._form.append(positions[node])
            self._add_tensor(seed)
        self._walk(positions)
        self.first = segment.next_serial()
        self.form = (*self._form, *self.codes, *self.classes, self.first)

    def _add_tensor(self, tensor: Tensor) -> None:
        if getattr(tensor, "_array", None) is None or not tensor._spec.numel:
            raise _Unusual
        if is_dear_to_copy(tensor, is_picked_from=False):
            raise _Unusual
        self.codes.append(self._segment.code_of(tensor))
        self._form.append(tensor._spec)
        self.classes.add(type(tensor))

    def _walk(self, positions: dict[Node, int]) -> None:
        nodes: list[Any] = list(positions)
        note, note_code, label = self._form.append, self.codes.append, self._segment.label
        for node in nodes:  # which grows meanwhile
            if node.hooks is not None and node.hooks.has_any:
                raise _Unusual
            for edge in node.edges:
                if edge in positions:
                    note(positions[edge])
                elif edge is not None:
                    note(None)
                    positions[edge] = len(nodes)
                    nodes.append(edge)
            note(node.spec)
            if type(node) is not PrimitiveNode:
                self._add_other(node)
                continue
            note(recipe := node.recipe)
            if not (saved := node.saved):
                if saved is None:
                    raise _Unusual
                continue
            if recipe.saves_tensors:
                self.holders.append(node)
            for position, (value, version) in saved.items():
                if version is None:
                    self._add_number(node, position, value)
                    continue
                storage = getattr(value, "_storage", None)
                if storage is not None and storage.label is label and not value._offset:
                    note_code(storage.serial)
                    note(value._spec)
                    self.classes.add(type(value))
                else:
                    self._add_tensor(value)
                if value._counter[0] != version:
                    raise _Unusual

    def _add_number(self, node: Any, position: int, value: Any) -> None:
        if type(value) is float and node.plan.primitive in _SCALINGS:
            self.factors.append(value := value * 1.0)  # a new object, to be found in the log
            node.saved[position] = value, None
        elif type(value) in (int, float, bool):
            self._form.append(value)
        else:
            raise _Unusual

    def _add_other(self, node: Node) -> None:
        if type(node) is Leaf:
            tensor = node.variable
            if tensor is None or tensor._node is not node or tensor._spec is not node.spec:
                raise _Unusual
            self.leaves.append((node, tensor))
        elif type(node) is WriteThroughView:
            self._form.append((*node.path, *(edge is None for edge in node.edges)))
        else:
            raise _Unusual


class _Pass(NamedTuple):
    calls: list[Entry]
    numbers: dict[int, Any]
    factors: list[tuple[int, int]]  # a number's serial, and which of the tape's factors it is
    fallible: list[int]
    gradients: list[tuple[int, Spec] | None]  # by leaf
    end: int  # the last serial that it takes


class Passes:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.known: dict[tuple[Any, ...], _Pass] = {}
        self._seen: set[int] = set()

    def run(self, seeds: Seeds, releases: bool) -> bool:
        """Do what `backward` does, or nothing if the answer is False."""
        if state.watchers or state.inference or anomaly.mode.enabled:
            return False
        segment = self._queue.segment
        try:
            survey = _Survey(seeds, segment)
        except _Unusual:
            return False
        if any(map(overrides, survey.classes)):
            return False
        with no_grad():
            self._accumulate(seeds, releases, survey, segment)
        return True

    def _accumulate(self, seeds: Seeds, releases: bool, survey: _Survey, segment: Segment) -> None:
        known = self.known.get(survey.form)
        gradients = None if known is None else self._repeat(known, survey, segment)
        if gradients is None:
            gradients = self._watch(seeds, releases, survey, segment)
        elif releases:
            for node in survey.holders:
                node.saved = None
        for (_, tensor), gradient in zip(survey.leaves, gradients, strict=True):
            if gradient is not None:
                adopt(tensor, gradient)

    def _repeat(self, known: _Pass, survey: _Survey, segment: Segment) -> list[Any] | None:
        with self._queue.signals, self._queue.lock:
            if segment.is_closed:  # by another thread
                return None
            segment.next_serial = itertools.count(known.end + 1).__next__
            segment.numbers.update(known.numbers)
            for serial, position in known.factors:
                segment.numbers[serial] = survey.factors[position]
            if known.fallible:
                segment.places.update(dict.fromkeys(known.fallible, user_place()))
            segment.log += known.calls
            return [each and segment.new_result(*each) for each in known.gradients]

    def _watch(self, seeds: Seeds, releases: bool, survey: _Survey, segment: Segment) -> list[Any]:
        start, unqueued = len(segment.log), self._queue.unqueued
        found = engine.gradients_of_leaves(dict(survey.leaves), seeds, not releases)
        gradients = [
            as_grad(tensor, found[leaf]) if leaf in found else None
            for leaf, tensor in survey.leaves
        ]
        end, digest = segment.next_serial(), hash(survey.form)
        if digest not in self._seen:
            self._seen = {digest} if len(self._seen) > 8 * _MAX_KNOWN else self._seen | {digest}
        elif unqueued == self._queue.unqueued and not segment.is_closed:
            learned = _learned(segment, start, end, survey, gradients)
            if learned is not None:
                self.known[survey.form] = learned
                if len(self.known) > _MAX_KNOWN:
                    del self.known[next(iter(self.known))]
        return gradients


def _learned(
    segment: Segment, start: int, end: int, survey: _Survey, gradients: list[Any]
) -> _Pass | None:
    """None unless the calls read only what the survey found, and write only what they made."""
    calls, own = segment.log[start:], range(survey.first, end)
    numbers = {serial: segment.numbers[serial] for serial in own if serial in segment.numbers}
    made = {entry[0] for entry in calls}
    readable = made | numbers.keys() | {split(code)[0] for code in survey.codes}
    for entry in calls:
        home = entry[1].spec.device  # a simulated GPU must count every result
        is_counted = home is not CPU and home not in hardware.devices
        if is_counted or (entry[0] < 0 and split(entry[-3])[0] not in made):
            return None
        if any(split(code)[0] not in readable for code in operands_of(entry)):
            return None
    positions = {id(factor): at for at, factor in enumerate(survey.factors)}
    factors = [(serial, positions[id(x)]) for serial, x in numbers.items() if id(x) in positions]
    if len({position for _, position in factors}) < len(positions):
        return None
    fallible = [serial for serial in made if serial in segment.places]
    results = [None if x is None else (storage_of(x).serial, x._spec) for x in gradients]
    return _Pass(calls, numbers, factors, fallible, results, end)
