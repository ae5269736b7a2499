"""Turns deferred execution on, for a block or for a whole program."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from rushlight._compiler.capture.deferred.queue import Queue
from rushlight._compiler.capture.deferred.warmup import end_warmup
from rushlight._core import accounting, deferral

queue = Queue()
_claiming = threading.Lock()


@contextlib.contextmanager
def deferred(enabled: bool = True) -> Iterator[None]:
    """Queue the block's operations until a value is read, and run those that recur as generated C.

    Python runs as usual, and all is computed when the block ends. `deferred(False)` runs a block
    within another eagerly. One thread at a time defers. It also works as a decorator.

    >>> import rushlight as torch
    >>> x = torch.ones(2)
    >>> with torch.deferred():
    ...     for _ in range(3):
    ...         x = 2 * x + 1
    >>> x
    tensor([15., 15.])
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"deferred takes True or False, not {type(enabled).__name__}")
    thread = threading.get_ident()
    with _claiming:
        end_warmup()
        previous = queue.owner
        if previous is None and enabled:
            queue.set_owner(thread)
    if queue.owner != thread:
        yield
        return
    try:
        if not enabled:
            queue.flush()
            queue.set_owner(None)
        yield
    finally:
        try:
            queue.flush()
        finally:
            with _claiming:
                if queue.owner in (None, thread):
                    queue.set_owner(previous)


@contextlib.contextmanager
def deferred_step() -> Iterator[None]:
    """As `deferred`. But where calls are queued anyway, what follows an update stays queued."""
    if queue.owner != threading.get_ident():
        with deferred():
            yield
        return
    before = queue.ended_steps
    yield
    if queue.ended_steps == before:
        queue.flush()


def defer_whole_program() -> None:
    """For the main thread, from now until the process ends."""
    if os.environ.pop(deferral.REPORT_VARIABLE, None):  # its children report nothing
        accounting.ledger = accounting.Ledger()
    queue.set_owner(threading.main_thread().ident)
    queue.runner.is_default = True
    atexit.register(_report)


def _report() -> None:
    if accounting.ledger is not None:
        from rushlight._compiler.capture.deferred.report import report

        accounting.name_gap("Python after the last read")
        sys.stdout.flush()
        print(report(accounting.ledger), file=sys.stderr)


def _before_fork() -> None:
    with contextlib.suppress(MemoryError):  # each process will then try for itself
        deferral.flush()


def _in_child() -> None:
    global _claiming
    _claiming, queue.lock = threading.Lock(), threading.RLock()
    queue.signals.depth = 0
    queue.flusher = accounting.ledger = None
    if queue.owner != threading.get_ident():
        queue.set_owner(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
