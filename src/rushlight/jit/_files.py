"""`save` and `load`."""

from __future__ import annotations

import functools
import os
from collections.abc import MutableMapping
from typing import IO, Any

from rushlight import serialization

File = str | os.PathLike[str] | IO[bytes]
ExtraFiles = MutableMapping[str, Any]


def named(home: object, qualname: str) -> object:
    return functools.reduce(lambda at, name: getattr(at, name, None), qualname.split("."), home)


def save(m: object, f: File, _extra_files: ExtraFiles | None = None) -> None:
    """Write a scripted module or function."""
    if _extra_files:
        raise NotImplementedError("jit.save does not take _extra_files")
    serialization.save(m, f)


def load(f: File, map_location: Any = None, _extra_files: ExtraFiles | None = None) -> Any:
    """Read what `save` wrote."""
    if _extra_files:
        raise NotImplementedError("jit.load does not take _extra_files")
    return serialization.load(f, map_location, weights_only=False)
