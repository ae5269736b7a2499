"""Pickling the code that another process could not import, so that a saved module stands alone.

That is the classes and functions of the main script, and those that are defined within functions.
"""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import importlib
import importlib.util
import marshal
import sys
import types
import uuid
import weakref
from collections.abc import Iterator
from pickle import UnpicklingError
from typing import Any

from rushlight.nn.modules.module import Module
from rushlight.serialization import _names
from rushlight.serialization._pickling import Pickler

_HEAP_TYPE = 1 << 9
_REMADE = ("__dict__", "__weakref__", "__slots__", "__annotations__", "__slotnames__", "_abc_impl")
_OF_FUNCTIONS = (
    "__defaults__",
    "__kwdefaults__",
    "__module__",
    "__name__",
    "__qualname__",
    "__doc__",
)
_OF_DATACLASSES = {
    id(value): name
    for name, value in vars(dataclasses).items()
    if type(value).__module__ == dataclasses.__name__
}
# The classes that this process has saved, which it finds again when it loads.
_saved: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_unfilled: weakref.WeakSet[type] = weakref.WeakSet()
_PROCESS = uuid.uuid4().hex


def named(module: str, qualname: str) -> object:
    """What has this name in a module that is loaded, or None."""
    home: object = sys.modules.get(module)
    return functools.reduce(lambda at, name: getattr(at, name, None), qualname.split("."), home)


def _is_importable(value: Any) -> bool:
    return value.__module__ != "__main__" and named(value.__module__, value.__qualname__) is value


def _globals_in(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _globals_in(each)


class CodePickler(Pickler):
    """Each object is first made empty and then filled, since code refers to itself."""

    def __init__(self, file: Any, protocol: int, is_legacy: bool) -> None:
        super().__init__(file, protocol, is_legacy)
        self._scopes: dict[int, dict[str, object]] = {}

    def reducer_override(self, value: Any) -> Any:
        reduction = super().reducer_override(value)
        if reduction is not NotImplemented:
            return reduction
        match value:
            case types.FunctionType() if not _is_importable(value):
                return self._function(value)
            case type() if value.__flags__ & _HEAP_TYPE and not _is_importable(value):
                return _class(value)
            case functools.partial() if vars(value).get("__wrapped__") is value.func:
                return NotImplemented if _is_named(value) else (type(value), (value.func,))
            case types.CellType():
                contents = (
                    {} if value == types.CellType() else {"cell_contents": value.cell_contents}
                )
                return _rebuild_code, ("cell",), contents, None, None, _restore_code
            case types.ModuleType():
                name = value.__name__
                if _names.is_ours(name):
                    name = "".join(["rushlight", *name.partition(".")[1:]])
                return importlib.import_module, (name,)
            case types.MappingProxyType():
                return dict, (dict(value),)
            case staticmethod() | classmethod():
                return type(value), (value.__func__,)
            case property():
                return property, (value.fget, value.fset, value.fdel)
            case functools.cached_property():
                return type(value), (value.func,), {"attrname": value.attrname}
            case _ if id(value) in _OF_DATACLASSES:
                return getattr, (dataclasses, _OF_DATACLASSES[id(value)])
        return NotImplemented

    def _function(self, function: types.FunctionType) -> tuple[object, ...]:
        code, outer = function.__code__, function.__globals__
        state = {name: getattr(function, name) for name in _OF_FUNCTIONS} | vars(function)
        scope: object = sys.modules.get(name := outer.get("__name__", ""))
        if not _names.is_ours(name) or vars(scope or self) is not outer:
            scope = self._scopes.setdefault(id(outer), {"__name__": name})
            state["__globals__"] = {key: outer[key] for key in _globals_in(code) if key in outer}
        made = sys.version.split()[0], importlib.util.MAGIC_NUMBER, marshal.dumps(code)
        arguments = "function", *made, scope, function.__closure__
        return _rebuild_code, arguments, state, None, None, _restore_code


def _is_named(wrapper: object) -> bool:
    return hasattr(wrapper, "__qualname__") and _is_importable(wrapper)


def _class(cls: type) -> tuple[object, ...]:
    _saved[token := f"{_PROCESS} {id(cls)}"] = cls
    first = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    members = {
        name: value
        for name, value in vars(cls).items()
        if name not in _REMADE and not isinstance(value, types.MemberDescriptorType)
    }
    if issubclass(cls, enum.Enum):
        first |= {name: each.value for name, each in cls.__members__.items()}
        members = {name: x for name, x in members.items() if name[0] != "_" and name not in first}
    elif "__slots__" in vars(cls):
        first["__slots__"] = vars(cls)["__slots__"]
    bases = vars(cls).get("__orig_bases__") if "__parameters__" in vars(cls) else cls.__bases__
    arguments = "class", token, type(cls), cls.__name__, bases or cls.__bases__, first
    return _rebuild_code, arguments, members, None, None, _restore_code


def _new_function(
    version: str, magic: bytes, code: bytes, scope: Any, cells: tuple[types.CellType, ...] | None
) -> types.FunctionType:
    if magic != importlib.util.MAGIC_NUMBER:
        raise UnpicklingError(
            f"the file holds code that Python {version} compiled, so it needs that version. For "
            "any version to load it, define the model in a module that can be imported"
        )
    scope = scope if isinstance(scope, dict) else vars(scope)
    return types.FunctionType(marshal.loads(code), scope, None, None, cells)


def _new_class(
    token: str, metaclass: type, name: str, bases: tuple[type, ...], first: dict[str, str]
) -> object:
    """The caller may pass its own enums and named tuples, so those that it defines are used."""
    known = named(first["__module__"], first["__qualname__"])
    if token in _saved or (isinstance(known, type) and not issubclass(known, Module)):
        return _saved.get(token, known)
    cls = types.new_class(name, bases, {"metaclass": metaclass}, lambda body: body.update(first))
    _unfilled.add(cls)
    return cls


def _rebuild_code(kind: str, *arguments: Any) -> object:
    makers: dict[str, Any] = {
        "cell": types.CellType,
        "class": _new_class,
        "function": _new_function,
    }
    return makers[kind](*arguments)


def _restore_code(target: Any, state: dict[str, Any]) -> None:
    if isinstance(target, type):
        if target not in _unfilled:
            return
        _unfilled.remove(target)
    for name, value in state.items():
        if name == "__globals__":
            target.__globals__.update(value)
        else:
            setattr(target, name, value)
