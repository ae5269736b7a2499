"""Muon: momentum whose matrix is made nearly orthogonal (see Liu et al., arXiv 2502.16982)."""

from __future__ import annotations

from typing import Any

from rushlight._ops.creation import zeros_like
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group
from rushlight.optim.optimizer import ParamsT

__all__ = ["Muon"]


class Muon(_support.GroupwiseOptimizer):
    """Steps a matrix along its momentum, with the singular values of that brought near 1.

    With `adjust_lr_fn="match_rms_adamw"`, its steps are about as large as AdamW's.
    """

    _live_settings = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        _support.require_non_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f"adjust_lr_fn must be 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}"
            )
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:
            for param in group["params"]:
                _require_real_matrix(param)

    def _update(self, group: Group, params: list[Any]) -> None:
        lr, momentum = _support.setting(group, "lr"), _support.setting(group, "momentum")
        weight_decay = _support.setting(group, "weight_decay")
        for param in params:
            _require_real_matrix(param)
            gradient, state = _support.dense_gradient(param), self.state[param]
            if not state:
                state["momentum_buffer"] = zeros_like(param)
            velocity = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
            direction = gradient.lerp(velocity, momentum) if group["nesterov"] else velocity
            rows, columns = param.shape
            if group["adjust_lr_fn"] == "match_rms_adamw":
                scale = 0.2 * max(rows, columns) ** 0.5
            else:
                scale = max(1, rows / columns) ** 0.5
            param.mul_(1 - lr * weight_decay)
            param.add_(_orthogonalized(direction, group).to(param.dtype), alpha=-lr * scale)


def _require_real_matrix(param: Tensor) -> None:
    if param.ndim != 2 or param.is_complex():
        raise ValueError(
            f"Muon updates only real matrices; give {param._spec_} to another optimizer"
        )


def _orthogonalized(matrix: Tensor, group: Group) -> Tensor:
    """Newton and Schulz's iteration, in bfloat16, with the smaller of the two Gram matrices."""
    (a, b, c), is_tall = group["ns_coefficients"], matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix).bfloat16()
    x = x / x.norm().clamp_min(group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x
