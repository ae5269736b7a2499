"""Keeps a dry run from starting other programs, which are out of the overlay's reach."""

from __future__ import annotations

import errno
import functools
import os
import shlex
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

VARIABLE = "RUSHLIGHT_DRY_RUN_PROGRAMS"  # not empty if the user has allowed them
Word = str | bytes | os.PathLike[str]
# They only ask about the system, or build in the scratch folder, and they need the answer.
_TRUSTED = "ctypes.util", "platform", "rushlight._backends.native.toolchain"
_STAND_IN = [sys.executable, "-I", "-S", "-c", ""]


def _as_text(command: Word | Iterable[Word]) -> str:
    if isinstance(command, (str, bytes, os.PathLike)):
        return os.fsdecode(command)
    return shlex.join(map(os.fsdecode, command))


def _is_trusted() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") in _TRUSTED for frame, _ in frames)


def _refuse_other_ways(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook, for the calls that have no way to seem to succeed."""
    is_start = event in ("os.exec", "os.posix_spawn", "os.spawn", "os.startfile", "os.system")
    if is_start and list(args[1:2]) != [_STAND_IN] and not _is_trusted():
        raise PermissionError(errno.EACCES, "a dry run starts no program without --allow-programs")


def skip_programs(note: Callable[[str], None]) -> None:
    """Make each command succeed, do nothing and print nothing."""
    start = subprocess.Popen.__init__

    @functools.wraps(os.system)
    def skipped_system(command: Word) -> int:
        note(_as_text(command))
        return 0

    @functools.wraps(start)
    def skipped_start(self: subprocess.Popen[bytes], args: Any, *rest: Any, **options: Any) -> None:
        if not _is_trusted():
            note(_as_text(args))
            names = start.__code__.co_varnames[2:]
            options |= dict(zip(names, rest, strict=False), shell=False, executable=None, cwd=None)
            args, rest = _STAND_IN, ()
        start(self, args, *rest, **options)

    os.system = skipped_system  # type: ignore[assignment]
    subprocess.Popen.__init__ = skipped_start  # type: ignore[method-assign, assignment]
    sys.addaudithook(_refuse_other_ways)
