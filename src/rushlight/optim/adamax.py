"""Adamax (Kingma and Ba, arXiv 1412.6980, section 7.1)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adamax"]


class Adamax(_support.CountingOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    _live_settings = ("lr", "betas", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _support.require_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "exp_avg", "exp_inf")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        beta1, beta2 = _support.setting(group, "betas", 0), _support.setting(group, "betas", 1)
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = _support.gradient_of(param, group, weight_decay)
            mean = as_real(state["exp_avg"]).lerp_(gradient, 1 - beta1)
            largest = as_real(state["exp_inf"])
            scale = (kept(largest, group) * beta2).maximum(gradient.abs() + group["eps"])
            largest.copy_(scale)
            as_real(param).addcdiv_(kept(mean, group), scale, value=-lr / (1 - beta1**count))
