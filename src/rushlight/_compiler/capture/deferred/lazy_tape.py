"""The tape that a repeated pass with `create_graph` leaves. Its nodes are made only if needed.

Usually the next pass over them is repeated too, and needs only to know which record they follow.
They are made when anything else asks for a gradient's edges, or before a flush if they still hold
tensors, whose values must then be kept.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.deferred.log import Code, Shifted, split
from rushlight._core import tensor as tensor_base
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor, version_of
from rushlight.autograd._nodes import Gradients, Node, by_age, next_sequence
from rushlight.autograd._tape import PrimitiveNode

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.segment import Segment

Saved = tuple[Tensor, int]  # with its version
# A node of the older tape: its position in the signature, and in a lazy tape there, its own.
Address = tuple[int, int | None]


class NotRepeatable(Exception):
    """The tape holds something that only the engine can deal with, or report."""


class NeedsPython(NotRepeatable):
    """That is a hook or a custom function, so the rest of the tape may still be repeated."""


class Slot(NamedTuple):
    """A tensor that the nodes save: part of an operand of the pass, or else of a result."""

    position: int  # among the operands, or the result's serial
    whole: Spec | None  # of the result
    offset: int
    spec: Spec


class _Step(NamedTuple):
    """A node. Its edges are positions, among the record's entries and then its steps."""

    edges: list[int | None]
    spec: Spec
    plan: Plan
    needs_gradient: int
    slots: dict[int, int]
    numbers: dict[int, float]


class TapeRecord:
    """The nodes under `roots`, down to those of the older tape, with symbols for their sizes."""

    def __init__(
        self,
        roots: Sequence[Node | None],
        older: Mapping[Node, Address],
        slot_of: Callable[[Tensor], Slot],
    ) -> None:
        found = dict.fromkeys(filter(None, roots))
        pending = list(found)
        while pending:
            if (node := pending.pop()) not in older:
                pending += (edges := [x for x in node.edges if x is not None and x not in found])
                found.update(dict.fromkeys(edges))
        ordered = sorted(found, key=lambda node: (node not in older, by_age(node)))
        positions: dict[Node | None, int] = {node: at for at, node in enumerate(ordered)}
        addresses = [older[node] for node in ordered if node in older]
        self.neighbours = list(dict.fromkeys(at for at, _ in addresses))  # in the signature
        self._entries = [(self.neighbours.index(at), inner) for at, inner in addresses]
        self.roots = list(map(positions.get, roots))
        slots: dict[Slot, int] = {}
        self._steps = []
        for node in ordered[len(addresses) :]:
            if type(node) is not PrimitiveNode or node.saved is None or node.spec is None:
                raise NotRepeatable
            step = _Step(
                [*map(positions.get, node.edges)],
                node.spec,
                node.plan,
                node.recipe.needs_gradient,
                {},
                {},
            )
            for at, (value, version) in node.saved.items():
                if version is None:
                    step.numbers[at] = value
                else:
                    step.slots[at] = slots.setdefault(slot_of(value), len(slots))
            self._steps.append(step)
        self.slots = list(slots)
        self.first_step = len(addresses)
        steps = zip(itertools.count(self.first_step), ordered[self.first_step :])
        saving = {
            at: x.recipe
            for at, x in steps
            if isinstance(x, PrimitiveNode) and self._steps[at - self.first_step].slots
        }
        self.holders = frozenset(saving)
        # Once these are released no pass can get far, so the others' constants may go too.
        self.releasable = frozenset(at for at, recipe in saving.items() if recipe.saves_tensors)
        results = {slot.position: slot.whole for slot in slots}.values()
        self.nbytes = sum(hint(spec.span) for spec in results if spec)
        self.operands = sorted({slot.position for slot in slots if slot.whole is None})

    def nodes(
        self,
        neighbours: Sequence[Node | Sequence[Node]],
        sizes: Substitution,
        saved: Callable[[int], Saved],
        released: Collection[int] = (),
    ) -> list[Node]:
        """The entries, and then new nodes."""
        nodes: list[Node] = []
        for at, inner in self._entries:
            neighbour = neighbours[at]
            nodes.append(neighbour if isinstance(neighbour, Node) else neighbour[inner or 0])
        for at, step in enumerate(self._steps, self.first_step):
            values: dict[int, tuple[object, int | None]] | None = None
            if at not in released:
                values = {key: (sizes.number(x), None) for key, x in step.numbers.items()}
                values.update({key: saved(slot) for key, slot in step.slots.items()})
            edges = [None if edge is None else nodes[edge] for edge in step.edges]
            fields = sizes.of(step.spec), sizes.of(step.plan), step.needs_gradient, values
            nodes.append(rebuild.primitive_node(edges, *fields))
        return nodes


class LazyTape:
    """One repetition's nodes. `operands` are the pass's: tensors, or slots of other lazy tapes."""

    hooks = None

    def __init__(
        self,
        record: TapeRecord,
        neighbours: list[Node | LazyTape],
        values: tuple[tuple[int, ...], list[float]],
        operands: Sequence[Tensor | tuple[LazyTape, int]],
        entry: tuple[Segment, int, Sequence[Code]],
        lock: AbstractContextManager[object],
    ) -> None:
        self.record, self.neighbours, self._lock = record, neighbours, lock
        self.sizes, self.numbers = values
        self.sequence = next_sequence()
        self.released: frozenset[int] = frozenset()
        self.made: list[Node] | None = None
        self._values = Substitution([*self.sizes, *self.numbers])
        self._operands = {at: operands[at] for at in record.operands}
        self._versions = {
            at: version_of(x) for at, x in self._operands.items() if not isinstance(x, tuple)
        }
        segment, self._first, codes = entry
        self._segment: Segment | None = segment
        self._results: dict[int, Tensor] = {}
        self.codes: list[Code] = [
            self._first + at if whole else codes[at] for at, whole, _, _ in record.slots
        ]
        for at, slot in enumerate(record.slots):
            if type(slot.offset) is not int or slot.offset:
                serial, offset = split(self.codes[at])
                self.codes[at] = Shifted(serial, offset + self._values.number(slot.offset))

    @property
    def is_intact(self) -> bool:
        """Whether a pass may take it as its record describes it."""
        is_lazy = self.made is None and self._segment is not None and not self.released
        operands = self._operands
        return is_lazy and all(operands[at]._counter_[0] == x for at, x in self._versions.items())  # type: ignore[union-attr, index]

    def _saved(self, number: int) -> Saved:
        at, whole, offset, spec = self.record.slots[number]
        if whole is not None:
            if at not in self._results:
                assert self._segment is not None
                self._results[at] = self._segment.new_result(
                    self._first + at, self._values.of(whole)
                )
            base, version = self._results[at], 0
        elif isinstance(operand := self._operands[at], tuple):
            base, version = operand[0]._saved(operand[1])
        else:
            base, version = operand, self._versions[at]
        layout = self._values.of(spec), self._values.number(offset)
        return rebuild.window(base, *layout, tensor_base._concrete, shares_counter=True), version

    def nodes(self) -> list[Node]:
        """Made after those of older lazy tapes, without recursion."""
        with self._lock:
            pending = [self]
            while pending:
                lazy = (x for x in pending[-1].neighbours if isinstance(x, LazyTape) and not x.made)
                if older := next(lazy, None):
                    pending.append(older)
                else:
                    pending.pop()._make()
            assert self.made is not None
            return self.made

    def _make(self) -> None:
        if self.made is None:
            older = [x.made or () if isinstance(x, LazyTape) else x for x in self.neighbours]
            nodes = self.record.nodes(older, self._values, self._saved, self.released)
            for at in range(self.record.first_step, len(nodes)):  # as old as they would have been
                nodes[at].sequence = self.sequence + (at + 1) / (len(nodes) + 1)  # type: ignore[assignment]
            self.made, self.neighbours = nodes, []

    def release(self, positions: frozenset[int]) -> None:
        with self._lock:
            self.released |= positions
            for at in positions if self.made else ():
                self.nodes()[at].release()

    def keep_what_is_saved(self) -> None:
        if self.released and self.released >= self.record.releasable:
            self.released = self.record.holders
        elif self.record.holders:
            self.nodes()

    def leave_segment(self) -> None:
        """Once every lazy tape has kept what it saved, since one may take that from another."""
        self._segment, self._operands, self._results = None, {}, {}


class GradientNode(Node):
    """The history of a gradient that such a pass gave, which is a copy of a value on its tape."""

    __slots__ = ("position", "tape")

    def __init__(self, tape: LazyTape, position: int, spec: Spec) -> None:
        self.tape, self.position, self.spec = tape, position, spec
        self.sequence, self.hooks, self.origin = next_sequence(), None, None

    @property
    def edges(self) -> tuple[Node]:  # type: ignore[override]
        return ((self.tape.made or self.tape.nodes())[self.position],)

    def apply(self, gradient: Tensor, wanted: Sequence[object]) -> Gradients:
        return (gradient,)

    def name(self) -> str:
        return "CloneBackward0"
