"""`load`."""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Iterator
from typing import Any, TypeGuard

import rushlight
from rushlight._backends.arrays.blocks import storage_over
from rushlight._core import devices, dtypes
from rushlight._core.kinds import open_dry_run
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Storage
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage, typed, untyped
from rushlight.serialization import _foreign, _legacy_format, _zip_format
from rushlight.serialization._locations import MapLocation, destination, restorer
from rushlight.serialization._records import Reader, element_of, fields_of
from rushlight.serialization._unpickling import (
    ScanningUnpickler,
    Unpickler,
    WeightsOnlyUnpickler,
    load_checked,
)

_RUNS_CODE = (
    "the file is a TorchScript archive, which holds code. If you trust it, use jit.load(), or load "
    "with weights_only=False"
)


@contextlib.contextmanager
def opened(f: Any, mmap: bool = False) -> Iterator[Reader]:
    is_path = isinstance(f, (str, os.PathLike))
    if mmap and not is_path:
        raise ValueError("mmap=True needs a path, not an open file")
    if not is_path and not all(hasattr(f, name) for name in ("read", "readline", "seek", "tell")):
        raise AttributeError(
            f"load needs a path or a binary file that can seek, not {type(f).__name__}; "
            "put bytes in an io.BytesIO"
        )
    with open(f, "rb") if is_path else contextlib.nullcontext(f) as file:
        start, head = file.tell(), file.read(_foreign.HEAD_SIZE)
        if isinstance(head, str):
            raise TypeError("load needs a file that was opened in binary mode")
        file.seek(start)
        if head.startswith(_zip_format.SIGNATURE):
            yield _zip_format.ZipReader(file, mmap)
        elif not _legacy_format.matches(head):
            raise _foreign.refusal(head)
        elif mmap:
            raise RuntimeError("mmap=True needs the zip format; load this file and save it again")
        else:
            yield (reader := _legacy_format.LegacyReader(file))
            file.seek(reader.end)  # another checkpoint may follow


class Storages:
    """Reads each storage when the pickle first refers to it."""

    def __init__(self, reader: Reader, map_location: MapLocation) -> None:
        self._reader, self._map_location = reader, map_location
        self._restore = restorer(map_location)
        self._loaded: dict[str, UntypedStorage] = {}

    def __call__(self, reference: Any) -> Any:
        match reference:
            case (str("module"), cls, *_):  # legacy files keep a class's source beside it
                return cls
        storage_class, key, location, count = fields_of(reference)
        element = element_of(storage_class)
        if key not in self._loaded:
            self._loaded[key] = self._placed(key, element, count, location)
        storage = self._loaded[key]
        if count and storage.nbytes() != count * element.itemsize:
            raise RuntimeError(f"the checkpoint is damaged: it gives storage {key!r} two sizes")
        result: TypedStorage = typed(storage, element)
        match reference[5:]:
            case [(_, int(start), int(length))]:  # the oldest files have views of storages
                return result[start : start + length]
        return result

    def _placed(self, key: str, element: dtypes.dtype, count: int, location: str) -> UntypedStorage:
        if str(destination(self._map_location, location)) != str(devices.META) or open_dry_run():
            return self._restore(self._read(key, element, count), location)
        self._reader.require(key, nbytes := count * element.itemsize)
        return untyped(Storage(None, nbytes), devices.META)

    def _read(self, key: str, element: dtypes.dtype, count: int) -> UntypedStorage:
        nbytes, dry_run = count * element.itemsize, open_dry_run()
        if dry_run is None:
            return untyped(storage_over(self._reader.record(key, nbytes)))
        if dry_run.reads_record(element, count):
            with contextlib.suppress(RuntimeError):  # what a dry run saved has empty records
                return untyped(storage_over(self._reader.record(key, nbytes)))
        return untyped(Storage(None, nbytes), kind=dry_run)


def _is_torchscript(reader: Reader) -> TypeGuard[_zip_format.ZipReader]:
    return isinstance(reader, _zip_format.ZipReader) and reader.is_torchscript


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _is_restricted(weights_only: bool | None, pickle_module: Any) -> bool:
    if weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    weights_only = weights_only or _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD")
    if weights_only and pickle_module is not None:
        raise RuntimeError("a pickle_module cannot be held to the allow-list of weights_only=True")
    return weights_only


def _unrestricted_unpickler(pickle_module: Any, source: Any, options: dict[str, Any]) -> Unpickler:
    """An unpickler that leaves names outside the library to the module's own, as dill needs."""
    unpickler = Unpickler(source, **options)
    if pickle_module not in (None, pickle):
        theirs, ours = pickle_module.Unpickler(source, **options), unpickler.find_class

        def find_class(module: str, name: str) -> Any:
            is_ours = module.partition(".")[0] in ("torch", "rushlight")
            return (ours if is_ours else theirs.find_class)(module, name)

        unpickler.find_class = find_class  # type: ignore[method-assign]
    return unpickler


def load(
    f: Any,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save`, or PyTorch's, wrote to a path or a binary file.

    Only tensors, plain data and what `add_safe_globals` was given can be loaded, unless
    `weights_only=False`, which lets the file run any code. `map_location` is a device, a dict
    between device names, or a function of a storage and its device's name. With `mmap`, the
    values are read from the file as they are used.
    """
    not_replayable("loads a file")
    is_restricted = _is_restricted(weights_only, pickle_module)
    options = {"encoding": "utf-8", **pickle_load_args}
    with opened(f, bool(mmap)) as reader:
        if _is_torchscript(reader):
            if is_restricted:
                raise RuntimeError(_RUNS_CODE)
            return rushlight.jit._files.read_archive(reader, map_location)
        source = reader.pickle()
        unpickler = (
            WeightsOnlyUnpickler(source, **options)
            if is_restricted
            else _unrestricted_unpickler(pickle_module, source, options)
        )
        unpickler.persistent_load = Storages(reader, map_location)
        return load_checked(unpickler) if is_restricted else unpickler.load()


def get_unsafe_globals_in_checkpoint(f: Any) -> list[str]:
    """The names in a checkpoint that `weights_only=True` would refuse. Nothing in it is run."""
    with opened(f) as reader:
        if _is_torchscript(reader):
            raise ValueError(_RUNS_CODE)
        load_checked(survey := ScanningUnpickler(source := reader.pickle()))
    judge, refused = WeightsOnlyUnpickler(source), []
    for module, name in sorted(survey.globals):
        try:
            judge.find_class(module, name)
        except pickle.UnpicklingError:
            refused.append(f"{module}.{name}")
    return refused
