"""Averaging a model's weights as it trains (Izmailov and others, arXiv 1803.05407)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from rushlight import zeros
from rushlight._core import dtypes
from rushlight._core.devices import DeviceLike
from rushlight._core.missing import missing_name
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module
from rushlight.optim.lr_scheduler._base import LRScheduler, per_group
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Each takes the average, the new value, and how many values the average holds.
Average = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage = Callable[[list[Tensor], list[Tensor], Any], None]


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that gives every model the same weight."""

    @no_grad()
    def average(mean: Tensor, value: Tensor, count: Any) -> Tensor:
        return mean + (value - mean) / (count + 1)

    return average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` in which the weight of older models falls by `decay` at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")

    @no_grad()
    def average(mean: Tensor, value: Tensor, count: Any) -> Tensor:
        return decay * mean + (1 - decay) * value

    return average


def _in_place(average: Average) -> MultiAverage:
    @no_grad()
    def update(means: list[Tensor], values: list[Tensor], count: Any) -> None:
        for mean, value in zip(means, values, strict=True):
            mean.copy_(average(mean, value, count))

    return update


def get_swa_multi_avg_fn() -> MultiAverage:
    """As `get_swa_avg_fn`, for `multi_avg_fn`."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """As `get_ema_avg_fn`, for `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, in `module`, that holds the average of the weights it has been shown.

    `avg_fn` returns one new average; `multi_avg_fn` updates a list of them in place. Buffers are
    averaged if `use_buffers`, and otherwise copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        if device is not None:
            self.module.to(device)
        self.register_buffer("n_averaged", zeros((), dtype=dtypes.int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the averaged model."""
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average."""
        averaged: list[Any] = list(zip(self.module.parameters(), model.parameters(), strict=False))
        copied = list(zip(self.module.buffers(), model.buffers(), strict=False))
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        if not self.n_averaged:
            averaged, copied = [], averaged + copied
        alike: dict[Any, list[tuple[Tensor, Tensor]]] = {}
        for mean, value in averaged:
            pair = mean.detach(), value.detach().to(mean.device)
            alike.setdefault((mean.device, mean.dtype), []).append(pair)
        update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
        for (device, _), pairs in alike.items():
            means, values = map(list, zip(*pairs, strict=True))
            update(means, values, self.n_averaged.to(device))
        for target, value in copied:
            target.copy_(value)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Estimate the statistics of every batch norm afresh, in one pass over `loader`.

    Of a batch that is a list or a tuple, the first item is the input.
    """
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        for batch in loader:
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` over `anneal_epochs`, along a "cos" or a "linear" curve."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | list[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        rates = per_group(optimizer, "swa_lr", swa_lr)
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an integer from 0 up, not {anneal_epochs}")
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _remaining(self, steps: int) -> float:
        """The share of the way to `swa_lr` that is left after so many steps."""
        progress = min(max(steps / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        is_linear = self._anneal_strategy == "linear"
        return 1 - progress if is_linear else (1 + math.cos(math.pi * progress)) / 2

    def get_lr(self) -> list[Any]:
        """Close part of the gap between each group's rate and its `swa_lr`."""
        before, now = self._remaining(self._step_count - 2), self._remaining(self._step_count - 1)
        kept = now / before if before else 0
        return [
            group["swa_lr"] * (1 - kept) + group["lr"] * kept
            for group in self.optimizer.param_groups
        ]


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
