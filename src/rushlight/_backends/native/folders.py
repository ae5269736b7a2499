"""Folders in which no other user can swap the code that is built or loaded."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

NO_SCRATCH = "no folder for temporary files is safe from other users; set TMPDIR to a private one"
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


class UnsafeFolderError(PermissionError):
    """Another user can change a folder, or one above it."""


def cache_folder() -> Path:
    chosen = os.environ.get("RUSHLIGHT_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("rushlight", appauthor=False))


def is_private(status: os.stat_result) -> bool:
    """Whether this user owns a file, and no other can write it."""
    return status.st_uid == os.geteuid() and not status.st_mode & _OTHERS_WRITE


def secured(folder: str | Path) -> Path:
    """The real path of a folder in which only this user can replace this user's files.

    What is missing of it is made. The check goes down from the root, so each step is out of
    others' reach before the next is looked at, and the answer stays true while the path is used.
    """
    real = Path(os.path.realpath(folder))
    owners = 0, os.geteuid(), os.stat("/").st_uid  # a container may show root as another user
    for step in (*reversed(real.parents), real):
        if not os.path.lexists(step):
            step.mkdir(mode=0o700, exist_ok=True)
        status = step.lstat()
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(f"{step} is not a folder")
        is_open = status.st_mode & _OTHERS_WRITE and not status.st_mode & stat.S_ISVTX
        if is_open or status.st_uid not in owners:
            raise UnsafeFolderError(f"another user can change {step}")
    return real


def scratch_folders() -> Iterator[Path]:
    """The safe places for temporary files, the best first."""
    for folder in (tempfile.gettempdir(), cache_folder(), "/tmp", "/var/tmp"):
        with contextlib.suppress(OSError):
            if os.access(real := secured(folder), os.W_OK):
                yield real
