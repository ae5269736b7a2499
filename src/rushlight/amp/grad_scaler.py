"""Scales a loss, so that small float16 gradients do not round to zero."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from rushlight._core import dtypes, gpus, pytree
from rushlight._core.missing import missing_name
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor
from rushlight._core.warn import warn
from rushlight._ops.interop import rounded
from rushlight.autograd.grad_mode import no_grad

__all__ = ["GradScaler"]

_SETTINGS = ("scale", "growth_factor", "backoff_factor", "growth_interval")


class GradScaler:
    """Use `scale(loss).backward()`, then `step(optimizer)`, then `update()`.

    A step whose gradients overflowed is skipped, and the scale is multiplied by `backoff_factor`.
    After `growth_interval` good steps in a row it is multiplied by `growth_factor`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not gpus.available():
            warn("this GradScaler for 'cuda' is off, because there is no GPU")
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("growth_factor must be above 1, and backoff_factor below")
        self._enabled, self._scale, self._growth_tracker = enabled, float(init_scale), 0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        # For each optimizer since the last update, whether its gradients were finite.
        self._unscaled: dict[Any, bool] = {}
        self._stepped: list[Any] = []

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, or 1 if it is off."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def get_growth_interval(self) -> int:
        """How many good steps make a run."""
        return self._growth_interval

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs

        def scaled(tensor: Any) -> Tensor:
            if not isinstance(tensor, Tensor):
                raise ValueError(f"only tensors can be scaled, not {type(tensor).__name__}")
            return tensor * tensor.new_full((), self._scale, dtype=dtypes.float32)

        return pytree.tree_map(scaled, outputs)

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale, as before clipping them."""
        if not self._enabled:
            return
        if optimizer in self._unscaled:
            raise RuntimeError(
                "this optimizer has been unscaled or stepped since the last update()"
            )
        groups = optimizer.param_groups
        gradients = [p.grad for group in groups for p in group["params"] if p.grad is not None]
        if any(each.dtype is dtypes.float16 for each in gradients):
            raise ValueError("float16 gradients cannot be unscaled; keep the parameters in float32")
        stored = (each.coalesce().values() if each.is_sparse else each for each in gradients)
        self._unscaled[optimizer] = all(bool(each.isfinite().all()) for each in stored)
        with no_grad():
            for gradient in gradients:
                gradient.mul_(1 / self._scale if self._scale else math.inf)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients, and step unless one of them overflowed."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("a GradScaler cannot step with a closure")
        if optimizer in self._stepped:
            raise RuntimeError("this optimizer has already been stepped since the last update()")
        if optimizer not in self._unscaled:
            self.unscale_(optimizer)
        self._stepped.append(optimizer)
        return optimizer.step(*args, **kwargs) if self._unscaled[optimizer] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjust the scale for the next iteration, or set it."""
        if not self._enabled:
            return
        not_replayable("updates a GradScaler")
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._unscaled:
            raise AssertionError("update() needs a step() or unscale_() before it")
        elif not all(self._unscaled.values()):
            self._scale, self._growth_tracker = self._times(self._backoff_factor), 0
        else:
            self._growth_tracker = (self._growth_tracker + 1) % self._growth_interval
            if not self._growth_tracker and math.isfinite(
                grown := self._times(self._growth_factor)
            ):
                self._scale = grown
        self._unscaled, self._stepped = {}, []

    def _times(self, factor: float) -> float:
        return rounded(self._scale * factor, dtypes.float32)

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings; empty if it is off."""
        state = {name: getattr(self, f"_{name}") for name in _SETTINGS}
        return state | {"_growth_tracker": self._growth_tracker} if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the scale and the settings from `state_dict`."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("this state is empty: it came from a GradScaler that was off")
        values = {f"_{name}": state_dict[name] for name in _SETTINGS}
        vars(self).update(values, _growth_tracker=state_dict["_growth_tracker"])


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
