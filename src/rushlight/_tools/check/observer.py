"""Notices calls of `Function`s and modules. It loads while Rushlight does, so it imports little."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rushlight.autograd.function import observers

if TYPE_CHECKING:
    from rushlight._tools.check.capture import Call, Capture

_WRAPPERS = ("rushlight.nn.parallel", "torch.nn.parallel")  # the module inside is the subject


class Observer:
    """It goes in `observers.on_apply`, and makes its `Capture` at the first call."""

    def __init__(self, make_capture: Callable[[], Capture | None]) -> None:
        self._capture, self._thread = functools.cache(make_capture), threading.local()

    @property
    def enclosing(self) -> Call | None:
        """The outermost call that this thread is in."""
        return getattr(self._thread, "call", None)

    @enclosing.setter
    def enclosing(self, call: Call | None) -> None:
        self._thread.call = call

    def __call__(self, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        debugger = sys.gettrace()  # or the compiler's, which would take this for the program
        sys.settrace(None)
        try:
            if (capture := self._capture()) is not None:
                capture.consider((target, args, kwargs), self.enclosing)
        finally:
            sys.settrace(debugger)
        return target


def watch_functions(folder: str) -> None:
    def make_capture() -> Capture | None:
        from rushlight._tools.check import journal
        from rushlight._tools.check.capture import Capture

        opened = journal.opened(Path(folder))
        return None if opened is None else Capture(*opened)

    observers.on_apply = Observer(make_capture)


def watch_modules(cls: Any) -> None:
    """Wrap `Module.__call__`, so that it costs nothing in a process that is not checked."""
    plain = cls.__call__

    @functools.wraps(plain)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        observer = observers.on_apply
        if not isinstance(observer, Observer) or observer.enclosing is not None:
            return plain(self, *args, **kwargs)
        if type(self).__module__.startswith(_WRAPPERS):
            return plain(self, *args, **kwargs)
        observer(self, args, kwargs)
        observer.enclosing = self, args, kwargs
        try:
            return plain(self, *args, **kwargs)
        finally:
            observer.enclosing = None

    cls.__call__ = call
