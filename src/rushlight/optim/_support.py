"""The pieces of a step that the compiler can replay.

Once its state exists, such a step changes only tensors and reads no tensor's value.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import tensor
from rushlight._core import deferral, devices, dtypes
from rushlight._core.dispatch import call
from rushlight._core.faking import beside
from rushlight._core.kinds import is_composite
from rushlight._core.state import live_number, state
from rushlight._ops.creation import zeros_like
from rushlight._ops.interop import lacks_values
from rushlight._primitives import views
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad, set_grad_enabled
from rushlight.optim.optimizer import Optimizer, counts_on_device

Group = dict[str, Any]


@functools.cache
def _deferred_update() -> Callable[..., None]:
    from rushlight.optim._deferring import update  # which loads the compiler

    return update


class GroupwiseOptimizer(Optimizer):
    """An optimizer that updates each group from the gradients that are already there."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters that have a gradient, and return what `closure` returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if deferral.replays_updates():
            _deferred_update()(self, GroupwiseOptimizer._update_groups)
        else:
            self._update_groups()
        return loss

    def _update_groups(self) -> None:
        for group in self.param_groups:
            with set_grad_enabled(bool(group.get("differentiable", False))):
                self._update(group, [param for param in group["params"] if param.grad is not None])

    def _update(self, group: Group, params: list[Any]) -> None:
        raise NotImplementedError


class CountingOptimizer(GroupwiseOptimizer):
    """An optimizer whose state for each parameter begins with a count of its steps."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for entry in self.state.values():
            for name in self._scalars:  # an older checkpoint holds them as Python numbers
                if name in entry and not isinstance(entry[name], Tensor):
                    entry[name] = scalar(entry[name])

    def _state_of(self, param: Tensor, group: Group) -> dict[str, Tensor]:
        entry: dict[str, Tensor] = self.state[param]
        if not entry:
            with beside(param):
                home = param.device if counts_on_device(group) else devices.CPU
                entry.update(step=scalar(0, home), **self._initial_state(param, group, home))
        return entry

    def _initial_state(
        self, param: Tensor, group: Group, home: devices.device
    ) -> dict[str, Tensor]:
        """The other entries. `home` is the device of the count."""
        raise NotImplementedError


def scalar(value: float, device: devices.device = devices.CPU) -> Tensor:
    """A 0-dim entry of the state, in at least single precision."""
    is_double = dtypes.default.floating is dtypes.float64
    # Unlike `full`, this is never queued, so reading a count back flushes nothing.
    return tensor(value, dtype=dtypes.float64 if is_double else dtypes.float32, device=device)


def zeros_for(param: Tensor, *names: str) -> dict[str, Tensor]:
    return {name: zeros_like(param) for name in names}


def filled_like(param: Tensor, value: Any) -> Tensor:
    """A tensor like `param` full of `value`, in both parts of a complex element."""
    result = zeros_like(param)
    as_real(result).fill_(value)
    return result


def dense_gradient(param: Any) -> Tensor:
    """The gradient of a dense parameter, with the zeros that a sparse one leaves out."""
    gradient: Tensor = param.grad
    if is_composite(param):
        raise NotImplementedError(
            "only SGD updates a sparse parameter; for another optimizer, make its values the "
            "parameter, and the sparse tensor from them in forward"
        )
    return gradient.to_dense() if is_composite(gradient) else gradient


def stored_gradient(param: Any, group: Group) -> tuple[tuple[Tensor, ...], Tensor]:
    """A subscript for the parts that a sparse gradient stores, and the gradient of each.

    A part that it stores twice comes twice, with the whole sum. So no size depends on values, and
    a compiled step replays. Assign through the subscript; never accumulate.
    """
    from rushlight.sparse._entries import totals

    values = totals(param.grad)
    return param.grad._indices().unbind(), as_real(-values if group["maximize"] else values)


def gradient_of(param: Any, group: Group, weight_decay: Any, lr: Any = None) -> Tensor:
    """The gradient to descend along, as real numbers, with the weight decay in it.

    Given `lr`, a group with `decoupled_weight_decay` has its parameter shrunk here instead.
    """
    gradient = dense_gradient(param)
    gradient = -gradient if group["maximize"] else gradient
    if weight_decay is not None:
        if lr is not None and group["decoupled_weight_decay"]:
            param.mul_(1 - lr * weight_decay)
        else:
            gradient = gradient.add(kept(param, group), alpha=weight_decay)
    return as_real(gradient)


def average_square_(mean_square: Tensor, values: Tensor, decay: Any) -> Tensor:
    """Take `values` into a running mean of squares, and return that as real numbers."""
    return as_real(mean_square).mul_(decay).addcmul_(values, values, value=1 - decay)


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
    is_readable = state.stack.recorder is None and step._array_ is not None
    return step.item() if is_readable else step.to(dtypes.float64, copy=True)


def scalar_value(entry: Tensor, group: Group) -> Any:
    """As `step_count`, for a 0-dim entry that may have been computed from a learned setting."""
    return (
        entry.to(dtypes.float64, copy=True)
        if group.get("differentiable", False)
        else step_count(entry)
    )


def at_least(value: Any, lowest: float) -> Any:
    return value.clamp_min(lowest) if isinstance(value, Tensor) else max(value, lowest)


def as_real(tensor: Tensor) -> Tensor:
    """The tensor, or a view of its real and imaginary parts if it is complex."""
    return call(views.view_as_real, tensor) if tensor.is_complex() else tensor


def require_non_negative(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"a tensor given as {name} must have one element, not {value.numel()}")
        if not (isinstance(value, Tensor) and lacks_values(value)) and not value >= 0:
            raise ValueError(f"{name} must be at least 0, not {value}")


def require_betas(betas: Any) -> None:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers, at least 0 and below 1, not {betas}")


def check_hints(foreach: bool | None, fused: bool | None, differentiable: bool) -> None:
    """Refuse what PyTorch refuses of `foreach` and `fused`, which otherwise change nothing."""
    if fused and (foreach or differentiable):
        raise RuntimeError("fused=True cannot be combined with foreach or differentiable")


def kept(tensor: Tensor, group: Group) -> Tensor:
    """An operand that a later write will change, in a form that the tape can save."""
    return tensor.clone() if group.get("differentiable", False) else tensor
