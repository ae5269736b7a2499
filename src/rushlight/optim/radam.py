"""RAdam (Liu and others, arXiv 1908.03265)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real, kept
from rushlight.optim.optimizer import ParamsT

__all__ = ["RAdam"]

_SHORTEST = 5  # up to this length the step is plain momentum


class RAdam(_support.CountingOptimizer):
    """Adam that adapts its steps only as far as the gradient's variance is known yet."""

    _live_settings = ("lr", "betas", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _support.require_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "exp_avg", "exp_avg_sq")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        beta1, beta2 = _support.setting(group, "betas", 0), _support.setting(group, "betas", 1)
        weight_decay = _support.setting_if_used(group, "weight_decay")
        longest = 2 / (1 - beta2) - 1
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = _support.gradient_of(param, group, weight_decay, lr)
            mean = as_real(state["exp_avg"]).lerp_(gradient, 1 - beta1)
            mean_square = _support.average_square_(state["exp_avg_sq"], gradient, beta2)
            # The length of the plain average that the running mean square is worth.
            filled = 1 - beta2**count
            length = longest - 2 * count * beta2**count / filled
            trust = (_precision(length) / _precision(longest) * filled) ** 0.5
            direction = kept(mean, group)
            if isinstance(length, Tensor) or length > _SHORTEST:
                adapted = direction / (mean_square.sqrt() + group["eps"]) * trust
                if isinstance(length, Tensor):
                    adapted = adapted.where(length > _SHORTEST, direction)
                direction = adapted
            as_real(param).add_(direction, alpha=-lr / (1 - beta1**count))


def _precision(length: Any) -> Any:
    """In proportion to the reciprocal of the adaptive rate's variance."""
    length = _support.at_least(length, _SHORTEST)
    return (length - 4) * (length - 2) / length
