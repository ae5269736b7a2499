"""Rprop (Riedmiller and Braun, ICNN 1993)."""

from __future__ import annotations

from typing import Any

from rushlight._core.devices import device
from rushlight._tensor import Tensor
from rushlight.optim import _support
from rushlight.optim._support import Group, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["Rprop"]


class Rprop(_support.CountingOptimizer):
    """Steps against the gradient's sign, by lengths that grow for as long as that sign lasts."""

    _live_settings = ("lr",)  # only the first lengths depend on it

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _support.require_non_negative(lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be one factor between 0 and 1 and one above 1, not {etas}")
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group, home: device) -> dict[str, Tensor]:
        lengths = _support.filled_like(param, _support.setting(group, "lr"))
        return {**_support.zeros_for(param, "prev"), "step_size": lengths}

    def _update(self, group: Group, params: list[Any]) -> None:
        shrink, grow = group["etas"]
        for param in params:
            state = self._state_of(param, group)
            state["step"].add_(1)
            gradient = _support.gradient_of(param, group, None)
            previous, lengths = as_real(state["prev"]), as_real(state["step_size"])
            agreement = gradient * previous
            has_turned = agreement < 0
            changed = (lengths * grow).where(agreement > 0, lengths)
            changed = (lengths * shrink).where(has_turned, changed).clamp(*group["step_sizes"])
            gradient = gradient.masked_fill(has_turned, 0)  # after overshooting, rest for a step
            as_real(param).addcmul_(gradient.sign(), changed, value=-1)
            lengths.copy_(changed)
            previous.copy_(gradient)
