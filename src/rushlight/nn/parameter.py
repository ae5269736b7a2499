"""The tensors that a module learns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from rushlight._missing import missing_name
from rushlight._tensor import Tensor
from rushlight.autograd.attributes import constant_of
from rushlight.core.tensor_base import alias
from rushlight.operators.creation import empty
from rushlight.subclasses.dispatching import dispatches
from rushlight.subclasses.overriding import overrides

__all__ = ["Parameter"]


class _ByMark(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        return cls is Parameter and isinstance(instance, Tensor) and hasattr(instance, "_is_param")


class Parameter(Tensor, metaclass=_ByMark):
    """A leaf tensor that a module registers when it is assigned to an attribute.

    It shares memory with `data`. Operations on it give ordinary tensors. Data of a subclass with
    handlers keeps its class, and is only marked so that `isinstance` takes it for a parameter.
    """

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not {type(data).__name__}")
        kind = type(data := constant_of(data))
        if kind is cls or not (overrides(kind) or dispatches(kind)):
            return alias(data, cls).requires_grad_(requires_grad)  # type: ignore[return-value]
        marked = data.detach().requires_grad_(requires_grad)
        if type(marked) is not kind:
            raise RuntimeError(
                f"a {kind.__name__} can be a Parameter only if detach() keeps its class, "
                f"but that gave a {type(marked).__name__}"
            )
        vars(marked)["_is_param"] = True
        return marked  # type: ignore[return-value]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Only the values: a copied model starts without gradients, and shares no memory.
        return type(self)(self.detach().clone(), self.requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{alias(self).requires_grad_(self.requires_grad)!r}"


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
