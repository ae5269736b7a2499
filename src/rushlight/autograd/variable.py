"""The wrapper that tensors needed before PyTorch 0.4, which much code still uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight._core import tensor
from rushlight._core.missing import missing_name
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight.autograd._engine import after_backward

__all__ = ["Variable"]


class _EveryTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class _Engine:
    def queue_callback(self, callback: Callable[[], object]) -> None:
        """From a hook or a custom backward: call this when the backward pass ends."""
        if state.after_backward is None:
            raise RuntimeError("queue_callback can be called only during a backward pass")
        after_backward(lambda: callback())  # a new function, since each call counts


class Variable(metaclass=_EveryTensor):
    """`Variable(data, requires_grad)` is `data.detach().requires_grad_(requires_grad)`.

    Every tensor is an instance of it.
    """

    _execution_engine = _Engine()

    def __new__(cls, data: Any = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is None:
            data = tensor._concrete()
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable wraps a tensor, not {type(data).__name__}")
        if volatile:
            warn("volatile=True has no effect; use no_grad()")
        return data.detach().requires_grad_(bool(requires_grad))


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
