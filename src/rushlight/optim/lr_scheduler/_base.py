"""What every scheduler has. A scheduler writes the optimizer's settings and nothing else of it."""

from __future__ import annotations

import types
from typing import Any

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.optim.optimizer import Optimizer


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`.

    To resume, load the optimizer's state and give the last epoch that was finished.
    """

    _is_initial = False  # true during the step that the constructor takes
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"parameter group {number} has no 'initial_lr' to resume from at epoch "
                    f"{last_epoch}; load the optimizer's state first"
                )
        self.base_lrs = [snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[Any]:
        """Compute each group's next rate. To read the present ones, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[Any]:
        """The rate that the last step gave to each group."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Set the rates of the next epoch, or jump to those of `epoch`."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        compute = self.get_lr
        if epoch is not None:
            compute = getattr(self, "_get_closed_form_lr", compute)
        self._get_lr_called_within_step = True
        try:
            rates = compute()
        finally:
            self._get_lr_called_within_step = False
        # A group that was added after this scheduler may have no rate here.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            set_rate(group, rate)
        self._note_rates()

    def _note_rates(self) -> None:
        self._last_lr = [snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` gave. The rates themselves are in the optimizer's state."""
        vars(self).update(state_dict)


def checked(optimizer: Any) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def snapshot(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


def set_rate(group: dict[str, Any], rate: Any) -> None:
    """Set a group's rate, in place if it is a tensor."""
    if isinstance(group["lr"], Tensor):
        with no_grad():
            group["lr"].copy_(rate)
    else:
        group["lr"] = rate


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """An argument that is either one value for all groups, or a list of one for each."""
    count = len(checked(optimizer).param_groups)
    if not isinstance(value, (list, tuple)):
        return [snapshot(value) for _ in range(count)]
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {count} groups")
    return [snapshot(each) for each in value]


def callable_state(function: Any) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has none to save."""
    if isinstance(function, types.FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))


def restore_callable(function: Any, saved: dict[str, Any] | None) -> None:
    if saved:
        vars(function).update(saved)
