"""Delays Python's signal handlers while a segment runs, since they may read it, or raise."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps each result in an enum, slowly
import signal
import threading
from collections.abc import Callable
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]
_NAMES = ("INT", "TERM", "HUP", "QUIT", "ALRM", "VTALRM", "PROF", "USR1", "USR2", "XCPU", "BREAK")
_NUMBERS = [int(getattr(signal, f"SIG{name}")) for name in _NAMES if hasattr(signal, f"SIG{name}")]


class Signals:
    """Delays the handlers within its block. Only the main thread runs them.

    It stands in for them only meanwhile, since `asyncio` and others look at which is installed.
    """

    def __init__(self) -> None:
        self.depth = 0
        self._waiting: dict[int, FrameType | None] = {}
        self._handlers: dict[int, _Handler] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C does not wait.
        if self.depth and not (number == signal.SIGINT and number in self._waiting):
            self._waiting[number] = frame
        else:
            self._handlers[number](number, frame)

    def __enter__(self) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            for number in () if self.depth else _NUMBERS:
                if callable(handler := _signal.getsignal(number)) and handler is not self:
                    self._handlers[number] = handler
                    _signal.signal(number, self)
            self.depth += 1

    def __exit__(self, *exception: object) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            self.depth -= 1
            for number, handler in () if self.depth else list(self._handlers.items()):
                if _signal.getsignal(number) is self:
                    _signal.signal(number, handler)
            while self._waiting and not self.depth:
                number, frame = self._waiting.popitem()
                self._handlers[number](number, frame)
