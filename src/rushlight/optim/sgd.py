"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from rushlight._core.kinds import is_composite
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim.optimizer import ParamsT

__all__ = ["SGD"]


class SGD(_support.GroupwiseOptimizer):
    """Gradient descent, with optional weight decay and heavy-ball or Nesterov momentum."""

    _live_settings = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        _support.require_non_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        _support.check_hints(foreach, fused, differentiable)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update(self, group: _support.Group, params: list[Any]) -> None:
        descent = -_support.setting(group, "lr")
        momentum = _support.setting_if_used(group, "momentum")
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            direction = -param.grad if group["maximize"] else param.grad
            if is_composite(param) and not is_composite(direction):  # it keeps its positions
                direction = direction.sparse_mask(param)
            reaches_every_row = weight_decay is not None or momentum is not None
            if reaches_every_row and is_composite(direction) and not is_composite(param):
                direction = direction.to_dense()
            if weight_decay is not None:
                direction = direction.add(_support.kept(param, group), alpha=weight_decay)
            if momentum is not None:
                state = self.state[param]
                velocity = state.get("momentum_buffer")
                if velocity is None:
                    velocity = state["momentum_buffer"] = direction.clone()
                else:
                    if is_composite(velocity) and not is_composite(direction):  # from PyTorch
                        velocity = state["momentum_buffer"] = velocity.to_dense()
                    velocity.mul_(momentum).add_(direction, alpha=1 - group["dampening"])
                velocity = _support.kept(velocity, group)
                direction = (
                    direction.add(velocity, alpha=momentum) if group["nesterov"] else velocity
                )
            param.add_(direction, alpha=descent)
