"""Turns deferred execution on, for a block or for a whole program."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from rushlight.compiler.deferred.queue import Queue
from rushlight.compiler.deferred.runner import Accounts
from rushlight.core import deferral
from rushlight.native import runtime

queue = Queue()
_claiming = threading.Lock()


@contextlib.contextmanager
def deferred(enabled: bool = True) -> Iterator[None]:
    """In this block, operations are queued until a value is read, and those that recur run as
    generated C. Python runs as usual, and all is computed when the block ends. An error that
    depends on values is raised late. `deferred(False)` runs a block within another eagerly.

    One thread at a time defers. It also works as a decorator.
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"deferred takes True or False, not {type(enabled).__name__}")
    thread = threading.get_ident()
    with _claiming:
        previous = queue.owner
        if previous is None and enabled:
            queue.pass_to(thread)
    if queue.owner != thread:
        yield
        return
    try:
        if not enabled:
            queue.flush()
            queue.pass_to(None)
        with _whole_flushes():
            yield
    finally:
        try:
            queue.flush()
        finally:
            with _claiming:
                if queue.owner in (None, thread):
                    queue.pass_to(previous)


def _on_interrupt(number: int, frame: Any) -> None:
    """Ctrl-C waits for a flush to end, so that no update is half made. A second one does not."""
    if queue.flusher != threading.get_ident() or queue.late_error is not None:
        signal.default_int_handler(number, frame)
    queue.late_error = KeyboardInterrupt()


def _take_interrupts() -> bool:
    is_free = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_free := is_free and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _on_interrupt)
    return is_free


@contextlib.contextmanager
def _whole_flushes() -> Iterator[None]:
    has_taken = _take_interrupts()
    try:
        yield
        queue.flush()
    finally:
        if has_taken and signal.getsignal(signal.SIGINT) is _on_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def defer_whole_program() -> None:
    """For the main thread, from now until the process ends."""
    if os.environ.pop(deferral.REPORT_VARIABLE, None):  # its children report nothing
        queue.runner.accounts = Accounts()
    queue.pass_to(threading.main_thread().ident)
    _take_interrupts()
    runtime.prepare("core")
    atexit.register(_finish)


def _finish() -> None:
    try:
        queue.flush()
    except Exception:
        traceback.print_exc()
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(1)  # Python would ignore the error, and report success
    if queue.runner.accounts is not None:
        from rushlight.compiler.deferred.report import report

        sys.stdout.flush()
        print(report(queue.runner.accounts), file=sys.stderr)


def _before_fork() -> None:
    try:
        deferral.flush()
    except Exception as error:  # which Python would only print
        queue.late_error = error


def _in_child() -> None:
    global _claiming
    _claiming, queue.lock = threading.Lock(), threading.RLock()
    queue.late_error = queue.flusher = queue.runner.accounts = None
    if queue.owner != threading.get_ident():
        queue.pass_to(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
