"""A view of the file system in which every change goes to a scratch folder.

The program sees its own changes, so it can write a file, rename it and read it back. The real
files are only ever read. `files` puts these operations in the place of Python's own.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Sequence
from typing import Any

CHANGED, SKIPPED = "changed", "skipped"  # the logs of files and of commands
_LARGEST_COPY = 2**28  # bytes; a larger file that is opened for update reads as zeros


def error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def entries(scratch: str | os.PathLike[str], log: str) -> list[str]:
    with open(os.path.join(scratch, log), "a+b") as file:
        file.seek(0)
        return list(dict.fromkeys(os.fsdecode(file.read()).split("\0")[:-1]))


class Overlay:
    """A copy-on-write view. Methods take paths from `key`, and must run on the real `os`."""

    def __init__(self, scratch: str, writable: Sequence[str]) -> None:
        self.scratch, self._upper = scratch, os.path.join(scratch, "files")
        self._writable = [scratch, *writable]
        # For a path that was renamed to, the real one behind it. None if it was removed.
        self._moved: dict[str, str | None] = {}
        self._noted: set[tuple[str, str]] = set()

    def key(self, path: Any) -> str:
        """The one absolute spelling of a path. A link at its end is not followed."""
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
        key = os.path.join(os.path.realpath(folder), name)
        if is_within(key, self._upper):
            inner = key[len(self._upper) :]
            return (inner or os.sep) if os.name == "posix" else f"{inner[1]}:{inner[2:]}"
        return key

    def is_open_to_writes(self, key: str) -> bool:
        """Whether writes are real: to devices, pipes, and the folders that were named writable."""
        real = os.path.realpath(key)
        if any(is_within(real, folder) for folder in self._writable):
            return True
        if os.path.dirname(key) == "/dev" or is_within(key, "/proc"):
            return not os.path.isdir(key)
        return os.path.exists(key) and not (os.path.isfile(key) or os.path.isdir(key))

    def _upper_path(self, key: str) -> str:
        drive, rest = os.path.splitdrive(key)
        return os.path.join(self._upper, drive.strip(":\\/"), rest.lstrip(os.sep))

    def _lower(self, key: str) -> str | None:
        """The real path that shows through at `key`."""
        folder, rest = key, ""
        while self._moved and folder not in self._moved:
            folder, name = os.path.split(folder)
            if not name:
                return key
            rest = os.sep + name + rest
        origin = self._moved.get(folder, folder)
        return origin and origin + rest

    def readable(self, key: str) -> str:
        """Where the file is now. That path does not exist if the file does not."""
        upper, lower = self._upper_path(key), self._lower(key)
        if os.path.lexists(upper):
            return lower if lower and os.path.isdir(upper) and os.path.isdir(lower) else upper
        return lower or upper

    def _prepared(self, key: str) -> str:
        if not os.path.isdir(self.readable(os.path.dirname(key))):
            raise error(errno.ENOENT, key)
        os.makedirs(os.path.dirname(upper := self._upper_path(key)), exist_ok=True)
        return upper

    def note(self, log: str, entry: str) -> None:
        """Append to a log, which is a file since any of the program's processes may add to it."""
        if (log, entry) not in self._noted:
            self._noted.add((log, entry))
            with open(os.path.join(self.scratch, log), "ab") as file:
                file.write(os.fsencode(entry) + b"\0")

    def writable(self, key: str, flags: int) -> str:
        """The path to open with these flags: a copy of the file, as far as they need one."""
        if self.is_open_to_writes(key):
            return key
        source = self.readable(key)
        if flags & os.O_EXCL and flags & os.O_CREAT and os.path.lexists(source):
            raise error(errno.EEXIST, key)
        if os.path.isdir(source):
            if flags & (os.O_CREAT | os.O_TRUNC):
                raise error(errno.EISDIR, key)
            os.makedirs(self._upper_path(key), exist_ok=True)
            return self._upper_path(key)
        if not (flags & os.O_CREAT or os.path.exists(source)):
            raise error(errno.ENOENT, key)
        upper = self._prepared(key)
        if source != upper and os.path.exists(source):
            size = 0 if flags & os.O_TRUNC else os.path.getsize(source)
            if 0 < size <= _LARGEST_COPY:
                shutil.copyfile(source, upper)
            else:
                with open(upper, "wb") as file:
                    file.truncate(size)
        self.note(CHANGED, key)
        return upper

    def own_copy(self, key: str) -> str | None:
        """The file that the program itself wrote at `key`, if there is one."""
        upper = self._upper_path(key)
        return key if self.is_open_to_writes(key) else upper if os.path.lexists(upper) else None

    def names_in(self, key: str) -> list[str] | None:
        """A folder's entries, or None if it is as on disk."""
        upper, lower = self._upper_path(key), self._lower(key)
        moved = [name for folder, name in map(os.path.split, self._moved) if folder == key]
        if lower == key and not moved and not os.path.lexists(upper):
            return None
        if not stat.S_ISDIR(os.stat(self.readable(key)).st_mode):
            raise error(errno.ENOTDIR, key)
        layers = [os.listdir(each) for each in (lower, upper) if each and os.path.isdir(each)]
        names = dict.fromkeys(name for layer in (*layers, moved) for name in layer)
        return [name for name in names if os.path.lexists(self.readable(os.path.join(key, name)))]

    def make_folder(self, key: str) -> None:
        if self.is_open_to_writes(key):
            return os.mkdir(key)
        if os.path.lexists(self.readable(key)):
            raise error(errno.EEXIST, key)
        return os.mkdir(self._prepared(key))

    def remove_file(self, key: str) -> None:
        if stat.S_ISDIR(os.lstat(self.readable(key)).st_mode):
            raise error(errno.EISDIR, key)
        self._discard(key)

    def remove_folder(self, key: str) -> None:
        names = self.names_in(key)
        if os.listdir(key) if names is None else names:
            raise error(errno.ENOTEMPTY, key)
        self._discard(key)

    def remove_tree(self, key: str) -> None:
        if not stat.S_ISDIR(os.lstat(self.readable(key)).st_mode):
            raise error(errno.ENOTDIR, key)
        self._discard(key)

    def _discard(self, key: str) -> None:
        is_real = self._is_in_writable(key)
        path = key if is_real else self._upper_path(key)
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)
        if not is_real:
            self._moved = {at: to for at, to in self._moved.items() if not is_within(at, key)}
            self._moved[key] = None
            self.note(CHANGED, key)

    def _is_in_writable(self, key: str) -> bool:
        return any(is_within(key, folder) for folder in self._writable)

    def rename(self, source: str, target: str) -> None:
        os.lstat(self.readable(source))
        if source == target:
            return
        if self._is_in_writable(source) and self._is_in_writable(target):
            os.replace(source, target)
            return
        if self._is_in_writable(target):
            raise error(errno.EXDEV, source)  # `shutil.move` then copies
        if is_within(target, source):
            raise error(errno.EINVAL, target)
        if os.path.isdir(there := self.readable(target)) and not os.path.islink(there):
            if not os.path.isdir(self.readable(source)):
                raise error(errno.EISDIR, target)
            self.remove_folder(target)
        upper = self._prepared(target)
        self._discard(target)
        if self._is_in_writable(source):
            shutil.move(source, upper)
            return
        inside = {at: to for at, to in self._moved.items() if is_within(at, source)}
        self._moved |= {target + at[len(source) :]: to for at, to in inside.items()}
        self._moved[target] = self._lower(source)
        if os.path.lexists(self._upper_path(source)):
            os.replace(self._upper_path(source), upper)
        self._discard(source)

    def link(self, source: str, target: str) -> None:
        """Make `target` a second name for what `source` holds now, for links of both kinds."""
        if os.path.lexists(self.readable(target)):
            raise error(errno.EEXIST, target)
        upper, own = self._prepared(target), self._upper_path(source)
        self._moved[target] = self._lower(source)
        if os.path.isdir(own):
            shutil.copytree(own, upper, copy_function=os.link)
        elif os.path.exists(own):
            os.link(own, upper)
        self.note(CHANGED, target)
