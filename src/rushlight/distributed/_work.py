"""Carries tensors to a transfer and back, at once or behind a handle."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.kinds import values_of
from rushlight._core.spec import Spec
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Array, Tensor, wrap
from rushlight._ops.manipulation import cat
from rushlight._primitives import collectives
from rushlight.autograd._attributes import get_data
from rushlight.distributed._errors import DistError
from rushlight.distributed._groups import timeout_seconds

if TYPE_CHECKING:
    from rushlight.distributed._operation import Operation
    from rushlight.distributed._world import World

__all__ = ["Work"]


class Transfer(collectives.Transfer, Protocol):
    @property
    def world(self) -> World: ...

    def start(self, values: Array) -> Operation:
        """Begin what `run` does."""

    def values_in(self, result: Any) -> Array:
        """What `run` returns, from the operation's result."""


def require_tensor(caller: str, value: Any, is_written: bool = False) -> Spec:
    if not isinstance(value, Tensor):
        raise TypeError(f"{caller} expects a tensor, not {type(value).__name__}")
    if is_written and value._spec_.repeats_elements:
        raise RuntimeError(f"{caller} cannot write into an expanded tensor; clone() it first")
    return value._spec_


def packed(tensors: Sequence[Tensor]) -> Tensor:
    """Their elements in a row, on the host and without history."""
    rows = [get_data(each).reshape(-1) for each in tensors]
    if len({each.device for each in rows}) > 1:
        rows = [each.cpu() for each in rows]
    row = rows[0] if len(rows) == 1 else cat(rows)
    return row if row.is_meta else row.cpu()


def unpack(row: Tensor, targets: Sequence[Tensor]) -> None:
    """Copy consecutive parts of `row` into `targets`. As in PyTorch, autograd does not notice."""
    start = 0
    for target in targets:
        get_data(target).copy_(row[start : start + target.numel()].view(target.shape))
        start += target.numel()


def needs_primitives(row: Tensor) -> bool:
    """Whether a transfer has to be seen as one call: by the compiler, a transform or a mode."""
    return bool(not state.stack.is_empty or state.received or row._array_ is None)


class Work:
    """An operation that may still be under way. Its tensors are written when it is waited for."""

    def __init__(self, targets: Sequence[Tensor] = ()) -> None:
        self._targets = list(targets)

    def is_completed(self) -> bool:
        """Whether it has ended. It never blocks."""
        return True

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Wait for its end, by default for as long as its group's timeout."""
        timeout_seconds(timeout)
        return True

    def result(self) -> list[Tensor]:
        """Wait, and return the tensors that it has written."""
        self.wait()
        return self._targets


class PendingWork(Work):
    def __init__(
        self, transfer: Transfer, operation: Operation, like: Spec, targets: Sequence[Tensor]
    ) -> None:
        super().__init__(targets)
        self.operation, self._transfer, self._like = operation, transfer, like
        self._is_delivered = False

    def is_completed(self) -> bool:
        not_replayable("asks whether another rank has answered")
        world = self._transfer.world
        world.advance()
        if not self.operation.is_done:
            world.require_peers(self.operation)
        return self.operation.is_done and self.wait()

    def wait(self, timeout: timedelta | None = None) -> bool:
        not_replayable("waits for an operation that was started outside it")
        if not self._is_delivered:
            result = self._transfer.world.wait(self.operation, timeout_seconds(timeout))
            if self._targets:
                values = self._transfer.values_in(result)
                unpack(wrap(values, self._like.fresh(values.shape)), self._targets)
            self._is_delivered, self.operation.result = True, None
            _undelivered.pop(self, None)
        return True


class LazyWork(Work):
    """Something that is done when it is first waited for."""

    def __init__(self, action: Callable[[], object], targets: Sequence[Tensor]) -> None:
        super().__init__(targets)
        self._action: Callable[[], object] | None = action

    def is_completed(self) -> bool:
        return self.wait()

    def wait(self, timeout: timedelta | None = None) -> bool:
        action, self._action = self._action, None
        if action is not None:
            action()
        return super().wait(timeout)


_undelivered: dict[PendingWork, None] = {}


def started(
    transfer: Transfer, operation: Operation, like: Spec, targets: Sequence[Tensor]
) -> PendingWork:
    _deliver_finished()
    work = PendingWork(transfer, operation, like, targets)
    _undelivered[work] = None
    return work


def _deliver_finished() -> None:
    """Write the results of finished operations, since scripts drop handles and use a barrier."""
    for work in list(_undelivered) if state.stack.is_empty else ():
        if work.operation.is_done:
            _undelivered.pop(work, None)
            with contextlib.suppress(DistError):  # its own `wait` raises that
                work.wait()


def transferred(
    transfer: Transfer | None, row: Tensor, targets: Sequence[Tensor], is_async: bool
) -> Work | None:
    """Send `row`, and fill `targets` with what comes back. One rank alone has no `transfer`."""
    if transfer is None:
        unpack(row.clone(), targets)
    elif is_async and not needs_primitives(row):
        operation = transfer.start(values_of(row, "sending"))
        return started(transfer, operation, row._spec_.on(CPU), targets)
    else:
        result = call(collectives.communicate, row, transfer)
        _deliver_finished()
        unpack(result, targets)
    return Work(targets) if is_async else None
