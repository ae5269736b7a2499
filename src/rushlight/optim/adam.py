"""Adam (Kingma and Ba, arXiv 1412.6980)."""

from __future__ import annotations

from typing import Any

from rushlight import maximum
from rushlight._core.devices import device
from rushlight._ops.creation import zeros_like
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adam"]


class Adam(_support.CountingOptimizer):
    """Steps along the gradient's running mean, divided by its running root mean square."""

    _live_settings = ("lr", "betas", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _support.check_hints(foreach, fused, differentiable)
        _support.require_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "exp_avg", "exp_avg_sq")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        beta1, beta2 = _support.setting(group, "betas", 0), _support.setting(group, "betas", 1)
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = _support.gradient_of(param, group, weight_decay, lr)
            mean = as_real(state["exp_avg"]).lerp_(gradient, 1 - beta1)
            mean_square = _support.average_square_(state["exp_avg_sq"], gradient, beta2)
            if group["amsgrad"]:
                if "max_exp_avg_sq" not in state:
                    state["max_exp_avg_sq"] = zeros_like(param)
                largest = as_real(state["max_exp_avg_sq"])
                mean_square = maximum(largest, kept(mean_square, group), out=largest)
            # Both means start at 0; dividing by 1 - beta ** count removes that bias.
            scale = (mean_square.sqrt() / (1 - beta2**count) ** 0.5).add_(group["eps"])
            as_real(param).addcdiv_(kept(mean, group), scale, value=-lr / (1 - beta1**count))
