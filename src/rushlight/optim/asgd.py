"""ASGD (Polyak and Juditsky, SIAM Journal on Control and Optimization 30)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["ASGD"]


class ASGD(_support.CountingOptimizer):
    """Gradient descent at a falling rate. The state "ax" averages the parameters from step `t0`."""

    _live_settings = ("lr", "weight_decay")
    _scalars = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, weight_decay=weight_decay)
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        rate = _support.scalar(0, param.device).fill_(_support.setting(group, "lr"))
        share = _support.scalar(1, param.device)
        return {"eta": rate, "mu": share, **_support.zeros_for(param, "ax")}

    def _update(self, group: Group, params: list[Any]) -> None:
        lr, decay = _support.setting(group, "lr"), group["lambd"]
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = _support.gradient_of(param, group, weight_decay)
            rate, share = (_support.scalar_value(state[name], group) for name in ("eta", "mu"))
            target = as_real(param).mul_(1 - decay * rate).add_(gradient, alpha=-rate)
            as_real(state["ax"]).lerp_(kept(target, group), share)
            state["eta"].fill_(lr / (1 + decay * lr * count) ** group["alpha"])
            state["mu"].fill_(1 / _support.at_least(count - group["t0"], 1))
