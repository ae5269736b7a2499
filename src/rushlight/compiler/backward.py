"""The backward pass of a replayed call, as one node that replays too.

The recorded graph is never differentiated: it has lost `no_grad`, `detach` and custom backwards.
Instead the call's own tape is kept without its tensors. Running a part of it is a function of the
saved tensors and the gradients, which is compiled as any other is. Under `create_graph` that
function's results need gradients in turn, which gives every order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight.autograd import engine
from rushlight.autograd.function_node import FunctionNode
from rushlight.autograd.graph import (
    UNREACHED,
    Bundle,
    Gradients,
    Node,
    Port,
    Ported,
    released_error,
    require_unwritten,
)
from rushlight.autograd.tape import RESULT, PrimitiveNode, WriteThroughView, history
from rushlight.compiler import rebuild
from rushlight.core import pytree
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, alias, version_of

Held = dict[int, Any]  # by slot


class Saved(NamedTuple):
    """What a replay must hold for its backward: a tensor, or the attributes of a context."""

    value: Any
    is_stale: bool  # whether the call itself wrote to it after saving it
    position: int | None  # of its history


@dataclass(slots=True)
class _Step:
    """A node of the tape. Its edges are positions, among the tape's entries and then its steps."""

    name: str
    edges: list[int | None]
    make: Callable[[Sequence[Node | None], Held], Node]
    slots: dict[int | None, list[int]] = field(default_factory=dict)  # by edge; None is any edge
    function: Any = None


def context_fields(node: FunctionNode) -> dict[str, Any]:
    return {name: value for name, value in vars(node.context).items() if name != "_owner"}


def _keeps_other_history(node: FunctionNode) -> bool:
    """Whether its backward can read a history that is no saved input's or output's."""
    attributes = pytree.tree_leaves(context_fields(node))
    saved = (history(tensor) for tensor, _, _ in node.saved or () if tensor is not None)
    return any(isinstance(each, Tensor) and each.requires_grad for each in attributes) or any(
        each is not None and each not in node.edges for each in saved
    )


def nodes_beneath(roots: Collection[Node], is_inside: Callable[[Node], bool]) -> list[Node] | None:
    """The part of the tape that one node can stand for, from old to young, if there is one.

    A root that depends on another cannot be in it: a gradient must be seen at that other root.
    """
    found, pending = set(roots), list(roots)
    while pending:
        node = pending.pop()
        if node.is_released or node.hooks is not None:
            return None
        if isinstance(node, FunctionNode):
            if _keeps_other_history(node):
                return None
            # A higher derivative may go through a saved output that nothing else uses.
            found.update(node.port(index) for _, _, index in node.saved or () if index is not None)
        for edge in node.edges:
            if edge in roots:
                return None
            if edge is not None and edge not in found and is_inside(edge):
                found.add(edge)
                pending.append(edge)
    return sorted(found, key=lambda node: node.sequence)


class Tape:
    """A recorded call's tape. `saved` lists its slots, for the caller to take and then clear."""

    def __init__(self, entries: Sequence[Node], nodes: Sequence[Node]) -> None:
        self.positions = {node: at for at, node in enumerate((*entries, *nodes))}
        self.specs = [node.spec for node in self.positions]
        self.entry_count = len(entries)
        self.saved: list[Saved] = []
        self._slots: dict[Any, int] = {}
        self.steps = {self.positions[node]: self._step(node) for node in nodes}
        self.readers: list[set[int]] = [set() for _ in self.saved]
        for position, step in self.steps.items():
            for slot in (slot for slots in step.slots.values() for slot in slots):
                self.readers[slot].add(position)
        self.histories = [each.position for each in self.saved]
        self.sweep = functools.cache(self._sweep)

    def forget_the_call(self) -> None:
        for table in (self.positions, self.saved, self._slots):
            table.clear()

    def _slot(self, tensor: Tensor, version: int, node: Node | None) -> int:
        saved = Saved(tensor, version != version_of(tensor), self.positions.get(node))  # type: ignore[arg-type]
        memory = id(tensor._storage or tensor), id(tensor._counter), tensor._offset, tensor._spec
        slot = self._slots.setdefault((*memory, *saved[1:]), len(self.saved))
        if slot == len(self.saved):
            self.saved.append(saved)
        return slot

    def _step(self, node: Node) -> _Step:
        edges, spec = [self.positions.get(edge) for edge in node.edges], node.spec  # type: ignore[arg-type]
        if isinstance(node, PrimitiveNode):
            return self._primitive_step(node, edges)
        if isinstance(node, FunctionNode):
            return self._function_step(node, edges)
        if isinstance(node, Port):
            index = node.index
            return _Step(node.name(), edges, lambda edges, held: edges[0].port(index))  # type: ignore[union-attr]
        assert isinstance(node, WriteThroughView) and spec is not None
        path = node.path
        return _Step(node.name(), edges, lambda edges, held: WriteThroughView(edges, spec, path))

    def _primitive_step(self, node: PrimitiveNode, edges: list[int | None]) -> _Step:
        assert node.saved is not None and node.spec is not None
        numbers = {at: each for at, each in node.saved.items() if each[1] is None}
        slots = {
            at: self._slot(value, version, node if at == RESULT else node.edges[at])
            for at, (value, version) in node.saved.items()
            if version is not None
        }
        layout = node.spec, node.plan, node.recipe

        def make(edges: Sequence[Node | None], held: Held) -> Node:
            tensors = {at: (held.get(slot), None) for at, slot in slots.items()}
            return rebuild.primitive_node(edges, *layout, numbers | tensors)

        read: dict[int | None, list[int]] = {
            edge: [slots[source] for _, source in each[2] if source in slots]
            for edge, each in enumerate(node.recipe.calls)
            if each is not None
        }
        return _Step(node.name(), edges, make, read)

    def _function_step(self, node: FunctionNode, edges: list[int | None]) -> _Step:
        slots = [
            None
            if tensor is None
            else self._slot(tensor, version, history(tensor) if index is None else node.port(index))
            for tensor, version, index in node.saved or ()
        ]
        fields, layout = len(self.saved), (node.function, node.is_tensor, node.outputs)
        self.saved.append(Saved(context_fields(node), False, None))

        def make(edges: Sequence[Node | None], held: Held) -> Node:
            tensors = [None if slot is None else held[slot] for slot in slots]
            saved = [(x, 0 if x is None else version_of(x), None) for x in tensors]
            return rebuild.function_node(edges, *layout, saved, held[fields])

        read = [fields, *(slot for slot in slots if slot is not None)]
        return _Step(node.name(), edges, make, {None: read}, node.function)

    def _sweep(self, starts: tuple[int, ...], wanted: tuple[bool, ...]) -> _Sweep:
        return _Sweep(self, starts, wanted)


class _Sweep:
    """The steps that lie between some gradients and the entries that are wanted."""

    def __init__(self, tape: Tape, starts: tuple[int, ...], wanted: tuple[bool, ...]) -> None:
        # It compiles functions whose results get nodes of this module.
        from rushlight.compiler.function import Compiled, Settings

        leading = {at for at, is_wanted in enumerate(wanted) if is_wanted}
        for position, step in tape.steps.items():
            if not leading.isdisjoint(step.edges):
                leading.add(position)
        reached = leading.intersection(starts)
        for position, step in reversed(tape.steps.items()):
            if position in reached:
                reached |= leading.intersection(step.edges)
        self.entries = sorted(at for at in reached if at < tape.entry_count)
        self.steps = steps = {at: step for at, step in tape.steps.items() if at in reached}
        self.slots = {
            slot: step.name
            for step in steps.values()
            for edge, slots in step.slots.items()
            if edge is None or step.edges[edge] in reached
            for slot in slots
        }
        # The steps that eager execution would free: those that saved a tensor.
        self.freed = {
            at
            for at, step in steps.items()
            if sum(map(len, step.slots.values())) > bool(step.function)
        }
        self.functions = tuple(step.function for step in steps.values() if step.function)
        entries, specs = self.entries, tape.specs

        def run(held: Held, gradients: list[Tensor], functions: Any) -> list[Tensor | None]:
            """It takes the custom Functions so that whatever their backwards read is guarded."""
            nodes: dict[Any, Node] = {at: Node((), specs[at]) for at in entries}
            for at, step in steps.items():
                nodes[at] = step.make([nodes.get(edge) for edge in step.edges], held)
            seeds = [(nodes[at], g) for at, g in zip(starts, gradients, strict=True) if at in nodes]
            found = engine.gradients_at((nodes[at] for at in entries), seeds)
            return [found.get(nodes[at]) for at in entries]

        self.run = Compiled(run, Settings(is_quiet=True))


class CompiledNode(Ported):
    """Every step has a port, but only the call's results, and saved tensors, come to use one."""

    __slots__ = ("_freed", "_held", "_last", "_tape", "_versions")

    def __init__(
        self, edges: Sequence[Node | None], tape: Tape, held: list[Any], stale: Sequence[int]
    ) -> None:
        super().__init__(edges, tape.specs)
        self._tape, self._held = tape, held
        self._versions = [version_of(each) if isinstance(each, Tensor) else 0 for each in held]
        for slot in stale:
            self._versions[slot] = -1
        self._freed: set[int] = set()
        self._last: _Sweep | None = None

    def apply(self, gradient: Bundle, wanted: Sequence[Any]) -> Gradients:
        if not gradient:
            return [None] * len(self.edges)
        starts = tuple(sorted(gradient))
        sweep = self._last = self._tape.sweep(starts, tuple(map(bool, wanted)))
        if twice := self._freed & sweep.freed:
            raise released_error(sweep.steps[max(twice)].name)
        held = {slot: self._unpacked(slot, name) for slot, name in sweep.slots.items()}
        found = sweep.run((held, [gradient[at] for at in starts], sweep.functions), {})
        gradients = [UNREACHED] * len(self.edges)
        for position, each in zip(sweep.entries, found, strict=True):
            gradients[position] = each
        return gradients

    def _unpacked(self, slot: int, reader: str) -> Any:
        value = self._held[slot]
        if not isinstance(value, Tensor):
            return value
        require_unwritten(reader, value, self._versions[slot])
        value, position = alias(value), self._tape.histories[slot]
        if position is not None and state.grad_enabled:
            is_entry = position < len(self.edges)
            value._node = self.edges[position] if is_entry else self.port(position)
        return value

    def release(self) -> None:
        if self._last is not None:
            self._freed |= self._last.freed
            for slot in self._last.slots:
                if self._tape.readers[slot] <= self._freed:
                    self._held[slot] = None

    def name(self) -> str:
        return "CompiledFunctionBackward"
