"""Adadelta (Zeiler, arXiv 1212.5701)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adadelta"]


class Adadelta(_support.CountingOptimizer):
    """Scales the gradient by the running root mean square of the steps, over its own."""

    _live_settings = ("lr", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be from 0 to 1, not {rho}")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "square_avg", "acc_delta")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr, rho, eps = _support.setting(group, "lr"), group["rho"], group["eps"]
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            state["step"].add_(1)
            gradient = _support.gradient_of(param, group, weight_decay)
            mean_square = _support.average_square_(state["square_avg"], gradient, rho)
            usual_change = (as_real(state["acc_delta"]) + eps).sqrt()
            change = usual_change / (mean_square + eps).sqrt() * gradient
            _support.average_square_(state["acc_delta"], change, rho)
            as_real(param).add_(change, alpha=-lr)
