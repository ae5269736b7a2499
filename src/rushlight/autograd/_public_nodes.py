"""The tape as `grad_fn` shows it: an object for each node, of a class that has the node's name.

These are made when asked for, so that the tape's own nodes stay small and of few classes.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor
from rushlight.autograd import _nodes as nodes
from rushlight.autograd._function_node import FunctionNode
from rushlight.autograd._tape import RESULT, PrimitiveNode

_SHOWN = weakref.WeakValueDictionary[int, "Node"]()  # by the id of the node, which each keeps alive
_SECOND_OPERANDS = {"matmul": "mat2", "pow": "exponent", "convolution": "weight"}
Gradients = tuple[Tensor | None, ...]


class Node:
    """One step of a backward pass. That of a custom `Function` has its context's attributes."""

    __slots__ = ("__weakref__", "_node")
    _node: nodes.Node

    def name(self) -> str:
        """The name of the step."""
        return self._node.name()

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input, the node that its gradient goes to and which of its outputs it was."""
        node = self._node
        node.unfold()
        if not isinstance(node, FunctionNode):
            return tuple(map(edge_of, node.edges))
        pairs = zip(node.edges, node.is_tensor, strict=True)
        return tuple(edge_of(edge) for edge, is_tensor in pairs if is_tensor)

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dictionary for the program's own use, which lasts as long as the node."""
        return self._hooks().metadata

    def register_prehook(self, fn: Callable[[Gradients], object]) -> nodes.RemovableHandle:
        """Call `fn(grad_outputs)` before this step. What it returns, unless None, replaces them."""
        return nodes.register(self._hooks().before, fn)

    def register_hook(self, fn: Callable[[Gradients, Gradients], object]) -> nodes.RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after this step. It may return other grad_inputs."""
        return nodes.register(self._hooks().after, fn)

    def _hooks(self) -> nodes.Hooks:
        not_replayable("puts a hook or metadata on a `grad_fn`")
        self._node.unfold()
        return self._node.ensure_hooks()

    def _sequence_nr(self) -> int:
        return int(self._node.sequence)

    def __getattr__(self, name: str) -> Any:
        if (node := self._node if name != "_node" else None) is not None:
            node.unfold()
        if isinstance(node, FunctionNode):
            return node.function if name == "_forward_cls" else getattr(node.context, name)
        if isinstance(node, nodes.Leaf) and name == "variable":
            return node.variable
        if isinstance(node, PrimitiveNode) and (read := _saved_by(node).get(name)):
            return read()
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if not isinstance(self._node, FunctionNode):
            raise AttributeError(f"{type(self).__name__} takes no attributes; use its metadata")
        setattr(self._node.context, name, value)

    def __dir__(self) -> list[str]:
        self._node.unfold()
        saved = _saved_by(self._node) if isinstance(self._node, PrimitiveNode) else ()
        return [*super().__dir__(), *saved]

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class GradientEdge(NamedTuple):
    """Where a tensor's gradient arrives. `grad` and `backward` take it in the tensor's place."""

    node: Node
    output_nr: int
    ownership_token: object = None


def _saved_by(node: PrimitiveNode) -> dict[str, Callable[[], object]]:
    """What reads each saved value, by PyTorch's name for it."""

    def read(position: int) -> object:
        if node.saved is None:
            raise nodes.released_error(node.name())
        value, version = node.saved[position]
        if version is None:
            return value
        return nodes.unpack(node, value, version, node if position == RESULT else None)

    primitive, recipe = node.plan.primitive, node.recipe
    second = _SECOND_OPERANDS.get(primitive.name, "other")
    own = ["index" if name == "index" else second for name in primitive.operand_names[1:2]]
    names = {RESULT: "result", **dict(enumerate(["self", *own, *primitive.operand_names[2:]]))}
    kept = [*recipe.kept, *[RESULT] * recipe.saves_result]
    readers = {names[at]: functools.partial(read, at) for at in kept if at in names}
    for at, name in enumerate(primitive.param_names):
        readers[name] = functools.partial(node.plan.params.__getitem__, at)
    return {f"_saved_{name}": reader for name, reader in readers.items()}


@functools.lru_cache(maxsize=1024)
def _class_named(name: str) -> type[Node]:
    return type(name, (Node,), {"__slots__": (), "__module__": Node.__module__})


def edge_of(node: nodes.Node | None) -> tuple[Node | None, int]:
    """The step that a gradient goes to, and which of its outputs that is."""
    if node is None:
        return None, 0
    owner, index = (node.edges[0], node.index) if isinstance(node, nodes.Port) else (node, 0)
    assert owner is not None
    if (shown := _SHOWN.get(id(owner))) is None:
        shown = object.__new__(_class_named(owner.name()))
        object.__setattr__(shown, "_node", owner)
        shown = _SHOWN.setdefault(id(owner), shown)
    return shown, index


def node_at(edge: GradientEdge) -> nodes.Node:
    node = edge.node._node
    count = len(node.outputs) if isinstance(node, nodes.Ported) else 1
    if not 0 <= edge.output_nr < count:
        raise IndexError(f"{node.name()} has {count} outputs, and so no output {edge.output_nr}")
    return node.port(edge.output_nr) if isinstance(node, nodes.Ported) else node
