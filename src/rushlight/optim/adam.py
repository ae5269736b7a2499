"""Adam (Kingma and Ba, arXiv 1412.6980)."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor
from rushlight.core import devices, dtypes
from rushlight.core.faking import beside
from rushlight.operators.creation import full, zeros_like
from rushlight.operators.pointwise import maximum
from rushlight.optim import _support
from rushlight.optim._support import as_real, kept
from rushlight.optim.optimizer import ParamsT, counts_on_device

__all__ = ["Adam"]


class Adam(_support.GroupwiseOptimizer):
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
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers, at least 0 and below 1, not {betas}")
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for entry in self.state.values():  # an older checkpoint counts steps in a Python number
            if "step" in entry and not isinstance(entry["step"], Tensor):
                entry["step"] = _counter(entry["step"])

    def _state_of(self, param: Tensor, group: _support.Group) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[param]
        if not state:
            with beside(param):
                step = _counter(0, param.device if counts_on_device(group) else devices.CPU)
            state.update(step=step, exp_avg=zeros_like(param), exp_avg_sq=zeros_like(param))
        if group["amsgrad"] and "max_exp_avg_sq" not in state:
            state["max_exp_avg_sq"] = zeros_like(param)
        return state

    def _update(self, group: _support.Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        beta1, beta2 = _support.setting(group, "betas", 0), _support.setting(group, "betas", 1)
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = -param.grad if group["maximize"] else param.grad
            if weight_decay is not None and group["decoupled_weight_decay"]:
                param.mul_(1 - lr * weight_decay)
            elif weight_decay is not None:
                gradient = gradient.add(kept(param, group), alpha=weight_decay)
            gradient = as_real(gradient)
            mean = as_real(state["exp_avg"]).lerp_(gradient, 1 - beta1)
            mean_square = as_real(state["exp_avg_sq"]).mul_(beta2)
            mean_square.addcmul_(gradient, gradient, value=1 - beta2)
            if group["amsgrad"]:
                largest = as_real(state["max_exp_avg_sq"])
                mean_square = maximum(largest, kept(mean_square, group), out=largest)
            # Both means start at 0; dividing by 1 - beta ** count removes that bias.
            scale = (mean_square.sqrt() / (1 - beta2**count) ** 0.5).add_(group["eps"])
            as_real(param).addcdiv_(kept(mean, group), scale, value=-lr / (1 - beta1**count))


def _counter(count: float, device: devices.device = devices.CPU) -> Tensor:
    is_double = dtypes.default.floating is dtypes.float64
    return full((), count, dtype=dtypes.float64 if is_double else dtypes.float32, device=device)
