"""Run one function in several processes, and stop them all when one fails."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "spawn",
    "start_processes",
]

_SECONDS_TO_END = 5.0


class ProcessException(Exception):
    """One of the processes failed. `error_index` says which."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *details: Any) -> None:
        super().__init__(msg, error_index, error_pid, *details)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function raised an exception."""


class ProcessExitedException(ProcessException):
    """The process ended with an exit code other than 0, or by a signal."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


def signal_of(exit_code: int) -> str | None:
    names = {each.value: each.name for each in signal.Signals}
    return names.get(-exit_code, str(-exit_code)) if exit_code < 0 else None


def ending(exit_code: int) -> str:
    name = signal_of(exit_code)
    return f"was killed by signal {name}" if name else f"ended with exit code {exit_code}"


def stop(processes: Sequence[Any], patience: float) -> None:
    """Give processes some seconds to end, then ask them to, and at last kill them."""
    for seconds, action in ((patience, "terminate"), (_SECONDS_TO_END, "kill")):
        deadline = time.monotonic() + seconds
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
        for process in processes:
            if process.is_alive():
                getattr(process, action)()
    for process in processes:
        process.join()


def end_with_parent() -> None:
    """End this process when its parent dies, since one that is killed cannot stop it."""
    parent: Any = multiprocessing.parent_process()
    first_parent = os.getppid()

    def watch() -> None:
        # Siblings that were forked later hold the sentinel open, so it alone may not tell.
        while not wait([parent.sentinel], 1.0) and os.getppid() == first_parent:
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run(fn: Callable[..., Any], index: int, args: Sequence[Any], errors: Connection) -> None:
    end_with_parent()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has it too, and reports it
    except Exception:
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self, processes: list[Any], errors: list[Connection]) -> None:
        self.processes = processes
        self._running = {process.sentinel: index for index, process in enumerate(processes)}
        self._errors = {connection: index for index, connection in enumerate(errors)}
        self._tracebacks: dict[int, str] = {}

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for a process to end, and say whether all have.

        If one has failed, the others are stopped after `grace_period` seconds, and this raises.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        running = len(self._running)
        while running and len(self._running) == running:
            remaining = None if deadline is None else max(deadline - time.monotonic(), 0)
            ready: list[Any] = wait([*self._errors, *self._running], remaining)
            if not ready:
                break
            for connection in self._errors.keys() & ready:
                index = self._errors.pop(connection)
                with connection, contextlib.suppress(EOFError, OSError):
                    self._tracebacks[index] = connection.recv()
            for index in [self._running.pop(each) for each in ready if each in self._running]:
                self.processes[index].join()
                if self.processes[index].exitcode or self._tracebacks:
                    self._fail(next(iter(self._tracebacks), index), grace_period)
            if self._tracebacks:  # a thread of its own may keep that process from ending
                self._fail(next(iter(self._tracebacks)), grace_period)
        return not self._running

    def _fail(self, index: int, grace_period: float | None) -> None:
        process = self.processes[index]
        process.join(1.0)  # so that what it printed is flushed
        stop(self.processes, grace_period or 0)
        self._running.clear()
        if index in self._tracebacks:
            message = f"process {index} raised an exception:\n{self._tracebacks[index]}"
            raise ProcessRaisedException(message, index, process.pid)
        code = process.exitcode
        message = f"process {index} {ending(code)}"
        raise ProcessExitedException(message, index, process.pid, code, signal_of(code))


def start_processes(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(i, *args)` in each of `nprocs` new processes. Unless `join`, return at once."""
    context: Any = multiprocessing.get_context(start_method)
    processes: list[Any] = []
    errors = []
    try:
        for index in range(nprocs):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon)
            with theirs:
                process.start()
            processes.append(process)
            errors.append(ours)
        started = ProcessContext(processes, errors)
        while join and not started.join():
            pass
    except BaseException:
        stop(processes, 0)
        raise
    return None if join else started


def spawn(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(i, *args)` in each of `nprocs` new interpreters, and raise if one of them fails."""
    return start_processes(fn, args, nprocs, join, daemon, start_method)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
