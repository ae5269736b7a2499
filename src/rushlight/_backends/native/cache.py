"""Keeps built libraries on disk, and loads them.

An entry is a library after its SHA-256. It is replaced atomically, checked whenever it is read and
loaded from a private copy, so no damage to the cache, and no other process, can crash this one.
Anyone can compute a digest, so an entry counts only if no other user could have written it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rushlight._backends import tuning
from rushlight._backends.native import folders, toolchain
from rushlight._backends.native.toolchain import BuildError, Unit
from rushlight._core.warn import warn

T = TypeVar("T")
_DIGEST_BYTES = hashlib.sha256().digest_size
_warn_once = functools.cache(warn)
_next_copy = itertools.count().__next__


def library(units: Sequence[Unit]) -> ctypes.CDLL:
    """The library that these sources build, from the cache if it is there."""
    failures = []
    for compiler in toolchain.find_compilers():
        try:
            key = toolchain.fingerprint(compiler), units
            return cached(key, functools.partial(toolchain.build, compiler, units), _load)
        except BuildError as error:
            failures.append(error)
    raise failures[0]


def cached(key: object, build: Callable[[], bytes], load: Callable[[bytes], T]) -> T:
    """Load the code that is kept under the `repr` of `key`, or else build it and keep it."""
    if os.name != "posix" or (home := _safe_folder()) is None:  # trust rests on POSIX's permissions
        return load(build())
    digest = hashlib.sha256(repr(key).encode()).digest()
    entry = home / f"{digest.hex()[:32]}.lib"
    if (content := _read(entry, digest)) is not None:
        with contextlib.suppress(BuildError):
            return load(content)
    content = build()
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        _write(entry, hashlib.sha256(digest + content).digest() + content)
    return load(content)


def _safe_folder() -> Path | None:
    try:
        return folders.secured(folders.cache_folder())
    except folders.UnsafeFolderError as error:
        _warn_once(
            f"compiled code is not cached, since {error}. Take that right away, or set "
            "RUSHLIGHT_CACHE_DIR to a private folder"
        )
    except OSError:
        pass
    return None


def _open_directly(path: str, flags: int) -> int:
    """Follow no link, which could lead anywhere, and wait for no pipe's writer."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _read(entry: Path, key: bytes) -> bytes | None:
    try:
        with open(entry, "rb", opener=_open_directly) as file:
            stored = file.read() if folders.is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(key + content).digest() == digest else None


def _write(entry: Path, content: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(dir=entry.parent, suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(partial, entry)
    except BaseException:
        os.unlink(partial)
        raise
    entries = [(each.stat(), each) for each in entry.parent.glob("?" * len(entry.stem) + ".lib")]
    total = 0
    for status, each in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > tuning.MAX_CACHE_BYTES:
            each.unlink()


def _load(content: bytes) -> ctypes.CDLL:
    failure: OSError | None = None
    for place in folders.scratch_folders():  # some may forbid running code
        try:
            # The loader knows a library by its path, so no path may be used twice.
            prefix = f"rushlight-{_next_copy()}-"
            with tempfile.NamedTemporaryFile(prefix=prefix, suffix=".so", dir=place) as copy:
                copy.write(content)
                copy.flush()
                return ctypes.CDLL(copy.name)
        except OSError as error:
            failure = failure or error
    raise BuildError(f"the code that was built cannot be loaded ({failure or folders.NO_SCRATCH})")
