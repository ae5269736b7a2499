"""The wrapper that tensors needed before PyTorch 0.4, which much code still uses."""

from __future__ import annotations

from typing import Any

from rushlight._core import tensor
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn

__all__ = ["Variable"]


class _EveryTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_EveryTensor):
    """`Variable(data, requires_grad)` is `data.detach().requires_grad_(requires_grad)`.

    Every tensor is an instance of it.
    """

    def __new__(cls, data: Any = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is None:
            data = tensor._concrete()
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable wraps a tensor, not {type(data).__name__}")
        if volatile:
            warn("volatile=True has no effect; use no_grad()")
        return data.detach().requires_grad_(bool(requires_grad))
