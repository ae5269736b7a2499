"""`save` and `load`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, MutableMapping
from typing import IO, Any

from rushlight._core.state import not_replayable
from rushlight.jit import _script
from rushlight.jit._by_value import CodePickler
from rushlight.nn.modules.module import Module
from rushlight.serialization import _loading, _saving
from rushlight.serialization._locations import MapLocation
from rushlight.serialization._unpickling import Unpickler
from rushlight.serialization._zip_format import ZipReader

File = str | os.PathLike[str] | IO[bytes]
_MARK = "scripted"  # the record that tells a file of `save` from a checkpoint


def save(m: object, f: File, _extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """Write a scripted module or function, and other files by name, to a path or a binary file.

    The file is a pickle, not a TorchScript archive, so PyTorch cannot load it.
    """
    if not isinstance(m, (_script.ScriptModule, _script.ScriptFunction)):
        raise AttributeError(
            f"jit.save needs what script() or trace() gave, not a {type(m).__name__}"
        )
    records = {_MARK: b"1\n"}
    for name, content in (_extra_files or {}).items():
        if not isinstance(name, str) or not isinstance(content, (str, bytes)):
            raise TypeError(f"_extra_files maps names to str or bytes, unlike its entry {name!r}")
        records[f"extra/{name}"] = content.encode() if isinstance(content, str) else content
    _saving.write(m, f, CodePickler, extra=records)


def load(
    f: File,
    map_location: MapLocation = None,
    _extra_files: MutableMapping[str, Any] | None = None,
    _restore_shapes: bool = False,
) -> Any:
    """Read what `save`, or PyTorch's `jit.save`, wrote. The file can run any code.

    Each entry of `_extra_files` is set to the bytes of that name, if the file has them.
    """
    not_replayable("loads a file")
    if isinstance(f, (str, os.PathLike)) and (not os.path.exists(f) or os.path.isdir(f)):
        raise ValueError(f"there is no file {os.fspath(f)!r}")
    with _loading.opened(f) as reader:
        if not isinstance(reader, ZipReader) or not (
            reader.is_torchscript or _MARK in reader.names()
        ):
            raise RuntimeError("the file is a checkpoint, and not what jit.save writes; use load()")
        for name in _extra_files or {}:
            if f"extra/{name}" in reader.names():
                _extra_files[name] = reader.contents(f"extra/{name}")  # type: ignore[index]
        if reader.is_torchscript:
            return read_archive(reader, map_location)
        unpickler = Unpickler(reader.pickle(), encoding="utf-8")
        unpickler.persistent_load = _loading.Storages(reader, map_location)
        loaded = unpickler.load()
    return loaded if isinstance(loaded, Module) else _as_module(loaded)


def read_archive(reader: ZipReader, map_location: MapLocation) -> Module:
    from rushlight.jit._archive.reading import read  # with its tables of operators

    return read(reader, map_location)


def _as_module(function: Callable[..., object]) -> Module:
    module = _script.RecursiveScriptModule()
    module.forward = function
    return module
