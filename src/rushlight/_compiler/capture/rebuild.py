"""What the function that repeats a call's effects may call."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from types import MemberDescriptorType
from typing import Any, TypeVar

from rushlight._backends.arrays.host import allocate
from rushlight._core.conjugation import toggled
from rushlight._core.gpus import placed
from rushlight._core.kinds import ZERO
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, alias, counter_of, storage_of, version_of, wrap
from rushlight.autograd._attributes import leaf_of, requires_grad_, set_data
from rushlight.autograd._function_node import FunctionCtx, FunctionNode
from rushlight.autograd._nodes import Gradients, Node, Port, released_error
from rushlight.autograd._paths import Path, follow
from rushlight.autograd._tape import PrimitiveNode, recipe_for
from rushlight.autograd.function import Function

__all__ = [
    "alias",
    "allocate",
    "counter_of",
    "leaf_of",
    "placed",
    "requires_grad_",
    "set_data",
    "toggled",
    "version_of",
]

T = TypeVar("T")
Edges = Sequence[Node | None]
set_attribute = object.__setattr__


def record(kind: type[T], fields: Iterable[tuple[str, object]]) -> T:
    instance = kind.__new__(kind)
    for name, value in fields:
        if isinstance(getattr(kind, name, None), MemberDescriptorType):  # a slot
            set_attribute(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance


def bump(counters: list[list[int]], writes: int) -> None:
    for counter in {id(each): each for each in counters}.values():
        counter[0] += writes


def window(
    owner: Tensor, spec: Spec, shift: int, kind: type[Tensor], shares_counter: bool
) -> Tensor:
    storage, offset = storage_of(owner), owner._offset_ + shift
    tensor = wrap(storage.window(spec, offset), spec, kind)
    tensor._storage_, tensor._offset_ = storage, offset
    tensor._counter_ = owner._counter_ if shares_counter else [0]
    return tensor


def zeros(spec: Spec) -> Tensor:
    """For a lazy zero that the tape saved, since built code needs memory."""
    return ZERO.new(spec).clone()


def link_view(tensor: Tensor, origin: Tensor, path: Path, tracked: bool) -> None:
    storage_of(tensor)
    was_enabled, state.grad_enabled = state.grad_enabled, tracked
    try:
        tensor._view_ = follow(path, origin)._view_
    finally:
        state.grad_enabled = was_enabled


class Released(Node):
    """Stands for a part of the tape that the call itself has already run backward through."""

    __slots__ = ("_name",)

    def __init__(self, edges: Edges, spec: Spec | None, name: str) -> None:
        super().__init__(edges, spec)
        self._name = name

    def apply(self, gradient: object, wanted: Sequence[object]) -> Gradients:
        raise released_error(self._name)

    @property
    def is_released(self) -> bool:
        return True

    def name(self) -> str:
        return self._name


def primitive_node(edges: Edges, spec: Spec, plan: Plan, needs_gradient: int, saved: Any) -> Node:
    node, recipe = PrimitiveNode(edges, spec), recipe_for(plan, needs_gradient)
    assert recipe is not None
    node.plan, node.recipe, node.saved = plan, recipe, saved
    return node


def function_node(
    edges: Edges,
    function: type[Function],
    is_tensor: Sequence[bool],
    outputs: list[Spec | None],
    saved: Any,
    fields: dict[str, object],
) -> Node:
    node = FunctionNode(function, record(FunctionCtx, fields.items()), edges, is_tensor)
    node.outputs, node.saved, node.context._owner = outputs, saved, weakref.ref(node)
    return node


def port(owner: Node, index: int, spec: Spec) -> Node:
    return owner.port(index) if isinstance(owner, FunctionNode) else Port(owner, index, spec)
