"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from rushlight.optim.lr_scheduler._base import LRScheduler, set_rate, snapshot
from rushlight.optim.lr_scheduler._plateau import ReduceLROnPlateau
from rushlight.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name} takes schedulers, not {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} has no metric to give to ReduceLROnPlateau")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"scheduler {number} of {name} belongs to another optimizer")
        self.optimizer, self._schedulers = schedulers[0].optimizer, list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        """The attributes, with each scheduler's state in its place."""
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` gave, into this scheduler and those inside it."""
        for scheduler, saved in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            scheduler.load_state_dict(saved)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Combined):
    """Follow each scheduler in turn, from its own epoch 0, changing over at the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones between "
                f"them, not {len(milestones)}"
            )
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Each scheduler took a step when it was made, but only the first is due.
        for group in optimizer.param_groups:
            set_rate(group, snapshot(group["initial_lr"]))
        _rewind(self)
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._note_rates()

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        self._update_lr(None)

    def _update_lr(self, epoch: Any) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        start = self._milestones[turn - 1] if turn else 0
        if epoch is None and self.last_epoch != start:
            self._schedulers[turn].step()
        else:
            self._schedulers[turn]._update_lr(self.last_epoch - start)
        self._note_rates()


def _rewind(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combined):
        for inner in scheduler._schedulers:
            _rewind(inner)
        return
    scheduler.last_epoch -= 1


class ChainedScheduler(_Combined):
    """Step several schedulers together, each on the rate that the one before it left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)
        self._note_rates()

    def _initial_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._note_rates()

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._note_rates()

    def _update_lr(self, epoch: Any) -> None:
        """Begin, when a `SequentialLR` reaches this chain."""
        first, *others = self._schedulers
        first._update_lr(epoch)
        for scheduler in others:
            scheduler._initial_step()
        self._note_rates()
