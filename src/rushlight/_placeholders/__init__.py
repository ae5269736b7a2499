"""Names that only have to exist, so that libraries which mention them can be imported.

`table.txt` is the one table of them, and explains its own notation. It is read at the first
request for a name that is not real, and a real name always wins over it.
"""

from __future__ import annotations

import abc
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn, Self, TypeVar

T = TypeVar("T")

ABSENT = object()
_ENTRY = re.compile(r"(\w+)(.*)")


def _refuse(cls: type) -> NoReturn:
    raise NotImplementedError(
        f"Rushlight does not implement {cls._feature}. "  # type: ignore[attr-defined]
        "The name exists only so that libraries which mention it can be imported."
    )


class _Placeholder:
    """The base of every such name, a function's too, since only a class serves in all places."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        _refuse(type(self))

    def __setstate__(self, state: object) -> None:
        _refuse(type(self))

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__()

    def __class_getitem__(cls, parameters: object) -> type:
        return cls


class _WithMembers(abc.ABCMeta):
    """Gives members and class methods. Other classes stay free to meet any metaclass."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_") or "_feature" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        setattr(cls, name, _placeholder(cls.__module__, f"{cls.__qualname__}.{name}"))
        return getattr(cls, name)


class _Declaration:
    """What a call gives that only describes or registers something for an absent feature."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.args, self.kwargs = args, kwargs

    def __call__(self, decorated: T) -> T:
        return decorated

    def __or__(self, other: Self) -> Self:
        return type(self)(*self.args, *other.args)


def _in_pytorch(module: str) -> str:
    return "torch" + module.removeprefix("rushlight")


def _fields(module: str, name: str) -> dict[str, str]:
    return {"__module__": module, "__qualname__": name, "_feature": f"{_in_pytorch(module)}.{name}"}


def _placeholder(module: str, name: str, metaclass: type[type] = type) -> type:
    is_raised = name.endswith(("Error", "Exception", "Warning"))
    bases = (UserWarning if name.endswith("Warning") else RuntimeError,) * is_raised
    return metaclass(name.rpartition(".")[2], (_Placeholder, *bases), _fields(module, name))


def _named(function: Callable[..., object], module: str, name: str) -> object:
    function.__module__, function.__name__, function.__qualname__ = module, name, name
    return function


def _found(path: str) -> object:
    from pkgutil import resolve_name  # slow to import, and seldom needed

    is_ours = path.partition(".")[0] == "torch"
    return resolve_name("rushlight" + path.removeprefix("torch") if is_ours else path)


def _made(module: str, name: str, notation: str) -> object:
    match notation:
        case "":
            return _placeholder(module, name)
        case ".*":
            return _placeholder(module, name, _WithMembers)
        case "()":
            return type(name, (_Declaration,), _fields(module, name))
        case "@":
            return _named(lambda decorated, *args, **kwargs: decorated, module, name)
        case "?":
            return _named(lambda *args, **kwargs: False, module, name)
    if notation[1].isalpha() and notation[1:] not in ("None", "True", "False"):
        return _found(notation[1:])
    from ast import literal_eval

    return literal_eval(notation[1:])


@functools.cache
def _table() -> dict[str, str]:
    """The text of each module's entries, by its name under `rushlight`."""
    with open(os.path.join(os.path.dirname(__file__), "table.txt"), encoding="utf-8") as f:
        _, *parts = re.split(r"\ntorch([\w.*]*):", re.sub("#.*", "", f.read()))
    return {"rushlight" + path: text for path, text in zip(parts[::2], parts[1::2], strict=True)}


@functools.cache
def entries_of(module: str) -> tuple[dict[str, str], list[str]]:
    """The notation after each name that the table gives a module, and where else it looks."""
    words = _table().get(module, "").split()
    if not module.rpartition(".")[2].startswith("_"):
        words += _table().get(module.rpartition(".")[0] + ".*", "").split()
    names = {entry[1]: entry[2] for entry in map(_ENTRY.match, reversed(words)) if entry}
    homes = [word[1:] for word in words if word.startswith("<")]
    return names, [] if _in_pytorch(module) in homes else homes


@functools.cache
def value_of(module: str, name: str) -> object:
    """What the table gives a module under a name, which is always the same object, or `ABSENT`."""
    names, homes = entries_of(module)
    if name in names:
        return _made(module, name, names[name])
    if (path := f"{module}.{name}") in _table():
        return importlib.import_module(path)
    for home in map(_found, homes):
        short = name.removeprefix(module.rpartition("._")[2] + "_")  # `_C._fft.fft_rfft`
        if (value := getattr(home, short, ABSENT)) is not ABSENT:
            return value
    return ABSENT


def operator_of(namespace: str, name: str) -> type | None:
    """What stands for an operator of `ops` that libraries only register handlers for."""
    module = f"rushlight.ops.{namespace}"
    return _placeholder(module, name) if name in entries_of(module)[0] else None


def only_exists(name: str) -> bool:
    """Whether a dotted name such as "torch.onnx.export" is, or lies under, one that raises."""
    parts = name.split(".")
    if parts[1:2] == ["ops"]:
        return len(parts) > 3 and operator_of(parts[2], parts[3]) is not None
    found: object = sys.modules["rushlight"]
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, ModuleType):
            break
        if (found := getattr(found, part, ABSENT)) is ABSENT:
            try:
                found = importlib.import_module(".".join(["rushlight", *parts[1:count]]))
            except ImportError:
                return False
    return isinstance(found, type) and issubclass(found, _Placeholder)


class Finder:
    """An import finder and loader for the modules that only the table has."""

    def __init__(self, getattr_for: Callable[[str], Callable[[str], object]]) -> None:
        self._getattr_for = getattr_for

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = name.startswith("rushlight.") and name in _table()
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        public = sorted(each for each in entries_of(name)[0] if not each.startswith("_"))
        vars(module).update(__all__=public, __getattr__=self._getattr_for(name))
