"""The tensors that a module learns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from rushlight._missing import missing_name
from rushlight._tensor import Tensor
from rushlight.core.tensor_base import alias
from rushlight.operators.creation import empty

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf tensor that a module registers when it is assigned to an attribute.

    It shares memory with `data`. Operations on it give ordinary tensors.
    """

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not {type(data).__name__}")
        return alias(data, cls).requires_grad_(requires_grad)  # type: ignore[return-value]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Only the values: a copied model starts without gradients, and shares no memory.
        return type(self)(self.detach().clone(), self.requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{alias(self).requires_grad_(self.requires_grad)!r}"


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
