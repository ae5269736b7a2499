"""The tape that repeated calls leave: a module's, or those of a pass with `create_graph`.

Usually the next pass over it is repeated too, and needs only to know which record it follows. So
its nodes are made only when something else asks for them.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rushlight._compiler.capture import rebuild
from rushlight._compiler.capture.deferred.log import Code, Shifted, split
from rushlight._compiler.capture.tape_record import Saved, TapeRecord
from rushlight._core import tensor as tensor_base
from rushlight._core.patterns import Substitution
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor, version_of
from rushlight.autograd._nodes import Gradients, Node, next_sequence
from rushlight.autograd._tape import PrimitiveNode

if TYPE_CHECKING:
    from rushlight._compiler.capture.deferred.segment import Segment


class LazyTape:
    """One repetition's nodes. `operands` are the pass's: tensors, or slots of other lazy tapes."""

    hooks, hides_paths = None, False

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
        segment, self._first, codes = entry
        self._segment: Segment | None = segment
        segment.lazy_tapes.append(weakref.ref(self))
        # For an operand that is the program's tensor, or part of one: that, its version and code.
        self._sources: dict[int, tuple[Tensor, int, Code]] = {}
        for at, operand in self._operands.items():
            if not isinstance(operand, tuple):
                self._sources[at] = operand, version_of(operand), codes[at]
            elif (slot := operand[0].record.slots[operand[1]]).whole is None and (
                source := operand[0]._sources.get(slot.position)
            ):
                self._sources[at] = source
        self._results: dict[int, Tensor] = {}
        self.held: dict[int, Saved] | None = None  # by slot, once its segment has run
        self._stand_ins: dict[int, weakref.ref[ResultNode]] = {}
        self.codes: list[Code] = [
            self._first + at if whole else codes[at] for at, whole, _, _, _ in record.slots
        ]
        for at, slot in enumerate(record.slots):
            if type(slot.offset) is not int or slot.offset:
                serial, offset = split(self.codes[at])
                self.codes[at] = Shifted(serial, offset + self._values.number(slot.offset))

    @property
    def is_intact(self) -> bool:
        """Whether a pass may take it as its record describes it."""
        if self.made is not None or self.released:
            return False
        if self._segment is None:
            held = self.held
            return held is not None and all(version_of(x) == at for x, at in held.values())
        code_of = self._segment.code_of
        for tensor, version, code in self._sources.values():
            if version_of(tensor) != version or tensor._array_ is None or code_of(tensor) != code:
                return False
        return True

    def result(self, position: int, spec: Spec) -> Node:
        """The history of a tensor that the calls gave."""
        node = ResultNode(self, position, spec)
        self._stand_ins[position] = weakref.ref(node)
        return node

    def _saved(self, number: int) -> Saved:
        if self.held is not None:
            return self.held[number]
        at, whole, offset, spec, is_operand = self.record.slots[number]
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
            base, version = operand, self._sources[at][1]
        if is_operand or spec is whole:
            return base, version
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
            alive = {at: node for at, each in self._stand_ins.items() if (node := each())}
            nodes = self.record.nodes(older, self._values, self._saved, self.released, alive)
            for at in range(self.record.first_step, len(nodes)):  # as old as they would have been
                nodes[at].sequence = self.sequence + (at + 1) / (len(nodes) + 1)  # type: ignore[assignment]
            self.made, self.neighbours, self.held = nodes, [], None
            self.record.times_made += 1

    def release(self, positions: frozenset[int]) -> None:
        with self._lock:
            self.released = self.released | positions if self.released else positions
            for at in positions if self.made else ():
                self.nodes()[at].release()
            if self.held:
                self.held = self._still_saved()

    def _still_saved(self) -> dict[int, Saved]:
        if self.released and self.released >= self.record.releasable:
            self.released = self.record.holders
            return {}
        return {number: self._saved(number) for number in self.record.slots_read(self.released)}

    def keep_what_is_saved(self) -> dict[int, Saved] | None:
        """Give memory to those results. It is for `leave_segment`, once all tapes have done so."""
        return None if self.made else self._still_saved()

    def leave_segment(self, held: dict[int, Saved] | None) -> None:
        self._segment, self._operands, self._sources, self._results = None, {}, {}, {}
        self.held = held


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


class ResultNode(Node):
    """Stands in for one node of a lazy tape, and becomes that when the nodes are made.

    Hooks and targets must see the gradients that come from within the tape, so they make it.
    """

    # An object can change class only to one with the same slots, so it borrows two of those.
    __slots__ = PrimitiveNode.__slots__
    plan: LazyTape
    recipe: int

    def __init__(self, tape: LazyTape, position: int, spec: Spec) -> None:
        self.plan, self.recipe, self.spec = tape, position, spec
        self.sequence, self.hooks, self.origin = next_sequence(), None, None

    tape = property(attrgetter("plan"))
    position = property(attrgetter("recipe"))

    @property
    def edges(self) -> _Edges:  # type: ignore[override]
        return _Edges(self)

    def become(self: Any, node: Any) -> Node:
        self.__class__ = PrimitiveNode
        self.edges, self.plan, self.recipe = node.edges, node.plan, node.recipe
        self.saved = node.saved
        return self  # type: ignore[no-any-return]

    def unfold(self) -> bool:
        self.plan.nodes()
        return True

    def settle(self) -> None:
        self.unfold()

    def name(self) -> str:
        return self.plan.record.names[self.recipe]


class _Edges(Sequence[Node | None]):
    """Asking only whether there are any, as the test for a leaf does, makes no nodes."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        self._node.unfold()
        return len(self._node.edges)

    def __getitem__(self, position: Any) -> Any:
        self._node.unfold()
        return self._node.edges[position]


def lazy_tape_behind(node: object) -> LazyTape | None:
    """That of a node which stands in front of one, unless its own nodes have been made."""
    is_in_front = isinstance(node, (GradientNode, ResultNode)) and not node.tape.made
    return node.tape if is_in_front else None  # type: ignore[attr-defined]
