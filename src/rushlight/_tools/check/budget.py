"""The time that checks may take, which all the processes of a program share."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

# By default a program takes at most 3 times as long, plus 10 s. The margin is for starting up.
_AT_FIRST, _RATE = 8.0, 1.7
_TICK = 0.01  # seconds for each byte of the ledger, to which processes append without a lock


class Budget:
    """`total` seconds or, if that is None, an amount that grows as the program runs."""

    def __init__(self, ledger: Path, started: float, total: float | None) -> None:
        self._ledger, self._started, self._total = ledger, started, total
        self._owed = 0.0

    def left(self, share: float) -> float:
        """What is left of a share of the budget."""
        try:
            spent = self._ledger.stat().st_size * _TICK
        except FileNotFoundError:  # the check has ended
            return 0
        own = max(0, time.time() - self._started - spent)
        return share * (_AT_FIRST + _RATE * own if self._total is None else self._total) - spent

    def spend(self, seconds: float) -> None:
        self._owed += seconds
        if ticks := int(self._owed / _TICK):
            self._owed -= ticks * _TICK
            with contextlib.suppress(FileNotFoundError), self._ledger.open("ab") as file:
                file.write(b"." * ticks)
