"""The pieces of a step that the compiler can replay.

Once its state exists, such a step changes only tensors and reads no tensor's value.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad, set_grad_enabled
from rushlight.core.dispatch import call
from rushlight.core.state import live_number, state
from rushlight.operators.exchange import lacks_values
from rushlight.optim.optimizer import Optimizer
from rushlight.primitives import views

Group = dict[str, Any]


class GroupwiseOptimizer(Optimizer):
    """An optimizer that updates each group from the gradients that are already there."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters that have a gradient, and return what `closure` returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            with set_grad_enabled(bool(group["differentiable"])):
                self._update(group, [param for param in group["params"] if param.grad is not None])
        return loss

    def _update(self, group: Group, params: list[Any]) -> None:
        raise NotImplementedError


def setting(group: Group, name: str, position: int | None = None) -> Any:
    """A live setting, as a number or a 0-dim tensor."""
    value = live_number(group, name, position)
    return value.reshape(()) if isinstance(value, Tensor) and value.ndim else value


def setting_if_used(group: Group, name: str) -> Any:
    """A live setting, or None while it is the number 0."""
    is_used = isinstance(group[name], Tensor) or group[name] != 0
    return setting(group, name) if is_used else None


def step_count(step: Tensor) -> Any:
    """A number for quick Python arithmetic, or a tensor if it is recorded or has no value."""
    return step.item() if state.recorder is None and step._array is not None else step.double()


def as_real(tensor: Tensor) -> Tensor:
    """A complex tensor is optimized as its real and imaginary parts."""
    return call(views.view_as_real, tensor) if tensor.is_complex() else tensor


def require_non_negative(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"a tensor given as {name} must have one element, not {value.numel()}")
        if not (isinstance(value, Tensor) and lacks_values(value)) and not value >= 0:
            raise ValueError(f"{name} must be at least 0, not {value}")


def check_hints(foreach: bool | None, fused: bool | None, differentiable: bool) -> None:
    """`foreach` and `fused` choose among PyTorch's implementations. Here they change nothing."""
    if fused and (foreach or differentiable):
        raise RuntimeError("fused=True cannot be combined with foreach or differentiable")


def kept(tensor: Tensor, group: Group) -> Tensor:
    """An operand that a later write will change, in a form that the tape can save."""
    return tensor.clone() if group["differentiable"] else tensor
