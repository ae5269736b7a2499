"""The backward pass of a replayed call, as nodes that replay too.

The recorded graph is never differentiated: it has lost `no_grad`, `detach` and custom Functions.
Instead the call's own tape is kept without its tensors. Running a part of it is a function of the
saved tensors and the gradients, which is compiled as any other is. Under `create_graph` that
function's results need gradients in turn, which gives every order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._compiler.capture import rebuild
from rushlight._core.patterns import Substitution
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, alias, version_of
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import (
    UNREACHED,
    Bundle,
    Gradients,
    Node,
    Ported,
    by_age,
    released_error,
    require_unwritten,
)
from rushlight.autograd._tape import RESULT, PrimitiveNode, WriteThroughView

Held = dict[int, Tensor]  # by slot


class Saved(NamedTuple):
    """A tensor that a replay must hold for its backward."""

    tensor: Tensor
    is_stale: bool  # whether the call itself wrote to it after saving it
    position: int | None  # of its history


@dataclass(slots=True)
class _TapeStep:
    """A node of the tape. Its edges are positions, among the tape's entries and then its steps."""

    name: str
    edges: list[int | None]
    make: Callable[[Sequence[Node | None], Held, Substitution], Node]
    slots: dict[int, list[int]] = field(default_factory=dict)  # that each edge's rule reads


def can_be_fused(node: Node) -> bool:
    """Whether a node is built in and has no hooks. Any other runs Python, and stays apart."""
    is_built_in = isinstance(node, (PrimitiveNode, WriteThroughView))
    return is_built_in and not node.is_released and node.hooks is None


def stages(nodes: Collection[Node], shown: Collection[Node | None]) -> list[list[Node]]:
    """Groups that one node each can stand for, ordered so that edges lead to earlier groups.

    A gradient must be seen where a tensor shows its node, so nothing in a group leads to those.
    """
    depths = dict.fromkeys(nodes, 0)
    for node in sorted(nodes, key=by_age, reverse=True):
        for edge in node.edges:
            if edge in depths:
                is_joined = can_be_fused(node) and can_be_fused(edge) and edge not in shown
                depths[edge] = max(depths[edge], depths[node] + (not is_joined))
    groups: dict[Hashable, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: (-depths[node], node.sequence)):
        groups.setdefault(depths[node] if can_be_fused(node) else node, []).append(node)
    return list(groups.values())


class Tape:
    """A part of a recorded tape. `saved` lists its slots, for the caller to take and then clear."""

    def __init__(self, entries: Sequence[Node], nodes: Sequence[Node]) -> None:
        self.positions = {node: at for at, node in enumerate((*entries, *nodes))}
        self.specs = [node.spec for node in self.positions]
        self.entry_count = len(entries)
        self.saved: list[Saved] = []
        self._slots: dict[Hashable, int] = {}
        self.steps = {self.positions[node]: self._step(node) for node in nodes}
        self.readers: list[set[int]] = [set() for _ in self.saved]
        for position, step in self.steps.items():
            for slot in (slot for slots in step.slots.values() for slot in slots):
                self.readers[slot].add(position)
        self.histories = [each.position for each in self.saved]
        self.sweeps: dict[Hashable, _Sweep] = {}

    def forget_the_call(self) -> None:
        for table in (self.positions, self.saved, self._slots):
            table.clear()

    def _slot(self, tensor: Tensor, version: int, node: Node | None) -> int:
        saved = Saved(tensor, version != version_of(tensor), self.positions.get(node))  # type: ignore[arg-type]
        memory = (
            id(tensor._storage_ or tensor),
            id(tensor._counter_),
            tensor._offset_,
            tensor._spec_,
        )
        slot = self._slots.setdefault((*memory, *saved[1:]), len(self.saved))
        if slot == len(self.saved):
            self.saved.append(saved)
        return slot

    def _step(self, node: Node) -> _TapeStep:
        edges, spec = [self.positions.get(edge) for edge in node.edges], node.spec  # type: ignore[arg-type]
        if isinstance(node, PrimitiveNode):
            return self._primitive_step(node, edges)
        assert isinstance(node, WriteThroughView) and spec is not None
        layout = spec, node.path
        make = lambda edges, held, sizes: WriteThroughView(edges, *sizes.of(layout))
        return _TapeStep(node.name(), edges, make)

    def _primitive_step(self, node: PrimitiveNode, edges: list[int | None]) -> _TapeStep:
        assert node.saved is not None and node.spec is not None
        numbers = {at: value for at, (value, version) in node.saved.items() if version is None}
        slots = {
            at: self._slot(value, version, node if at == RESULT else node.edges[at])
            for at, (value, version) in node.saved.items()
            if version is not None
        }
        spec, plan, needs = node.spec, node.plan, node.recipe.needs_gradient

        def make(edges: Sequence[Node | None], held: Held, sizes: Substitution) -> Node:
            saved = {at: (sizes.number(value), None) for at, value in numbers.items()}
            saved |= {at: (held.get(slot), None) for at, slot in slots.items()}
            return rebuild.primitive_node(edges, sizes.of(spec), sizes.of(plan), needs, saved)

        read = {
            edge: [slots[source] for _, source in each.from_saved if source in slots]
            for edge, each in enumerate(node.recipe.calls)
            if each is not None
        }
        return _TapeStep(node.name(), edges, make, read)

    def sweep(self, starts: tuple[int, ...], wanted: tuple[bool, ...]) -> _Sweep:
        if (starts, wanted) not in self.sweeps:
            self.sweeps[starts, wanted] = _Sweep(self, starts, wanted)
        return self.sweeps[starts, wanted]


class _Sweep:
    """The steps that lie between some gradients and the entries that are wanted."""

    def __init__(self, tape: Tape, starts: tuple[int, ...], wanted: tuple[bool, ...]) -> None:
        # It compiles functions whose results get nodes of this module.
        from rushlight._compiler.capture.function import Compiled, Settings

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
            if step.edges[edge] in reached
            for slot in slots
        }
        self.freed = {at for at, step in steps.items() if any(step.slots.values())}  # as in eager
        entries, specs = self.entries, tape.specs

        def run(held: Held, gradients: list[Tensor], values: list[int]) -> list[Tensor | None]:
            sizes = Substitution(values)
            nodes: dict[Hashable, Node] = {at: Node((), sizes.of(specs[at])) for at in entries}
            for at, step in steps.items():
                nodes[at] = step.make([nodes.get(edge) for edge in step.edges], held, sizes)
            seeds = [(nodes[at], g) for at, g in zip(starts, gradients, strict=True) if at in nodes]
            found = engine.gradients_at((nodes[at] for at in entries), seeds)
            return [found.get(nodes[at]) for at in entries]

        self.run = Compiled(run, Settings(is_quiet=True))


class CompiledNode(Ported):
    """One node for a stretch of the tape. Each step has a port, for results and saved tensors."""

    __slots__ = ("_freed", "_held", "_last", "_sizes", "_tape", "_versions")
    hides_paths = True

    def __init__(
        self,
        edges: Sequence[Node | None],
        tape: Tape,
        held: list[Any],
        stale: Sequence[int],
        sizes: Substitution,
    ) -> None:
        super().__init__(edges, tape.specs)
        self._tape, self._held, self._sizes = tape, held, sizes
        self._versions = list(map(version_of, held))
        for slot in stale:
            self._versions[slot] = -1
        self._freed: set[int] = set()
        self._last: _Sweep | None = None

    def apply(self, gradient: Bundle, wanted: Sequence[object]) -> Gradients:
        if not gradient:
            return [None] * len(self.edges)
        starts = tuple(sorted(gradient))
        sweep = self._last = self._tape.sweep(starts, tuple(map(bool, wanted)))
        if twice := self._freed & sweep.freed:
            raise released_error(sweep.steps[max(twice)].name)
        held = {slot: self._unpacked(slot, name) for slot, name in sweep.slots.items()}
        found: Any = sweep.run((held, [gradient[at] for at in starts], [*self._sizes.values]), {})
        gradients = [UNREACHED] * len(self.edges)
        for position, each in zip(sweep.entries, found, strict=True):
            gradients[position] = each
        return gradients

    def spec_of(self, index: int) -> Spec | None:
        return self._sizes.of(self.outputs[index])

    def _unpacked(self, slot: int, reader: str) -> Tensor:
        value = self._held[slot]
        require_unwritten(reader, value, self._versions[slot])
        value, position = alias(value), self._tape.histories[slot]
        if position is not None and state.grad_enabled:
            is_entry = position < len(self.edges)
            value._node_ = self.edges[position] if is_entry else self.port(position)
        return value

    def release(self) -> None:
        if self._last is not None:
            self._freed |= self._last.freed
            for slot in self._last.slots:
                if self._tape.readers[slot] <= self._freed:
                    self._held[slot] = None

    def name(self) -> str:
        return "CompiledFunctionBackward"
