"""Adafactor (Shazeer and Stern, arXiv 1804.04235)."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, at_least
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adafactor"]


class Adafactor(_support.CountingOptimizer):
    """Like RMSprop, but a matrix keeps mean squares only for its rows and for its columns.

    A step is at most `lr` times the larger of `eps[1]` and the parameter's root mean square.
    """

    _live_settings = ("lr", "weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        _support.require_non_negative(
            lr=lr, weight_decay=weight_decay, eps=min(eps[0] or 0, eps[1])
        )
        if not (beta2_decay <= 0 and d >= 1):
            raise ValueError(f"expected beta2_decay <= 0 and d >= 1, not {beta2_decay} and {d}")
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        if param.is_complex():
            raise RuntimeError("Adafactor cannot update complex parameters")
        if param.ndim < 2:
            return _support.zeros_for(param, "variance")
        *batch, rows, columns = param.shape
        return {
            "row_var": param.new_zeros(*batch, rows, 1),
            "col_var": param.new_zeros(*batch, 1, columns),
        }

    def _update(self, group: Group, params: list[Any]) -> None:
        lr = _support.setting(group, "lr")
        weight_decay = _support.setting_if_used(group, "weight_decay")
        for param in params:
            gradient = _support.gradient_of(param, group, None)
            state = self._state_of(param, group)
            count = _support.step_count(state["step"].add_(1))
            floor, least_scale = group["eps"]
            floor = dtypes.finfo(param.dtype).eps if floor is None else floor
            rate = lr / at_least(lr * count**0.5, 1)  # the lesser of lr and 1 / sqrt(count)
            size = _root_mean_square(param).clamp_min(least_scale) * rate
            if weight_decay is not None:
                param.mul_(1 - lr * weight_decay)
            squares, weight = gradient.square(), count ** group["beta2_decay"]
            if param.ndim < 2:
                variance = state["variance"].lerp_(squares, weight)
            else:
                rows = state["row_var"].lerp_(squares.mean(-1, keepdim=True), weight)
                columns = state["col_var"].lerp_(squares.mean(-2, keepdim=True), weight)
                variance = rows * columns / rows.mean(-2, keepdim=True).clamp_min(floor)
            update = gradient * variance.clamp_min(floor * floor).rsqrt()
            param.sub_(update * (size / (_root_mean_square(update) / group["d"]).clamp_min(1)))


def _root_mean_square(values: Tensor) -> Tensor:
    return values.norm() / values.numel() ** 0.5
