"""Puts Python's file functions on the overlay, so that a dry run changes no real file."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import io
import json
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._tools.plan import commands
from rushlight._tools.plan.overlay import SKIPPED, Overlay, is_within

VARIABLE = "RUSHLIGHT_DRY_RUN"  # JSON: the scratch folder, and then the writable ones
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event that changes files, how many of its first arguments are paths.
_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.rename": 2, "os.truncate": 1, "os.link": 2}


class _Inside(threading.local):
    depth = 0  # above 0, calls reach the real files


_inside = _Inside()
overlay: Overlay | None = None


@contextlib.contextmanager
def bypassing_overlay() -> Iterator[None]:
    _inside.depth += 1
    try:
        yield
    finally:
        _inside.depth -= 1


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


def _replace(owner: Any, name: str, act: Callable[..., Any], *keywords: str) -> None:
    """`act` takes the original function, the key of each path, and the other arguments."""
    original, keywords = getattr(owner, name), keywords or ("path",)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if _inside.depth or overlay is None:
            return original(*args, **kwargs)
        rest, count = dict(kwargs), len(keywords)
        paths = [*args[:count], *(rest.pop(word, None) for word in keywords[len(args) :])]
        has_descriptor = any(v is not None and k.endswith("dir_fd") for k, v in rest.items())
        if has_descriptor or not all(map(_is_path, paths)):
            return original(*args, **kwargs)
        try:
            with bypassing_overlay():
                return act(original, *map(overlay.key, paths), *args[count:], **rest)
        except OSError as error:
            error.filename = error.filename and os.fspath(paths[0])
            raise

    _install(owner, name, replacement)


def _install(owner: Any, name: str, replacement: Any) -> None:
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if getattr(owner, name) in supported:
            supported.add(replacement)
    setattr(owner, name, replacement)


def _replace_open() -> None:
    """Send `open` through `os.open` by an opener, so that a file keeps the name it was given."""
    original: Any = io.open

    @functools.wraps(original)
    def open_(file: Any, *args: Any, **kwargs: Any) -> Any:
        if _inside.depth or not _is_path(file):
            return original(file, *args, **kwargs)
        args, theirs = args[:6], args[6] if len(args) > 6 else kwargs.pop("opener", None)

        def opener(path: Any, flags: int) -> int:
            _inside.depth -= 1
            try:
                return theirs(path, flags) if theirs else os.open(path, flags, 0o666)
            finally:
                _inside.depth += 1

        with bypassing_overlay():  # or the audit hook would take it for a write to the real file
            return original(file, *args, **kwargs, opener=opener)

    builtins.open = io.open = open_


class _Entry:
    """An `os.DirEntry` of a folder that the program has changed."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino


class _Entries(contextlib.AbstractContextManager[Any]):
    def __init__(self, folder: Any, names: list[Any]) -> None:
        self._entries = (_Entry(folder, name) for name in names)
        self.close = self._entries.close

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *exception: object) -> None:
        self.close()


def _replace_listing(view: Overlay, name: str, shape: Callable[[Any, list[Any]], Any]) -> None:
    original = getattr(os, name)

    @functools.wraps(original)
    def listing(path: Any = None) -> Any:
        folder = "." if path is None else path
        if _inside.depth or not _is_path(folder):
            return original(path)
        with bypassing_overlay():
            names = view.names_in(view.key(os.path.realpath(folder)))
        if names is None:
            return original(path)
        is_bytes = isinstance(folder := os.fspath(folder), bytes)
        return shape(folder, list(map(os.fsencode, names)) if is_bytes else names)

    _install(os, name, listing)


def _replace_symlink(view: Overlay) -> None:
    @functools.wraps(os.symlink)
    def symlink(src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        with bypassing_overlay():
            target = view.key(dst)
            view.link(view.key(os.path.join(os.path.dirname(target), os.fsdecode(src))), target)

    _install(os, "symlink", symlink)


def _refuse_direct_writes(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook, for what reaches the real files in another way, such as `io.FileIO`."""
    if event == "open":
        paths = args[:1] if args[2] & _WRITING else ()
    elif event in _CHANGES:
        paths = args[: _CHANGES[event]]
    else:
        return
    if _inside.depth or overlay is None:
        return
    with bypassing_overlay():
        for path in filter(_is_path, paths):
            if not overlay.is_open_to_writes(os.path.abspath(os.fsdecode(path))):
                raise PermissionError(errno.EACCES, "a dry run may not change this file", path)


def protect() -> None:
    """From now on, this interpreter changes only the scratch folder and the writable ones."""
    global overlay
    if overlay is not None:
        return
    scratch, *writable = json.loads(os.environ[VARIABLE])
    view = Overlay(scratch, writable)

    def reading(original: Any, key: str, /, *args: Any, **kwargs: Any) -> Any:
        return original(view.readable(key), *args, **kwargs)

    def opening(original: Any, key: str, /, flags: int, *args: Any, **kwargs: Any) -> Any:
        path = view.writable(key, flags) if flags & _WRITING else view.readable(key)
        return original(path, flags, *args, **kwargs)

    def truncating(original: Any, key: str, /, length: int) -> None:
        original(view.writable(key, os.O_RDWR), length)

    def adjusting(original: Any, key: str, /, *args: Any, **kwargs: Any) -> None:
        os.lstat(view.readable(key))
        if (path := view.own_copy(key)) is not None:
            original(path, *args, **kwargs)

    def removing_tree(_: Any, key: str, /, ignore_errors: bool = False, *a: Any, **k: Any) -> None:
        is_handled = ignore_errors or any(a) or any(k.values())
        with contextlib.suppress(*[OSError] if is_handled else []):
            view.remove_tree(key)

    actions: dict[str, Callable[..., Any]] = {
        "stat lstat access readlink chdir listxattr getxattr statvfs": reading,
        "chmod chown utime setxattr": adjusting,
        "open": opening,
        "truncate": truncating,
        "mkdir": lambda _, key, /, *args, **kwargs: view.make_folder(key),
        "remove unlink": lambda _, key, /, **kwargs: view.remove_file(key),
        "rmdir": lambda _, key, /, **kwargs: view.remove_folder(key),
    }
    for names, act in actions.items():
        for name in filter(functools.partial(hasattr, os), names.split()):
            _replace(os, name, act)
    for name in ("rename", "replace"):
        _replace(os, name, lambda _, source, target, **k: view.rename(source, target), "src", "dst")
    _replace(os, "link", lambda _, source, target, **k: view.link(source, target), "src", "dst")
    _replace(shutil, "rmtree", removing_tree)
    _replace_symlink(view)
    _replace_listing(view, "listdir", lambda folder, names: names)
    _replace_listing(view, "scandir", _Entries)
    _replace_open()
    if sys.version_info >= (3, 13):  # its `glob` has kept the functions that it found at import
        globber = getattr(sys.modules.get("glob"), "_StringGlobber", None)
        for name in ("scandir", "lstat"):
            if isinstance(vars(globber or object).get(name), staticmethod):
                setattr(globber, name, staticmethod(getattr(os, name)))
    if not os.environ.get(commands.VARIABLE):
        commands.skip_programs(functools.partial(view.note, SKIPPED))
    sys.dont_write_bytecode = True
    sys.addaudithook(_refuse_direct_writes)
    overlay = view


def real_path(path: Any) -> str:
    """The path for code that opens files without Python."""
    assert overlay is not None
    with bypassing_overlay():
        return overlay.readable(overlay.key(path))


def is_sandboxed(file: Any) -> bool:
    """Whether what is written to this path or open file stays within the dry run."""
    if isinstance(file, io.BytesIO):
        return True
    name = file if _is_path(file) else getattr(file, "name", None)
    if overlay is None or not _is_path(name):
        return False
    with bypassing_overlay():
        key = overlay.key(name)
        if is_within(key, overlay.scratch):
            return True
        if overlay.is_open_to_writes(key):
            return False
        if name is file:
            return True
        try:
            own = overlay.own_copy(key)
            return own is not None and os.path.samestat(os.fstat(file.fileno()), os.stat(own))
        except (AttributeError, OSError):
            return False
