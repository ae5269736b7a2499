"""Adagrad (Duchi, Hazan and Singer, JMLR 12)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(_support.CountingOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _live_settings = ("lr", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        _support.require_non_negative(
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
        )
        _support.check_hints(foreach, fused, differentiable)
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:  # made now, so that processes can share it
            for param in group["params"]:
                self._state_of(param, group)

    def share_memory(self) -> None:
        """Move the sums of squares to memory that other processes can use."""
        for entry in self.state.values():
            entry["sum"].share_memory_()

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return {"sum": _support.filled_like(param, self.defaults["initial_accumulator_value"])}

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            rate = lr / (1 + (count - 1) * group["lr_decay"])
            if param.grad.is_sparse and weight_decay is None and not group["differentiable"]:
                used, gradient = _support.stored_gradient(param, group)
                sums = as_real(state["sum"])
                sums[used] = total = sums[used].addcmul(gradient, gradient)
                as_real(param)[used] -= rate * gradient / (total.sqrt() + group["eps"])
                continue
            gradient = _support.gradient_of(param, group, weight_decay)
            total = as_real(state["sum"]).addcmul_(gradient, gradient)
            as_real(param).addcdiv_(gradient, total.sqrt() + group["eps"], value=-rate)
