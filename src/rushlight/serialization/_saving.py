"""`save`."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import pickle
import stat
from collections.abc import Iterator, Mapping
from typing import IO, Any

from rushlight._core.kinds import open_dry_run
from rushlight._core.state import not_replayable
from rushlight.serialization import _legacy_format, _zip_format
from rushlight.serialization._pickling import Pickler

DEFAULT_PROTOCOL = 2


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once it is whole, or else vanishes."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a device or a pipe must stay what it is
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    if not os.path.isdir(folder):
        raise RuntimeError(f"cannot write {os.fspath(path)!r}: there is no folder {folder!r}")
    if mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    partial = os.path.join(folder, f".{name[:48]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if mode is not None:
                os.chmod(partial, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def _pickler_class(pickle_module: Any) -> type[Pickler]:
    theirs = pickle_module.Pickler
    if theirs in (pickle.Pickler, pickle._Pickler):
        return Pickler
    if not issubclass(theirs, pickle._Pickler):
        raise NotImplementedError(
            f"a pickle_module's Pickler must extend pickle._Pickler, as dill's does; "
            f"that of {pickle_module.__name__} does not"
        )
    return type("Pickler", (Pickler, theirs), {})


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write an object and its tensors to a path or a binary file, as PyTorch would.

    Tensors that share memory still do when they are loaded, so a view brings its whole storage.
    A save to a path that fails leaves the old file as it was.
    """
    write(obj, f, _pickler_class(pickle_module), pickle_protocol, _use_new_zipfile_serialization)


def write(
    obj: Any,
    f: Any,
    pickler_class: type[Pickler],
    protocol: int = DEFAULT_PROTOCOL,
    is_zip: bool = True,
    extra: Mapping[str, bytes] | None = None,
) -> None:
    """`extra` has further records for a zip file."""
    not_replayable("saves a file")
    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "write"):
        raise AttributeError(f"save needs a path or a binary file, not {type(f).__name__}")
    dry_run = open_dry_run()
    pickled, is_legacy = io.BytesIO(), not (is_zip or dry_run)
    pickler = pickler_class(pickled, protocol, is_legacy)
    pickler.dump(obj)
    if dry_run is not None and (f := dry_run.saving_to(f)) is None:
        return
    with replacing(f) if is_path else contextlib.nullcontext(f) as file:
        if is_legacy:
            _legacy_format.write(file, pickled.getvalue(), pickler.records(), pickler.counts())
        else:
            _zip_format.write(file, pickled.getvalue(), pickler.records(), extra or {})
