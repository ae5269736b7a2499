"""Runs a job in a forked copy of the process, so that nothing it does reaches the program."""

from __future__ import annotations

import contextlib
import io
import math
import os
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn, TypeVar

from rushlight._core import hardware

T = TypeVar("T")

_LONGEST_WAIT = 1e6  # seconds; `poll` overflows not far beyond
_ITEM, _ASKS, _END = range(3)
CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive a fork


class Interrupted(Exception):
    """The job did not reach its end. The message follows "since"."""


class OutOfTime(Interrupted):
    def __init__(self) -> None:
        super().__init__("the time budget ran out")


@dataclass
class Allowance:
    """The seconds that a job has, and those that it has once it calls `ask_for_time`."""

    usual: float = math.inf
    extended: float = math.inf
    was_asked: bool = False


_to_parent: list[Connection] = []  # in a forked copy


def ask_for_time() -> None:
    """From a job that is on the track of a fault."""
    for each in _to_parent[-1:]:
        each.send((_ASKS, None))


def isolated(
    job: Callable[[], Iterator[T]], time_limit: float, allowance: Allowance | None = None
) -> Iterator[T]:
    """What the job yields, with `time_limit` seconds for each item.

    Where there is no fork, it runs in this process and has no limit.
    """
    start = time.monotonic()
    if not CAN_FORK or hardware.devices:  # CUDA does not survive one either
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            results = list(job())
        yield from results
        return
    reader, writer = Pipe(duplex=False)
    with reader, writer:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # threads
                child = os.fork()
        except OSError as error:
            raise Interrupted(f"no process could be started for it ({error})") from None
        if not child:
            _serve(job, writer, time_limit)
        writer.close()
        try:
            yield from _received(reader, time_limit, allowance or Allowance(), start)
        finally:
            with contextlib.suppress(OSError):  # a program that ignores SIGCHLD has no zombies
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _received(
    reader: Connection, time_limit: float, allowance: Allowance, start: float
) -> Iterator[T]:
    while True:
        seconds = max(allowance.usual, allowance.extended if allowance.was_asked else 0)
        left = max(0, start + seconds - time.monotonic())
        if not reader.poll(min(time_limit, left, _LONGEST_WAIT)):
            if left < time_limit:
                raise OutOfTime
            raise Interrupted(f"a check took more than {time_limit:g} s")
        try:
            tag, value = reader.recv()
        except EOFError:
            raise Interrupted("the process that checked it died") from None
        allowance.was_asked |= tag == _ASKS
        if tag == _END and value:
            raise Interrupted(value)
        if tag == _END:
            return
        if tag == _ITEM:
            yield value


def _serve(job: Callable[[], Iterator[T]], writer: Connection, time_limit: float) -> NoReturn:
    try:
        _to_parent.append(writer)
        sys.settrace(None)
        sys.setprofile(None)
        for number in signal.valid_signals():  # a handler might save a checkpoint
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        _replace_descriptors(writer.fileno())
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - open until the exit
        patience = math.ceil(min(time_limit, _LONGEST_WAIT)) + 5  # in case the program is killed
        signal.alarm(patience)
        for each in job():
            writer.send((_ITEM, each))
            signal.alarm(patience)
        for thread in threading.enumerate():
            if thread.name == "rushlight build":  # or the next copy would start it all over again
                thread.join()
        writer.send((_END, ""))
    except BaseException as error:
        writer.send((_END, f"the check raised {error!r}"))
    finally:
        os._exit(0)


def _replace_descriptors(but: int) -> None:
    """Replace the descriptors that are shared with the program. Only its input files still work."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            mode = os.fstat(number).st_mode
            if number in (but, null) or stat.S_ISDIR(mode) or (stat.S_ISCHR(mode) and number > 2):
                continue
            link = f"/proc/self/fd/{number}"
            is_input = stat.S_ISREG(mode) and not os.lstat(link).st_mode & stat.S_IWUSR
            own = os.open(link, os.O_RDONLY) if is_input else os.dup(null)
            if is_input:
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, number, inheritable=number <= 2)
            os.close(own)
