"""Pickling the code that another process could not import, so that a saved module stands alone.

That is the classes and functions of the main script, and those that are defined within functions.
"""

from __future__ import annotations

import collections
import dataclasses
import dis
import enum
import functools
import importlib
import importlib.util
import inspect
import marshal
import sys
import types
import uuid
import weakref
from pickle import UnpicklingError
from typing import Any

from rushlight.jit import _source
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
_OF_DATACLASSES = "init", "repr", "eq", "order", "unsafe_hash", "frozen"
_OF_FIELDS = "default", "default_factory", "init", "repr", "hash", "compare", "metadata", "kw_only"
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


def _globals_in(code: types.CodeType) -> list[str]:
    steps = (step for each in _source.nested(code) for step in dis.get_instructions(each))
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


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
        return NotImplemented

    def _function(self, function: types.FunctionType) -> tuple[object, ...]:
        code, outer = function.__code__, function.__globals__
        state = {name: getattr(function, name) for name in _OF_FUNCTIONS} | vars(function)
        scope: object = sys.modules.get(name := outer.get("__name__", ""))
        if not _names.is_ours(name) or vars(scope or self) is not outer:
            scope = self._scopes.setdefault(id(outer), {"__name__": name})
            state["__globals__"] = {key: outer[key] for key in _globals_in(code) if key in outer}
        made = sys.version.split()[0], importlib.util.MAGIC_NUMBER, marshal.dumps(code)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        arguments = "function", *made, _source.text_of(code), scope, cells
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
    # What Python generates has no source, so the Python that loads the file generates it again.
    fields = None
    if issubclass(cls, tuple) and "_field_defaults" in members:
        fields = members["_fields"], tuple(members["_field_defaults"].values())
        own = vars(_named_tuple(cls.__name__, *fields)).keys() - {"__repr__", "__doc__"}
        members = {name: x for name, x in members.items() if name not in own}
        if members["__repr__"].__globals__ is vars(collections):
            del members["__repr__"]
    elif "__dataclass_params__" in members:
        members = {name: x for name, x in members.items() if not _is_generated(name, x)}
        members["__dataclass__"] = _description(cls)
    arguments = "class", token, type(cls), cls.__name__, bases or cls.__bases__, first, fields
    return _rebuild_code, arguments, members, None, None, _restore_code


def _named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[object, ...]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults, rename=True)


def _is_generated(name: str, member: Any) -> bool:
    """Whether `dataclass` added this member."""
    if not isinstance(member, types.FunctionType):
        return name.startswith("__dataclass_")
    made_in = inspect.unwrap(member).__code__.co_qualname
    return made_in.startswith("__create_fn__.") or member is vars(dataclasses).get("_replace")


def _description(cls: Any) -> tuple[dict[str, bool], dict[str, tuple[bool, dict[str, object]]]]:
    """A dataclass's options, and for each field whether it is only an argument, and its options."""
    fields = {}
    for name, field in cls.__dataclass_fields__.items():
        given = {x: getattr(field, x) for x in _OF_FIELDS}
        options = {x: value for x, value in given.items() if value is not dataclasses.MISSING}
        if (kind := field._field_type.name) != "_FIELD_CLASSVAR":
            fields[name] = kind == "_FIELD_INITVAR", options
    return {x: getattr(cls.__dataclass_params__, x) for x in _OF_DATACLASSES}, fields


def _make_dataclass(cls: type, options: dict[str, Any], fields: dict[str, Any]) -> None:
    before = {name: vars(cls)[name] for name in fields if name in vars(cls)}  # such as slots
    cls.__annotations__ = {}
    for name, (is_argument, of_field) in fields.items():
        cls.__annotations__[name] = dataclasses.InitVar if is_argument else object
        setattr(cls, name, dataclasses.field(**of_field))
    dataclasses.dataclass(cls, **options)
    _restore_members(cls, before)


def _new_function(
    version: str,
    magic: bytes,
    bytecode: bytes,
    text: str | None,
    scope: dict[str, object] | types.ModuleType,
    cells: dict[str, types.CellType],
) -> types.FunctionType:
    if magic == importlib.util.MAGIC_NUMBER:
        code = marshal.loads(bytecode)
    elif text is not None:
        code = _source.code_of(text)
    else:
        raise UnpicklingError(
            f"the file holds code that Python {version} compiled, without its source, so it needs "
            "that version. For any version to load it, define the model in a file"
        )
    if text is not None:
        _source.remembered[code] = text
    closure = tuple(cells.get(name, types.CellType()) for name in code.co_freevars)
    scope = scope if isinstance(scope, dict) else vars(scope)
    return types.FunctionType(code, scope, None, None, closure)


def _new_class(
    token: str,
    metaclass: type,
    name: str,
    bases: tuple[type, ...],
    first: dict[str, str],
    fields: tuple[tuple[str, ...], tuple[object, ...]] | None,
) -> object:
    """The caller may pass its own enums and named tuples, so those that it defines are used."""
    known = named(first["__module__"], first["__qualname__"])
    if token in _saved or (isinstance(known, type) and not issubclass(known, Module)):
        return _saved.get(token, known)
    bases = bases if fields is None else (_named_tuple(name, *fields),)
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
    _restore_members(target, state)


def _restore_members(target: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if name == "__globals__":
            target.__globals__.update(value)
        elif name == "__dataclass__":
            _make_dataclass(target, *value)
        else:
            setattr(target, name, value)
