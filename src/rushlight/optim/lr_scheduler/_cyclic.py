"""Schedules that rise and fall."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.optim.lr_scheduler._base import (
    LRScheduler,
    callable_state,
    checked,
    per_group,
    restore_callable,
    set_rate,
)
from rushlight.optim.optimizer import Optimizer

PerGroup = float | Sequence[float]


def _require_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")


def _require_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def _along_cosine(start: Any, end: Any, progress: float) -> Any:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _along_line(start: Any, end: Any, progress: float) -> Any:
    return start + (end - start) * progress


def _has_betas(optimizer: Optimizer) -> bool:
    """Whether the optimizer's momentum is the first of its `betas`."""
    if "betas" not in optimizer.defaults and "momentum" not in optimizer.defaults:
        raise ValueError(
            f"{type(optimizer).__name__} has no momentum or betas; give cycle_momentum=False"
        )
    return "betas" in optimizer.defaults


def _set_momentum(group: dict[str, Any], momentum: float, in_betas: bool) -> None:
    if in_betas:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CosineAnnealingWarmRestarts(LRScheduler):
    """Anneal along a cosine for `T_0` epochs, then restart, each time `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        _require_count("T_0", T_0)
        _require_count("T_mult", T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0  # the length of this run, and
        self.T_cur: float = last_epoch  # how much of it has passed
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [_along_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Set the rates of the next epoch, or those of `epoch`, which may be a fraction."""
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif epoch < 0:
            raise ValueError(f"epoch must be at least 0, not {epoch}")
        else:
            self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i
        self._update_lr(math.floor(epoch))


class CyclicLR(LRScheduler):
    """Move the rate between `base_lr` and `max_lr` in a triangle wave, and momentum against it.

    The wave's height is constant ("triangular"), halves each cycle ("triangular2"), shrinks by
    `gamma` each step ("exp_range"), or is `scale_fn` of the cycle or step, by `scale_mode`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            _require_choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        _require_choice("scale_mode", scale_mode, "cycle", "iterations")
        step_size_down = step_size_up if step_size_down is None else step_size_down
        if not (step_size_up > 0 and step_size_down >= 0):
            raise ValueError(
                f"a cycle cannot rise for {step_size_up} and fall for {step_size_down}"
            )
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + step_size_down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode = mode, gamma, scale_mode
        self._scale_fn_custom = scale_fn
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _has_betas(optimizer)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        for number, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            set_rate(group, base_lrs[number])
            if cycle_momentum:
                group["max_momentum"] = self.max_momentums[number]
                group["base_momentum"] = self.base_momentums[number]
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The height of the wave in this cycle or at this step, from 0 to 1."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        finished, position = divmod(self.last_epoch, self.total_size)
        phase, peak = position / self.total_size, self.step_ratio
        height = phase / peak if phase <= peak else (1 - phase) / (1 - peak)
        height *= self.scale_fn(
            int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch
        )
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, high, low in zip(
                groups, self.max_momentums, self.base_momentums, strict=True
            ):
                _set_momentum(group, _along_line(high, low, height), self.use_beta1)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [_along_line(low, high, height) for low, high in pairs]

    def state_dict(self) -> dict[str, Any]:
        """The attributes, with those of a callable object in place of `scale_fn`."""
        return super().state_dict() | {"_scale_fn_custom": callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` gave, keeping this scheduler's own `scale_fn`."""
        restore_callable(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


def _phase(end_step: float, rates: tuple[str, str], momenta: tuple[str, str]) -> dict[str, Any]:
    """A stretch of the cycle, with the group settings that it starts from and ends at."""
    keys = "end_step", "start_lr", "end_lr", "start_momentum", "end_momentum"
    return dict(zip(keys, (end_step, *rates, *momenta), strict=True))


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr`, then lower it far below its start; momentum does the opposite.

    Step it after each batch. Give `total_steps`, or `epochs` and `steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        groups = checked(optimizer).param_groups
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("give total_steps, or both epochs and steps_per_epoch")
            _require_count("epochs", epochs)
            _require_count("steps_per_epoch", steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        _require_count("total_steps", total_steps)
        _require_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be from 0 to 1, not {pct_start}")
        self.total_steps, self._anneal_func_type = total_steps, anneal_strategy
        peak, last = pct_start * total_steps - 1, total_steps - 1
        high, low = "max_momentum", "base_momentum"
        self._schedule_phases = [_phase(peak, ("initial_lr", "max_lr"), (high, low))]
        if three_phase:
            self._schedule_phases += [
                _phase(2 * peak, ("max_lr", "initial_lr"), (low, high)),
                _phase(last, ("initial_lr", "min_lr"), (high, high)),
            ]
        else:
            self._schedule_phases.append(_phase(last, ("max_lr", "min_lr"), (low, high)))
        limits = {"max_lr": per_group(optimizer, "max_lr", max_lr)}
        limits["initial_lr"] = [rate / div_factor for rate in limits["max_lr"]]
        limits["min_lr"] = [rate / final_div_factor for rate in limits["initial_lr"]]
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _has_betas(optimizer)
            limits[high] = per_group(optimizer, high, max_momentum)
            limits[low] = per_group(optimizer, low, base_momentum)
        for number, group in enumerate(groups if last_epoch == -1 else ()):
            group.update({name: values[number] for name, values in limits.items()})
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR was stepped {self.last_epoch} times, but has {self.total_steps} steps"
            )
        start, (phase, *later) = 0, self._schedule_phases
        while later and self.last_epoch > phase["end_step"]:
            start, (phase, *later) = phase["end_step"], later
        length = phase["end_step"] - start
        progress = (self.last_epoch - start) / length if length else 1
        along = _along_cosine if self._anneal_func_type == "cos" else _along_line

        def value(group: dict[str, Any], name: str) -> Any:
            return along(group[phase[f"start_{name}"]], group[phase[f"end_{name}"]], progress)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, value(group, "momentum"), self.use_beta1)
        return [value(group, "lr") for group in self.optimizer.param_groups]
