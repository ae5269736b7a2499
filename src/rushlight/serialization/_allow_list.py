"""What a checkpoint may name, and call, unless it is loaded with `weights_only=False`."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from pickle import UnpicklingError
from typing import Any

from rushlight._core import devices, dtypes, layouts
from rushlight._core.geometry import Size
from rushlight._core.state import not_replayable
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage
from rushlight._ops.storages import StorageType
from rushlight._ops.tensor_types import TensorType
from rushlight._tensor import Tensor
from rushlight.nn.parameter import Parameter
from rushlight.serialization import _names
from rushlight.serialization._rebuilding import REBUILDERS

_added: list[Any] = []


def _encode(text: str, encoding: str) -> bytes:
    """How the older pickle protocols spell bytes."""
    if encoding not in ("latin1", "latin-1"):
        raise UnpicklingError(f"the checkpoint asks for the codec {encoding!r}")
    return str.encode(text, "latin-1")


_PYTHON: dict[str, Any] = {
    "_codecs.encode": _encode,
    "builtins.bytearray": bytearray,
    "builtins.bytes": bytes,
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.Counter": collections.Counter,
    "collections.OrderedDict": collections.OrderedDict,
}
# What each of these may be given. A few bytes could ask `bytes(n)`, or the set of an expanded
# tensor, for any amount of memory.
_ARGUMENT_TYPES: dict[Any, tuple[type, ...]] = {
    bytearray: (bytes,),
    bytes: (),
    complex: (float, int),
    frozenset: (list, tuple),
    set: (list, tuple),
    collections.Counter: (dict,),
    collections.OrderedDict: (list, tuple),
    Size: (list, tuple),
    devices.device: (str, int),
}
_CALLABLE = (*REBUILDERS.values(), _encode, Parameter)
_ONLY_NAMED = (Tensor, TypedStorage, UntypedStorage)
_CONSTANT_TYPES = (dtypes.dtype, layouts.memory_format, StorageType, TensorType)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let checkpoints use these classes and functions. A pair gives one and its name in files."""
    _added.extend(each for each in _entries(safe_globals) if each not in _added)


def get_safe_globals() -> list[Any]:
    """What has been added to the allow-list."""
    not_replayable("reads the allow-list of checkpoints")
    return list(_added)


def clear_safe_globals() -> None:
    """Remove all that has been added to the allow-list."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """As `add_safe_globals`, for the length of a `with` block."""
    entries = _entries(safe_globals)
    _added.extend(entries)
    try:
        yield
    finally:
        for entry in entries:
            if entry in _added:
                _added.remove(entry)


def _entries(values: Iterable[Any]) -> list[Any]:
    entries = list(values)
    for entry in entries:
        if isinstance(entry, tuple):
            if len(entry) != 2 or not isinstance(entry[1], str):
                raise ValueError(f"expected a pair of an object and its full name, not {entry!r}")
        elif not hasattr(entry, "__qualname__"):
            raise TypeError(f"only a class or a function can be allowed, not {entry!r}")
    return entries


class AllowList:
    """The list as it stands when a load starts."""

    def __init__(self) -> None:
        self._added = {
            (each[1] if isinstance(each, tuple) else f"{each.__module__}.{each.__qualname__}"): (
                each[0] if isinstance(each, tuple) else each
            )
            for each in _added
        }

    def was_added(self, value: Any) -> bool:
        return _is_among(value, self._added.values())

    def find(self, module: str, name: str) -> Any:
        """The object, or None if it is not allowed. Nothing outside the library is imported."""
        full, package = f"{module}.{name}", module.partition(".")[0]
        if full in self._added or package not in ("torch", "rushlight"):
            return self._added.get(full, _PYTHON.get(full))
        value = _names.find(module, name)
        if package == "rushlight":  # an old file may have another name for what was added
            return value if self.was_added(value) else None
        is_known = _is_among(value, (*_CALLABLE, *_ARGUMENT_TYPES, *_ONLY_NAMED))
        is_plain_data = isinstance(value, _CONSTANT_TYPES) or _names.is_result_type(value)
        return value if is_known or is_plain_data or self.was_added(value) else None

    def require_call(self, function: Callable[..., Any], arguments: Any) -> None:
        if not isinstance(arguments, tuple):
            raise UnpicklingError("the checkpoint makes a call without a tuple of arguments")
        if self.was_added(function) or _is_among(function, _CALLABLE):
            return
        if _names.is_result_type(function):
            types: tuple[type, ...] = (tuple, dict)
        elif _is_among(function, _ARGUMENT_TYPES):
            types = _ARGUMENT_TYPES[function]
        else:
            name = getattr(function, "__name__", f"a {type(function).__name__}")
            raise UnpicklingError(f"the checkpoint calls {name}, which is not on the allow-list")
        if not all(isinstance(each, types) for each in arguments):
            raise UnpicklingError(f"the checkpoint gives {function.__name__} unusual arguments")

    def require_mutable(self, target: Any, plain_types: tuple[type, ...]) -> None:
        """A file may fill in what it has made, and never a class, a function or a dtype."""
        if type(target) not in plain_types and not self.was_added(type(target)):
            kind = f"{type(target).__module__}.{type(target).__qualname__}"
            raise UnpicklingError(
                f"the checkpoint changes an object of {kind}, which is not on the allow-list. "
                "If you trust the file, pass that class to serialization.add_safe_globals()"
            )


def _is_among(value: Any, candidates: Iterable[Any]) -> bool:
    return any(value is each for each in candidates)  # a tensor's `==` is no test
