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
from collections.abc import Sequence
from pathlib import Path

from rushlight._backends import tuning
from rushlight._backends.native import folders, toolchain
from rushlight._backends.native.folders import cache_folder as folder
from rushlight._backends.native.toolchain import BuildError, Unit
from rushlight._core.warn import warn

__all__ = ["folder", "library"]

_DIGEST_BYTES = hashlib.sha256().digest_size
_next_copy = itertools.count().__next__


def library(units: Sequence[Unit]) -> ctypes.CDLL:
    """The library that these sources build, from the cache if it is there."""
    failures = []
    for compiler in toolchain.find_compilers():
        try:
            return _library_from(compiler, units)
        except BuildError as error:
            failures.append(error)
    raise failures[0]


def _library_from(compiler: tuple[str, ...], units: Sequence[Unit]) -> ctypes.CDLL:
    key = hashlib.sha256(repr((toolchain.fingerprint(compiler), units)).encode())
    if (home := _safe_folder()) is None:
        return _load(toolchain.build(compiler, units))
    entry = home / f"{key.hexdigest()[:32]}.lib"
    content = _read(entry, key.digest())
    if content is not None:
        with contextlib.suppress(BuildError):
            return _load(content)
    content = toolchain.build(compiler, units)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        _write(entry, hashlib.sha256(key.digest() + content).digest() + content)
    return _load(content)


def _safe_folder() -> Path | None:
    try:
        return folders.secured(folder())
    except folders.UnsafeFolderError as error:
        _warn_once(
            f"compiled code is not cached, since {error}. Take that right away, or set "
            "RUSHLIGHT_CACHE_DIR to a private folder"
        )
    except OSError:
        pass
    return None


@functools.cache
def _warn_once(message: str) -> None:
    warn(message)


def _open_directly(path: str, flags: int) -> int:
    """A link could lead anywhere, and a pipe would wait for a writer."""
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
