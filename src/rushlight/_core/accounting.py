"""Where a program's time goes, by cause and by the user's line. Only `--explain` turns it on."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator

from rushlight._core.warn import user_place

Item = tuple[str, tuple[str, int]]  # a cause, and a file and line
_UNTIMED = contextlib.nullcontext()


class Ledger:
    """Each moment of one thread is charged to exactly one item, so the shares add up."""

    def __init__(self) -> None:
        self.seconds: dict[Item, float] = {}
        self.counts = Counter[Item]()
        self._thread, self._since = threading.get_ident(), time.perf_counter()
        self._open: list[Item] = []
        self._unnamed = 0.0  # spent outside every block, since `name_gap` was last called

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._open:
            item = self._open[-1]
            self.seconds[item] = self.seconds.get(item, 0) + now - self._since
        else:
            self._unnamed += now - self._since
        self._since = now

    @contextlib.contextmanager
    def timing(self, cause: str) -> Iterator[None]:
        """Charge the block, less the blocks within it."""
        if threading.get_ident() != self._thread:
            yield
            return
        self._charge()
        self._open.append(item := (cause, user_place()))
        self.counts[item] += 1
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    def name_gap(self, cause: str) -> None:
        """Charge the time outside every block, since the last such call."""
        if threading.get_ident() == self._thread:
            self._charge()
            item = cause, user_place()
            self.seconds[item] = self.seconds.get(item, 0) + self._unnamed
            self.counts[item] += 1
            self._unnamed = 0.0


ledger: Ledger | None = None


def timing(cause: str) -> contextlib.AbstractContextManager[None]:
    return _UNTIMED if ledger is None else ledger.timing(cause)


def name_gap(cause: str) -> None:
    if ledger is not None:
        ledger.name_gap(cause)
