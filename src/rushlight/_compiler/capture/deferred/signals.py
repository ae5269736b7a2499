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


class _DelayedHandler:
    def __init__(self, handler: _Handler, signals: Signals) -> None:
        self.handler, self._signals = handler, signals

    def __call__(self, number: int, frame: FrameType | None) -> None:
        waiting = self._signals.waiting
        # A second Ctrl-C does not wait.
        if self._signals.depth and not (number == signal.SIGINT and number in waiting):
            waiting[number] = self.handler, frame
        else:
            self.handler(number, frame)


class Signals:
    """Delays the handlers within its block. Only the main thread runs them."""

    def __init__(self) -> None:
        self.depth = 0
        self.waiting: dict[int, tuple[_Handler, FrameType | None]] = {}
        self._known: list[object] = []

    def __enter__(self) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            if list(map(_signal.getsignal, _NUMBERS)) != self._known:
                self._wrap_handlers()
            self.depth += 1

    def __exit__(self, *exception: object) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            self.depth -= 1
            while self.waiting and not self.depth:
                number, (handler, frame) = self.waiting.popitem()
                handler(number, frame)

    def _wrap_handlers(self) -> None:
        for number in _NUMBERS:
            handler = _signal.getsignal(number)
            if callable(handler) and not isinstance(handler, _DelayedHandler):
                signal.signal(number, _DelayedHandler(handler, self))
        self._known = list(map(_signal.getsignal, _NUMBERS))

    def unwrap_handlers(self) -> None:
        if self._known and threading.get_ident() == threading.main_thread().ident:
            for number in _NUMBERS:
                if isinstance(handler := _signal.getsignal(number), _DelayedHandler):
                    signal.signal(number, handler.handler)
            self._known = []
