"""The life of every storage of a dry run: its size, when it came and went, and what it was for."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from rushlight._core import gpus
from rushlight._core.devices import device
from rushlight._core.tensor import Storage
from rushlight._tools.plan.sites import Line

PARAMETERS, GRADIENTS, OPTIMIZER_STATE, ACTIVATIONS, OTHER = ROLES = (
    "parameters",
    "gradients",
    "optimizer_state",
    "activations",
    "other",
)
NEVER = 2**62
_MAX_ENTRIES = 200_000


@dataclass(slots=True)
class Entry:
    size: int
    born: int
    line: Line
    module: str | None
    role: str  # known only later, for a gradient or an optimizer's state
    died: int = NEVER


@dataclass
class Account:
    """One device's."""

    gpu: gpus.Gpu | None
    entries: list[Entry] = field(default_factory=list)
    current: int = 0
    peak: int = 0
    peak_time: int = 0
    room: int = _MAX_ENTRIES

    def at_peak(self, entry: Entry) -> bool:
        return entry.born <= self.peak_time < entry.died

    def thin_out(self) -> None:
        """Only the timeline needs what is gone, and it can do without the smallest."""
        needed, gone = list[Entry](), list[Entry]()
        for entry in self.entries:
            (needed if entry.died == NEVER or self.at_peak(entry) else gone).append(entry)
        gone.sort(key=lambda entry: -entry.size)
        self.entries = needed + gone[: _MAX_ENTRIES // 2]
        self.room = len(self.entries) + _MAX_ENTRIES // 2


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[device, Account] = {}
        self.tick = itertools.count(1).__next__
        self.real_bytes = 0  # what the small tensors take in this process

    def account(self, home: device) -> Account:
        if home not in self.accounts:
            index, count = home.index or 0, len(gpus.registered)
            if home.type == "cuda" and index >= count:
                raise RuntimeError(
                    f"there is no device {home}, since the plan is for {count} "
                    f"GPU{'s' * (count != 1)}. Run `rushlight plan --gpus {index + 1}`"
                )
            self.accounts[home] = Account(gpus.registered[index] if home.type == "cuda" else None)
        return self.accounts[home]


class Block:
    """A storage's `allocation`. It counts against its device for as long as the storage lives."""

    __slots__ = ("_account", "_ledger", "elements", "entry", "guess", "real_bytes")

    def __init__(
        self, ledger: Ledger, account: Account, nbytes: int, line: Line, module: Any, role: str
    ) -> None:
        gpu, time = account.gpu, ledger.tick()
        size = nbytes if gpu is None else gpus.rounded_up(nbytes)
        self._ledger, self._account, self.real_bytes = ledger, account, 0
        self.entry = Entry(size, time, line, module, role)
        self.guess: Any = None  # one placeholder for all its elements; see `guesses`
        self.elements: Storage | None = None  # or one for each
        account.entries.append(self.entry)
        account.current += size
        if account.current > account.peak:
            account.peak, account.peak_time = account.current, time
        if gpu is not None:  # for a program that prints `max_memory_allocated()`
            gpu.allocated += size
            gpu.peak = max(gpu.peak, gpu.allocated)
        if len(account.entries) > account.room:
            account.thin_out()

    def holds_real(self, nbytes: int) -> None:
        self._ledger.real_bytes += nbytes - self.real_bytes
        self.real_bytes = nbytes

    def guess_each(self, elements: Storage | None) -> None:
        self.elements = elements
        self.holds_real(0 if elements is None else elements.nbytes)

    def __del__(self) -> None:
        entry, account = self.entry, self._account
        entry.died = self._ledger.tick()
        account.current -= entry.size
        self._ledger.real_bytes -= self.real_bytes
        if account.gpu is not None:
            account.gpu.allocated -= entry.size
            account.gpu.freed += entry.size
