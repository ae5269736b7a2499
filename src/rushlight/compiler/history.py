"""Writes the lines that give a replay's results their history.

One `CompiledNode` stands for the call's tape where it can. Otherwise the tape is copied node for
node, and its backward runs eagerly. Either way every derivative is the one that eager gives.
"""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any

from rushlight.autograd.function_node import FunctionNode
from rushlight.autograd.graph import Leaf, Node, Port
from rushlight.autograd.paths import path_of
from rushlight.autograd.tape import PrimitiveNode, WriteThroughView, history
from rushlight.compiler import backward
from rushlight.compiler.refusal import Refusal
from rushlight.core.tensor_base import Tensor, View, version_of

if TYPE_CHECKING:
    from rushlight.compiler.effects import Effects


class History:
    def __init__(self, effects: Effects, first_sequence: int) -> None:
        self._out, self._first_sequence = effects, first_sequence
        self._input_nodes = {each.node: each.cell for each in effects.inputs.values()}
        self._nodes: dict[Node, str] = {}

    def rebuild(self) -> None:
        links: list[str] = []
        saved: dict[Node, str] = {}
        pending: list[Node] = []
        bases = collections.Counter(id(t._view.base) for t in self._out.visible.values() if t._view)
        for tensor in self._out.visible.values():
            view = tensor._view
            if view is not None and id(tensor) not in self._out.inputs:
                is_shared = bases[id(view.base)] > 1 or id(view.base) in self._out.visible
                links += self._view_link(tensor, view, is_shared)
        self._fuse()
        done = 0
        while done < len(self._out.tensors) or pending:
            for tensor in self._out.tensors[done:]:
                done += 1
                if (node := history(tensor)) is not None:
                    pending.append(node)
                if tensor._grad is not None:
                    self._out.last.append(
                        f"{self._out.tensor(tensor)}._grad = {self._out.tensor(tensor._grad)}"
                    )
            while pending:
                node = pending.pop()
                if not (node in saved or node in self._nodes or self._is_input_node(node)):
                    saved[node] = self._saved_by(node)
                    pending += () if node.is_released else filter(None, node.edges)
        for node in sorted(saved, key=lambda node: node.sequence):
            self._nodes[node] = self._out.define(self._node(node, saved[node]))
        for tensor in self._out.tensors:
            if tensor._node is not None:
                self._out.lines.append(
                    f"{self._out.tensor(tensor)}._node = {self._edge(tensor._node)}"
                )
        self._out.last += links

    def _fuse(self) -> None:
        effects = self._out

        def is_inside(node: Node) -> bool:
            return bool(node.edges) and node.sequence > self._first_sequence

        roots = dict.fromkeys(filter(is_inside, filter(None, map(history, effects.tensors))))
        nodes = backward.nodes_beneath(roots, is_inside)
        if not nodes:
            return
        outside = [edge for node in nodes for edge in node.edges if edge and not is_inside(edge)]
        # Nobody can ask for the gradient of a leaf that the call made and did not return.
        shown = {each._node for each in effects.tensors}
        entries = [x for x in dict.fromkeys(outside) if x in shown or self._is_input_node(x)]
        lost = set(outside).difference(entries)
        if not entries or any(x.hooks or x.sequence < self._first_sequence for x in lost):
            return
        tape = backward.Tape(entries, nodes)
        held = "".join(f"{self._held(each.value)}, " for each in tape.saved)
        stale = [slot for slot, each in enumerate(tape.saved) if each.is_stale]
        edges = ", ".join(map(self._edge, entries))
        kind, constant = effects.constant(backward.CompiledNode), effects.constant(tape)
        owner = effects.define(f"{kind}([{edges}], {constant}, [{held}], {stale})")
        for root in roots:
            self._nodes[root] = effects.define(f"{owner}.port({tape.positions[root]})")
        tape.forget_the_call()

    def _held(self, value: Any) -> str:
        """A saved result is never the tensor that is returned, which would make a cycle."""
        if not isinstance(value, Tensor):
            return self._out.container(value, False, 0)
        is_input = id(value) in self._out.inputs
        return self._out.tensor(value) if is_input else self._out.elements(value)

    def _view_link(self, tensor: Tensor, view: View, is_shared: bool) -> list[str]:
        """A write through a returned view must reach the history of what else shows its base."""
        history(tensor)
        steps: list[View] = []
        step: View | None = view
        starts = {id(each.view): each.cell.value for each in self._out.inputs.values() if each.view}
        while step is not None and id(step) not in starts:
            steps.append(step)
            step = step.parent
        origin = view.base if step is None else starts[id(step)]
        if not is_shared and id(origin) not in self._out.inputs:
            return []
        own = [(each.plan.primitive, each.plan.params) for each in reversed(steps)]
        path = self._out.constant(path_of(view) if step is None else own)
        names = ", ".join(map(self._out.tensor, (tensor, origin)))
        return [f"link_view({names}, {path}, {view.tracked})"]

    def _is_input_node(self, node: Node) -> bool:
        tensor = node.variable if isinstance(node, Leaf) else None
        return node in self._input_nodes or id(tensor) in self._out.inputs

    def _edge(self, node: Node | None) -> str:
        if node is None or node in self._nodes:
            return "None" if node is None else self._nodes[node]
        if node in self._input_nodes:
            return f"{self._out.found(self._input_nodes[node])}._node"
        assert isinstance(node, Leaf) and node.variable is not None
        return f"leaf_of({self._out.tensor(node.variable)})"

    def _saved_by(self, node: Node) -> str:
        """An expression for what the node holds, besides its edges."""
        if node.sequence < self._first_sequence:
            raise Refusal("returns a tensor whose history none of its variables lead to")
        if node.hooks is not None and not node.is_released:
            raise Refusal("leaves a hook, or retain_grad(), on a tensor that it returns")

        def kept(value: Any, version: int | None) -> str:
            name = self._out.value(value, is_visible=False)
            if version is None or value is None:
                return f"{name}, {version}"
            return f"{name}, version_of({name})" if version == version_of(value) else f"{name}, -1"

        if isinstance(node, Leaf):
            return "" if node.variable is None else self._out.tensor(node.variable)
        if isinstance(node, PrimitiveNode) and node.saved is not None:
            return (
                "{" + ", ".join(f"{at}: ({kept(*each)})" for at, each in node.saved.items()) + "}"
            )
        if isinstance(node, FunctionNode) and node.saved is not None:
            tensors = "".join(
                f"({kept(value, version)}, {index}), " for value, version, index in node.saved
            )
            fields = backward.context_fields(node)
            return f"[{tensors}], {self._out.container(fields, False, 0)}"
        return ""

    def _node(self, node: Node, saved: str) -> str:
        spec = self._out.constant(node.spec)
        if node.is_released:
            return f"Released([{self._edges_beyond(node)}], {spec}, {node.name()!r})"
        edges = "[" + ", ".join(map(self._edge, node.edges)) + "]"
        match node:
            case Leaf():
                return f"leaf_of({saved or f'wrap(None, {spec})'})"
            case Port():
                return f"port({edges}[0], {node.index}, {spec})"
            case PrimitiveNode():
                plan, recipe = (
                    self._out.constant(node.plan),
                    self._out.constant(node.recipe),
                )
                return f"primitive_node({edges}, {spec}, {plan}, {recipe}, {saved})"
            case FunctionNode():
                layout = self._out.constant((node.function, node.is_tensor, node.outputs))
                return f"function_node({edges}, *{layout}, {saved})"
        assert isinstance(node, WriteThroughView)
        return f"WriteThroughView({edges}, {spec}, {self._out.constant(node.path)})"

    def _edges_beyond(self, released: Node) -> str:
        """What a freed node leads to, so that differentiating by it says that it was freed."""
        reached: dict[Node, None] = {}
        pending, seen = [released], {released}
        while pending:
            for edge in pending.pop().edges:
                if edge is not None and edge not in seen:
                    seen.add(edge)
                    if edge in self._nodes or self._is_input_node(edge):
                        reached[edge] = None
                    else:
                        pending.append(edge)
        return ", ".join(map(self._edge, reached)) or "None"
