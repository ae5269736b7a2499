"""NAdam (Dozat, ICLR 2016 workshop)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["NAdam"]


class NAdam(_support.CountingOptimizer):
    """Adam with Nesterov momentum, which warms up at the pace `momentum_decay`."""

    _live_settings = ("lr", "betas", "weight_decay")
    _scalars = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        _support.require_non_negative(
            lr=lr, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay
        )
        _support.require_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        means = _support.zeros_for(param, "exp_avg", "exp_avg_sq")
        return {"mu_product": _support.scalar(1, home), **means}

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
            momentum, next_momentum = (
                beta1 * (1 - 0.5 * 0.96 ** (at * group["momentum_decay"]))
                for at in (count, count + 1)
            )
            product = state["mu_product"]
            product = _support.scalar_value(product.fill_(product * momentum), group)
            scale = (mean_square / (1 - beta2**count)).sqrt() + group["eps"]
            target = as_real(param).addcdiv_(
                gradient, scale, value=-lr * (1 - momentum) / (1 - product)
            )
            ahead = next_momentum / (1 - product * next_momentum)
            target.addcdiv_(kept(mean, group), scale, value=-lr * ahead)
