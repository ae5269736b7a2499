"""Adam for embeddings, which leaves alone the rows that a batch did not use."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._ops._support import with_a_dim
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["SparseAdam"]


class SparseAdam(_support.CountingOptimizer):
    """Updates the rows that a sparse gradient stores, or a dense one's that are not all zero."""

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
            size = lr * (1 - beta2**count) ** 0.5 / (1 - beta1**count)
            tensors = param, state["exp_avg"], state["exp_avg_sq"]
            values, means, squares = (as_real(with_a_dim(each)) for each in tensors)
            used: Any = ...
            if param.grad.is_sparse:
                used, gradient = _support.stored_gradient(param, group)
            else:
                gradient = with_a_dim(_support.gradient_of(param, group, None)).view_as(values)
            mean = means[used].lerp(gradient, 1 - beta1)
            square = squares[used].lerp(gradient.square(), 1 - beta2)
            moved = values[used] - size * mean / (square.sqrt() + group["eps"])
            is_used = None if param.grad.is_sparse else _rows_with_any(gradient)
            for whole, new in ((means, mean), (squares, square), (values, moved)):
                whole[used] = new if is_used is None else new.where(is_used, whole)


def _rows_with_any(gradient: Tensor) -> Tensor:
    flags = (gradient != 0).unsqueeze(-1).flatten(1).any(1)
    return flags.view(-1, *[1] * (gradient.ndim - 1))
