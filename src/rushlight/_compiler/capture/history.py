"""Writes the lines that give a replay's results their history.

A `CompiledNode` stands for each stretch of built-in operations, and the other nodes are copied.
"""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

from rushlight._compiler.capture import backward
from rushlight._compiler.capture.refusal import Refusal
from rushlight._core.kinds import ZERO, kind_of
from rushlight._core.tensor import Tensor, View, version_of
from rushlight.autograd._function_node import FunctionNode
from rushlight.autograd._nodes import Leaf, Node, Port
from rushlight.autograd._paths import path_of
from rushlight.autograd._saving import Packed
from rushlight.autograd._tape import PrimitiveNode, history

if TYPE_CHECKING:
    from rushlight._compiler.capture.effects import Effects


class History:
    def __init__(self, effects: Effects, first_sequence: int) -> None:
        self._out, self._first_sequence = effects, first_sequence
        self._input_nodes = {each.node: each.cell for each in effects.inputs.values()}
        self._nodes: dict[Node, str] = {}

    def rebuild(self) -> None:
        links: list[str] = []
        bases = collections.Counter(
            id(t._view_.base) for t in self._out.visible.values() if t._view_
        )
        for tensor in self._out.visible.values():
            view = tensor._view_
            if view is not None and id(tensor) not in self._out.inputs:
                is_shared = bases[id(view.base)] > 1 or id(view.base) in self._out.visible
                links += self._view_link(tensor, view, is_shared)
        self._make_nodes()
        for tensor in self._out.tensors:
            if tensor._node_ is not None:
                name, edge = self._out.tensor(tensor), self._edge(tensor._node_)
                self._out.lines.append(f"{name}._node_ = {edge}")
        self._out.last += links

    def _make_nodes(self) -> None:
        nodes = self._discover(saved := dict[Node, str]())
        for group in backward.stages(nodes, {each._node_ for each in self._out.tensors}):
            if group[0] in saved:
                self._copy(group[0], saved[group[0]])
            elif len(group) == 1 and getattr(group[0], "saved", None) == {}:  # such as a view's
                self._copy(group[0], "{}")
            else:
                self._fuse(group)

    def _discover(self, saved: dict[Node, str]) -> list[Node]:
        """The nodes that the results lead to. One that is copied may bring more tensors."""
        out, done = self._out, 0
        nodes: dict[Node, None] = {}
        while done < len(out.tensors):
            tensor, done = out.tensors[done], done + 1
            if tensor._grad is not None:
                out.last.append(f"{out.tensor(tensor)}._grad = {out.tensor(tensor._grad)}")
            pending = [history(tensor)]
            while pending:
                node = pending.pop()
                if node is None or node in nodes or self._is_input_node(node):
                    continue
                if node.sequence < self._first_sequence:
                    raise Refusal("returns a tensor whose history none of its variables lead to")
                kept = getattr(node, "saved", None) or ()
                if any(
                    type(x[0]) is Packed for x in (kept.values() if type(kept) is dict else kept)
                ):
                    raise Refusal("returns a tensor whose history has a checkpoint or saving hooks")
                nodes[node] = None
                if not backward.can_be_fused(node):
                    saved[node] = self._saved_by(node)
                pending += () if node.is_released else node.edges
        return list(nodes)

    def _copy(self, node: Node, saved: str) -> None:
        self._nodes[node] = self._out.define(self._node(node, saved))

    def _fuse(self, nodes: list[Node]) -> None:
        out, inside = self._out, set(nodes)
        outside = (edge for node in nodes for edge in node.edges if edge and edge not in inside)
        tape = backward.Tape(entries := list(dict.fromkeys(outside)), nodes)
        held = "".join(f"{self._held(each.tensor)}, " for each in tape.saved)
        stale = [slot for slot, each in enumerate(tape.saved) if each.is_stale]
        edges, kind = ", ".join(map(self._edge, entries)), out.constant(backward.CompiledNode)
        owner = out.define(f"{kind}([{edges}], {out.constant(tape)}, [{held}], {stale}, sizes)")
        self._nodes |= {node: f"{owner}.port({tape.positions[node]})" for node in nodes}
        tape.forget_the_call()

    def _held(self, tensor: Tensor) -> str:
        """An expression for a saved tensor. It is never the one returned: that is a cycle."""
        if kind_of(tensor) is ZERO:
            return f"zeros({self._out.constant(tensor._spec_)})"
        is_input = id(tensor) in self._out.inputs
        return self._out.tensor(tensor) if is_input else self._out.elements(tensor)

    def _view_link(self, tensor: Tensor, view: View, is_shared: bool) -> list[str]:
        """The line that links a returned view to its base, so that writes reach both histories."""
        history(tensor)
        steps: list[View] = []
        step: View | None = view
        starts = {id(each.view): each.cell.value for each in self._out.inputs.values() if each.view}
        while step is not None and id(step) not in starts:
            steps.append(step)
            step = step.parent
        origin = view.base if step is None else starts[id(step)]
        is_alone = view.tracked and not is_shared and id(origin) not in self._out.inputs
        if is_alone and tensor._spec_.is_dense and tensor.numel() == view.base.numel():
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
            return f"{self._out.found(self._input_nodes[node])}._node_"
        assert isinstance(node, Leaf) and node.variable is not None
        return f"leaf_of({self._out.tensor(node.variable)})"

    def _saved_by(self, node: Node) -> str:
        """An expression for what the node holds, besides its edges."""
        if node.hooks is not None and not node.is_released:
            raise Refusal("leaves a hook, or retain_grad(), on a tensor that it returns")

        def kept(value: Tensor | None, version: int) -> str:
            name = self._out.value(value, is_visible=False)
            is_current = value is not None and version == version_of(value)
            return f"{name}, version_of({name})" if is_current else f"{name}, -1"

        if isinstance(node, Leaf):
            return "" if node.variable is None else self._out.tensor(node.variable)
        if isinstance(node, FunctionNode) and node.saved is not None:
            tensors = "".join(
                f"({kept(value, version)}, {index}), " for value, version, index in node.saved
            )
            fields = {name: value for name, value in vars(node.context).items() if name != "_owner"}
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
                plan, needs = self._out.constant(node.plan), node.recipe.needs_gradient
                return f"primitive_node({edges}, {spec}, {plan}, {needs}, {saved})"
        assert isinstance(node, FunctionNode)
        layout = self._out.constant((node.function, node.is_tensor, node.outputs))
        return f"function_node({edges}, *{layout}, {saved})"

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
