"""Schedules that follow one curve."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core.warn import warn
from rushlight.optim.lr_scheduler._base import (
    LRScheduler,
    callable_state,
    per_group,
    restore_callable,
)
from rushlight.optim.optimizer import Optimizer

Factor = Callable[[int], float]


class _FromFunctions(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be callable, not {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """The attributes, with those of callable objects in place of the functions."""
        return super().state_dict() | {"lr_lambdas": list(map(callable_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` gave, keeping this scheduler's own functions."""
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore_callable(function, saved)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_FromFunctions):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class MultiplicativeLR(_FromFunctions):
    """Multiply the rate by `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> list[Any]:
        pairs = zip(_present_rates(self), self.lr_lambdas, strict=True)
        return [rate if self._is_initial else rate * f(self.last_epoch) for rate, f in pairs]


def _present_rates(scheduler: LRScheduler) -> list[Any]:
    if not scheduler._get_lr_called_within_step:
        warn("get_lr() applies this epoch's change again; get_last_lr() gives the present rates")
    return [group["lr"] for group in scheduler.optimizer.param_groups]


class _Scaling(LRScheduler):
    """Each step scales the present rate, so that it combines with other changes to that rate."""

    def _change(self, epoch: int) -> float:
        """The rate of this epoch over that of the one before."""
        raise NotImplementedError

    def _total(self, epoch: int) -> float:
        """The rate of this epoch over the initial rate."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        change = self._change(self.last_epoch) if self.last_epoch else self._total(0)
        return [rate * change for rate in _present_rates(self)]

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self._total(self.last_epoch) for base in self.base_lrs]


def _require_positive(name: str, value: float) -> None:
    if not value > 0:
        raise ValueError(f"{name} must be above 0, not {value}")


class StepLR(_Scaling):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _require_positive("step_size", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if epoch % self.step_size else self.gamma

    def _total(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]

    def _total(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())


class ConstantLR(_Scaling):
    """Hold the rate at `factor` times itself for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 / self.factor if epoch == self.total_iters else 1

    def _total(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaling):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` in a line."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1:
            raise ValueError(f"start_factor must be above 0 and at most 1, not {start_factor}")
        if not 0 <= end_factor <= 1:
            raise ValueError(f"end_factor must be from 0 to 1, not {end_factor}")
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if self._is_initial or epoch > self.total_iters:
            return 1
        return self._total(epoch) / self._total(epoch - 1)

    def _total(self, epoch: int) -> float:
        progress = _progress(epoch, self.total_iters)
        return self.start_factor + (self.end_factor - self.start_factor) * progress


def _progress(epoch: int, total: int) -> float:
    return epoch / total if epoch < total else 1


class ExponentialLR(_Scaling):
    """Multiply the rate by `gamma` at each epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total(self, epoch: int) -> float:
        return self.gamma**epoch


class PolynomialLR(_Scaling):
    """Scale the rate by `(1 - epoch / total_iters) ** power`, down to 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if self._is_initial or epoch > self.total_iters:
            return 1
        return ((self.total_iters - epoch) / (self.total_iters - epoch + 1)) ** self.power

    def _total(self, epoch: int) -> float:
        return (1 - _progress(epoch, self.total_iters)) ** self.power if epoch else 1


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine of `T_max` epochs; then raise it again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[Any]:
        rates, floor = _present_rates(self), self.eta_min
        if self._is_initial:
            return rates
        _require_positive("T_max", self.T_max)
        height = self._height(self.last_epoch)
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # no height left to scale
            pairs = zip(rates, self.base_lrs, strict=True)
            return [rate + (base - floor) * height for rate, base in pairs]
        change = height / self._height(self.last_epoch - 1)
        return [floor + (rate - floor) * change for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        height = self._height(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]
