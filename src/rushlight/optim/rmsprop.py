"""RMSprop (Tieleman and Hinton; centred as in Graves, arXiv 1308.0850)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["RMSprop"]


class RMSprop(_support.CountingOptimizer):
    """Divides the gradient by its running root mean square, or if `centered` by its deviation."""

    _live_settings = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _support.require_non_negative(
            lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum
        )
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "square_avg")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr, alpha = _support.setting(group, "lr"), group["alpha"]
        momentum = _support.setting_if_used(group, "momentum")
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            for name, is_used in (
                ("momentum_buffer", momentum is not None),
                ("grad_avg", group["centered"]),
            ):
                if is_used and name not in state:
                    state.update(_support.zeros_for(param, name))
            state["step"].add_(1)
            gradient = _support.gradient_of(param, group, weight_decay)
            spread = _support.average_square_(state["square_avg"], gradient, alpha)
            if group["centered"]:
                mean = kept(as_real(state["grad_avg"]).lerp_(gradient, 1 - alpha), group)
                spread = spread.addcmul(mean, mean, value=-1)
            scale = spread.sqrt() + group["eps"]
            if momentum is None:
                as_real(param).addcdiv_(gradient, scale, value=-lr)
            else:
                velocity = (
                    as_real(state["momentum_buffer"]).mul_(momentum).addcdiv_(gradient, scale)
                )
                as_real(param).add_(kept(velocity, group), alpha=-lr)
