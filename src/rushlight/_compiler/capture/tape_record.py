"""A stretch of the tape as data, from which its nodes can be made again for other tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import or_
from types import MappingProxyType
from typing import NamedTuple, Protocol

from rushlight._compiler.capture import rebuild
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Tensor, version_of
from rushlight.autograd._nodes import Node, by_age
from rushlight.autograd._paths import Path
from rushlight.autograd._tape import PrimitiveNode, WriteThroughView

Saved = tuple[Tensor, int]  # with its version
# A node of the older tape: its position in the signature, and in a lazy tape there, its own.
Address = tuple[int, int | None]


class NotRepeatable(Exception):
    """The tape holds something that only the engine can deal with, or report."""


class NeedsPython(NotRepeatable):
    """That is a hook or a custom function, so the rest of the tape may still be repeated."""


class Slot(NamedTuple):
    """A tensor that the nodes save: part of an operand of the calls, or else of a result."""

    position: int  # among the operands, or the result's serial
    whole: Spec | None  # of the result
    offset: int
    spec: Spec
    is_operand: bool = False  # the very tensor, so that it follows an assignment to `data`


class StandIn(Protocol):
    def become(self, node: Node, /) -> Node:
        """Take the place of a new node, since tensors already have this one as their history."""


class _Step(NamedTuple):
    """A node. Its edges are positions, among the record's entries and then its steps."""

    edges: list[int | None]
    spec: Spec
    work: Plan | Path  # the second, of a write through a view
    needs_gradient: int
    slots: dict[int, int]
    numbers: dict[int, float] | None  # None once it is released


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

        def slot_number(tensor: Tensor) -> int:
            return slots.setdefault(slot_of(tensor), len(slots))

        self.first_step = len(addresses)
        own = dict(enumerate(ordered[self.first_step :], self.first_step))
        self._steps = [_step_of(node, positions, slot_number) for node in own.values()]
        self.slots = list(slots)
        saving = {
            at: x.recipe
            for at, x in own.items()
            if isinstance(x, PrimitiveNode) and self._steps[at - self.first_step].slots
        }
        self.holders = frozenset(saving)
        # Once these are released no pass can get far, so the others' constants may go too.
        self.releasable = frozenset(at for at, recipe in saving.items() if recipe.saves_tensors)
        results = {slot.position: slot.whole for slot in slots}.values()
        self.nbytes = sum(hint(spec.span) for spec in results if spec)
        self.operands = sorted({slot.position for slot in slots if slot.whole is None})
        self.names = {at: own[at].name() for at in self.roots if at in own}
        reached = [1 << at for at in range(self.first_step)]
        for step in self._steps:
            reached.append(functools.reduce(or_, [reached[x] for x in step.edges if x is not None]))
        # Whether every root leads to every entry, so that one node can stand for it in a schedule.
        counts = {reached[at].bit_count() for at in self.roots if at is not None}
        self.is_one_node = counts == {self.first_step}
        self.times_made = 0
        self._last_read: tuple[frozenset[int] | None, list[int]] = None, []

    def slots_read(self, released: frozenset[int]) -> list[int]:
        """By the nodes that are not released."""
        if released != self._last_read[0]:
            steps = enumerate(self._steps, self.first_step)
            read = {x for at, step in steps if at not in released for x in step.slots.values()}
            self._last_read = released, sorted(read)
        return self._last_read[1]

    def nodes(
        self,
        neighbours: Sequence[Node | Sequence[Node]],
        sizes: Substitution,
        saved: Callable[[int], Saved],
        released: Collection[int] = (),
        stand_ins: Mapping[int, StandIn] = MappingProxyType({}),
    ) -> list[Node]:
        """The entries, and then new nodes. A stand-in becomes the node at its position."""
        nodes: list[Node] = []
        for at, inner in self._entries:
            neighbour = neighbours[at]
            nodes.append(neighbour if isinstance(neighbour, Node) else neighbour[inner or 0])
        for at, step in enumerate(self._steps, self.first_step):
            edges = [None if edge is None else nodes[edge] for edge in step.edges]
            spec, work = sizes.of(step.spec), sizes.of(step.work)
            if not isinstance(work, Plan):
                nodes.append(WriteThroughView(edges, spec, work))
                continue
            values: dict[int, tuple[object, int | None]] | None = None
            if at not in released and step.numbers is not None:
                values = {key: (sizes.number(x), None) for key, x in step.numbers.items()}
                values.update({key: saved(slot) for key, slot in step.slots.items()})
            node = rebuild.primitive_node(edges, spec, work, step.needs_gradient, values)
            nodes.append(stand_ins[at].become(node) if at in stand_ins else node)
        return nodes


def _step_of(
    node: Node, positions: Mapping[Node | None, int], slot_of: Callable[[Tensor], int]
) -> _Step:
    edges = [*map(positions.get, node.edges)]
    if node.spec is None or node.hooks is not None:
        raise NotRepeatable
    if type(node) is WriteThroughView:
        return _Step(edges, node.spec, node.path, 0, {}, {})
    if type(node) is not PrimitiveNode:
        raise NotRepeatable
    slots, numbers = dict[int, int](), dict[int, float]()
    for at, (value, version) in (node.saved or {}).items():
        if version is None:
            numbers[at] = value
        elif isinstance(value, Tensor) and version == version_of(value):
            slots[at] = slot_of(value)
        else:
            raise NotRepeatable
    kept = None if node.saved is None else numbers
    return _Step(edges, node.spec, node.plan, node.recipe.needs_gradient, slots, kept)
