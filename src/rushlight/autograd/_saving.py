"""Hooks that decide how the tape keeps the tensors that it saves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rushlight._core.interpreters import BeneathAutograd
from rushlight._core.stack import Interpreter, Rank
from rushlight._core.state import pop, push, state
from rushlight._core.tensor import Tensor, alias

Hook = Callable[[Any], Any]


class saved_tensors_hooks:
    """Within the block the tape keeps `pack_hook(tensor)` in place of each tensor that it saves.

    Backward gets the tensor from `unpack_hook`. The tapes of `func` transforms are left alone.
    """

    def __init__(self, pack_hook: Hook, unpack_hook: Hook) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        push(_Hooks(self))

    def __exit__(self, *exception: object) -> None:
        pop(_Hooks.rank)


@dataclass(eq=False)
class _Hooks(Interpreter):
    """The place of a pair of hooks in the stack, where autograd looks for them."""

    rank = Rank.SAVED_TENSORS
    hooks: saved_tensors_hooks


class save_on_cpu(saved_tensors_hooks):
    """Keep saved tensors in host memory until backward needs them."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.device, x.cpu()), lambda kept: kept[1].to(kept[0]))


class Packed:
    """Stands for a saved tensor. It keeps the history, and the hooks keep the values."""

    __slots__ = ("_dual", "_kept", "_node", "_spec", "_unpack")

    def __init__(self, tensor: Tensor) -> None:
        hooks = state.stack.of(_Hooks)[-1].hooks
        self._node, self._spec, self._dual = (
            tensor._node_,
            tensor._spec_,
            getattr(tensor, "_dual_", None),
        )
        with BeneathAutograd():
            self._kept, self._unpack = hooks.pack_hook(tensor), hooks.unpack_hook

    def tensor(self) -> Tensor:
        found = self._unpack(self._kept)
        if not isinstance(found, Tensor):
            raise TypeError(f"an unpack hook must return a tensor, not {type(found).__name__}")
        if found.shape != self._spec.shape:
            raise RuntimeError(f"an unpack hook returned {found._spec_} for a saved {self._spec}")
        result = alias(found)
        result._node_ = self._node
        if self._dual is not None:
            result._dual_ = self._dual
        return result


def packed(value: Any) -> Any:
    """What a new node should keep. Only plain autograd, beneath every level, has hooks."""
    is_hooked = state.stack.of(_Hooks) and not state.stack.levels and isinstance(value, Tensor)
    return Packed(value) if is_hooked else value
