"""Adam for embeddings, which leaves alone the rows that a batch did not use."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._ops._support import with_a_dim
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group
from rushlight.optim.optimizer import ParamsT

__all__ = ["SparseAdam"]


class SparseAdam(_support.CountingOptimizer):
    """Gradients are dense here, so a row counts as used if its gradient is not all zero."""

    _live_settings = ("lr", "betas")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr, eps=eps)
        _support.require_betas(betas)
        defaults = {"lr": lr, "betas": tuple(betas), "eps": eps, "maximize": maximize}
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        return _support.zeros_for(param, "exp_avg", "exp_avg_sq")

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        beta1, beta2 = _support.setting(group, "betas", 0), _support.setting(group, "betas", 1)
        for param in params:
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            gradient = with_a_dim(-param.grad if group["maximize"] else param.grad)
            is_used = (gradient != 0).unsqueeze(-1).flatten(1).any(1)
            is_used = is_used.view(-1, *[1] * (gradient.ndim - 1))
            mean, square = (with_a_dim(state[name]) for name in ("exp_avg", "exp_avg_sq"))
            mean.copy_(mean.lerp(gradient, 1 - beta1).where(is_used, mean))
            square.copy_(square.lerp(gradient.square(), 1 - beta2).where(is_used, square))
            size = lr * (1 - beta2**count) ** 0.5 / (1 - beta1**count)
            with_a_dim(param).sub_((size * mean / (square.sqrt() + group["eps"])).where(is_used, 0))
