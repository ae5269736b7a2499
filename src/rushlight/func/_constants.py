"""The arguments that a transform does not differentiate by."""

from __future__ import annotations

from typing import Any

from rushlight._core import pytree
from rushlight._core.kinds import unwrap_closed
from rushlight._core.tensor import Tensor
from rushlight.autograd._differentiate import Differentiate


def _children(node: Any) -> tuple[list[Any], pytree.TreeSpec]:
    return pytree.tree_flatten(node, lambda each: each is not node)


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return list(map(id, first)) == list(map(id, second))


class Constants:
    """Lifts tensors to a level, so that the function may write varying values into them.

    A list or dict that holds one is copied. Changes to the copy reach the original at the end.
    """

    def __init__(self, level: Differentiate) -> None:
        self._level = level
        self._lifted: dict[int, Any] = {}  # by the identity of the original
        self._originals: dict[int, Any] = {}  # and the other way
        self._copies: list[tuple[Any, list[Any], pytree.TreeSpec]] = []

    def lift(self, value: Any) -> Any:
        if not isinstance(value, (Tensor, tuple, list, dict)):
            return value
        if id(value) not in self._lifted:
            self._lifted[id(value)] = value  # for a container that holds itself
            is_tensor = isinstance(value, Tensor)
            lifted = self._level.lift(unwrap_closed(value)) if is_tensor else self._copy(value)
            self._lifted[id(value)], self._originals[id(lifted)] = lifted, value
        return self._lifted[id(value)]

    def _copy(self, container: Any) -> Any:
        children, structure = _children(container)
        lifted = list(map(self.lift, children))
        if _are_same(lifted, children):
            return container
        copy = pytree.tree_unflatten(lifted, structure)
        if not isinstance(copy, tuple):
            self._copies.append((copy, lifted, structure))
        return copy

    def __enter__(self) -> Constants:
        return self

    def __exit__(self, *exception: object) -> None:
        for copy, before, structure_before in self._copies:
            after, structure = _children(copy)
            if structure != structure_before or not _are_same(after, before):
                original = self._originals[id(copy)]
                items = [self._originals.get(id(each), each) for each in after]
                refill = original.update if isinstance(original, dict) else original.extend
                original.clear()
                refill(pytree.tree_unflatten(items, structure))
