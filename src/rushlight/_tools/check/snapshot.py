"""Finds the tensors and the mutable state that a call can reach, and how to restore them."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import devices, dtypes
from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Location
from rushlight._tools.check.locations import is_user_file
from rushlight._tools.check.subjects import Subject
from rushlight.nn.modules.module import Module

_ABSENT = object()
_ATOMS = {int, float, bool, complex, str, bytes, type(None)}
_SETTINGS = {int, float, devices.device, dtypes.dtype}
_PLAIN_STORE = re.compile(r"self\.(\w+)(?::[^=]+)? = (\w+)\s*(#|$)")
Undo = Callable[[], object]


def _is_user_module(name: Any) -> bool:
    package = str(name).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    return is_user_file(file) if file else package not in sys.stdlib_module_names


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(maxsize=1024)
def _chosen_by_caller(cls: type) -> frozenset[str] | None:
    """The attributes that a module's constructor is handed. None means all: it takes a device."""
    names: set[str] = set()
    for base in cls.__mro__:
        code = getattr(inspect.unwrap(vars(base).get("__init__", len)), "__code__", None)
        if code is not None and is_user_file(code.co_filename):
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            if "device" in parameters:
                return None
            lines = (Location(code.co_filename, line or 0) for _, _, line in code.co_lines())
            stores = filter(None, (_PLAIN_STORE.match(each.source) for each in set(lines)))
            names |= {each[1] for each in stores if each[2] in parameters}
    return frozenset(names)


class Slot(NamedTuple):
    """A place that holds a number, a device or a dtype, which a run may change."""

    name: str
    value: Any
    put: Callable[[Any], object]
    is_movable: bool = False


def _replaced(values: tuple[Any, ...], at: int, value: Any) -> tuple[Any, ...]:
    return *values[:at], value, *values[at + 1 :]


def _put_item(owner: Any, name: str, at: int, value: Any) -> None:
    setattr(owner, name, _replaced(getattr(owner, name), at, value))


def _put_constant(function: FunctionType, at: int, value: Any) -> None:
    code = function.__code__
    function.__code__ = code.replace(co_consts=_replaced(code.co_consts, at, value))


@dataclass
class Snapshot:
    """The state behind a call. What is *given* comes with the arguments, and is the caller's.

    A tensor or a slot is *movable* if the caller would move it to a GPU with the inputs: it is
    given, in a closure, registered in a module, or handed to a module's constructor. A global, or
    another attribute of the subject, is not.
    """

    tensors: list[Tensor] = field(default_factory=list)
    movable: set[int] = field(default_factory=set)
    slots: list[Slot] = field(default_factory=list)
    generators: list[Generator] = field(default_factory=list)
    undo_given: list[Undo] = field(default_factory=list)
    undo_own: list[Undo] = field(default_factory=list)


def snapshot_of(subject: Subject) -> Snapshot:
    snapshot, seen = Snapshot(), set[Any]()
    given = _Walk(snapshot, seen, is_given=True)
    for at, (name, value) in enumerate(zip(subject.argument_names, subject.args, strict=True)):
        given.keep_slot(name, value, functools.partial(_put_item, subject, "args", at))
    given.run([*subject.args, subject.kwargs])
    _Walk(snapshot, seen, is_given=False).run(subject.roots)
    return snapshot


class _Walk:
    def __init__(self, snapshot: Snapshot, seen: set[Any], is_given: bool) -> None:
        self._snapshot, self._seen, self._is_given = snapshot, seen, is_given
        self._undo = snapshot.undo_given if is_given else snapshot.undo_own

    def run(self, roots: Iterable[Any]) -> None:
        pending, alive = collections.deque(roots), []  # or a new object might take a seen id
        while pending:
            value = pending.popleft()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen.add(id(value))
                alive.append(value)
                pending.extend(self._parts(value))

    def keep_slot(
        self, name: object, value: Any, put: Callable[[Any], object], is_movable: bool = False
    ) -> None:
        if type(value) in _SETTINGS or (type(value) is str and value.startswith(("cpu", "cuda"))):
            self._snapshot.slots.append(Slot(str(name), value, put, is_movable or self._is_given))

    def _mark_movable(self, values: Iterable[Any]) -> None:
        for value in values:
            group = value if isinstance(value, (list, tuple)) else (value,)
            self._snapshot.movable.update(id(each) for each in group if isinstance(each, Tensor))

    def _parts(self, value: Any) -> Iterable[Any]:
        """What the value refers to. It also notes how to restore the value."""
        cls = type(value)  # `isinstance` would ask a proxy for its `__class__`
        if issubclass(cls, Tensor):
            self._snapshot.tensors.append(value)
            if self._is_given or value._node_ is not None:
                self._mark_movable([value])
            return [vars(value)]
        if issubclass(cls, (dict, list, set, collections.deque)):
            return self._contents(value)
        if issubclass(cls, (tuple, frozenset)):
            return value
        if cls is FunctionType:
            return self._of_function(value)
        if cls is CellType:
            return self._of_cell(value)
        if cls in (staticmethod, classmethod, MethodType):
            return value.__func__, getattr(value, "__self__", None)
        if cls is property:
            return [value.fget]
        if issubclass(cls, functools.partial):
            self._mark_movable((*value.args, *value.keywords.values()))
            return value.func, value.args, value.keywords
        if issubclass(cls, type):
            return self._of_class(value)
        if self._keep_state(value, cls):
            return ()
        if issubclass(cls, Module):
            self._mark_movable((*value._parameters.values(), *value._buffers.values()))
            self._undo.append(functools.partial(object.__setattr__, value, "__class__", cls))
            chosen, fields = _chosen_by_caller(value.__class__), vars(value)
            for name in fields if chosen is None else chosen & fields.keys():
                self._mark_movable([fields[name]])
                self.keep_slot(
                    name, fields[name], functools.partial(fields.__setitem__, name), True
                )
        elif cls is not SimpleNamespace and not _is_user_module(cls.__module__):
            if hasattr(cls, "cache_clear"):
                self._undo.append(value.cache_clear)  # or it would keep tensors of another dtype
                return [value.__wrapped__]
            return ()
        slots = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
        return cls, getattr(value, "__dict__", None), *self._attributes(value, slots)

    def _contents(self, container: Any) -> list[Any]:
        is_dict = isinstance(container, dict)
        contents = list(container.items() if is_dict else container)

        def undo() -> None:
            container.clear()
            if is_dict:
                for key, value in contents:
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(contents)

        if type(container).__module__ in ("builtins", "collections"):
            self._undo.append(undo)
            for key, value in contents if is_dict else ():
                if type(key) is str:
                    self.keep_slot(key, value, functools.partial(container.__setitem__, key))
        return [value for _, value in contents] if is_dict else contents

    def _attributes(self, owner: Any, names: Iterable[str]) -> list[Any]:
        def own(name: str) -> Any:
            is_namespace = isinstance(owner, (type, ModuleType))
            return vars(owner).get(name, _ABSENT) if is_namespace else getattr(owner, name, _ABSENT)

        before = {name: own(name) for name in names if not name.startswith("__")}

        def undo() -> None:
            for name, value in before.items():
                if own(name) is not value:
                    delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)

        self._undo.append(undo)
        for name, value in before.items() if isinstance(owner, (type, ModuleType)) else ():
            if not isinstance(owner, enum.EnumType):
                self.keep_slot(name, value, functools.partial(setattr, owner, name))
        return list(before.values())

    def _of_class(self, cls: type) -> Iterable[Any]:
        if not _is_user_module(cls.__module__):
            return ()
        names = set(vars(cls))

        def drop_new_names() -> None:
            for name in vars(cls).keys() - names:
                delattr(cls, name)

        self._undo.append(drop_new_names)
        return *cls.__bases__, vars(cls).get("__call__"), *self._attributes(cls, names)

    def _of_cell(self, cell: CellType) -> Iterable[Any]:
        try:
            contents = cell.cell_contents
        except ValueError:  # it is empty
            return ()
        self._undo.append(functools.partial(setattr, cell, "cell_contents", contents))
        self._mark_movable([contents])
        return [contents]

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        if not is_user_file(function.__code__.co_filename):
            yield vars(function).get("__wrapped__")
            return
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        yield vars(function)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # it is empty
                put = functools.partial(setattr, cell, "cell_contents")
                self.keep_slot(name, cell.cell_contents, put, is_movable=True)
        names, namespace = _names_in(function.__code__), function.__globals__
        before = {name: namespace.get(name, _ABSENT) for name in names}

        def undo() -> None:
            for name, value in before.items():
                namespace.pop(name, None) if value is _ABSENT else namespace.update({name: value})

        self._undo.append(undo)
        self._keep_numbers(function)
        for name, value in before.items():
            self.keep_slot(name, value, functools.partial(namespace.__setitem__, name))
            if not issubclass(type(value), ModuleType):
                yield value
            elif _is_user_module(vars(value).get("__name__", "")):
                yield from self._attributes(value, names & vars(value).keys())

    def _keep_numbers(self, function: FunctionType) -> None:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        for at, (name, value) in enumerate(zip(names, defaults, strict=False)):
            if type(value) in (int, float):
                put = functools.partial(_put_item, function, "__defaults__", at)
                self.keep_slot(name, value, put)
        for at, value in enumerate(code.co_consts):
            if type(value) in (int, float):
                self.keep_slot("", value, functools.partial(_put_constant, function, at))

    def _keep_state(self, value: Any, cls: type) -> bool:
        """Whether it is an array, a Python module or a random stream, where the walk ends."""
        if issubclass(cls, np.ndarray):
            if value.flags.writeable and type(value) is np.ndarray:
                self._undo.append(functools.partial(np.copyto, value, value.copy()))
        elif issubclass(cls, Generator):
            self._undo.append(functools.partial(value.__setstate__, value.__getstate__()))
            if self._is_given:
                self._snapshot.generators.append(value)
        elif cls is random.Random:
            self._undo.append(functools.partial(value.setstate, value.getstate()))
        elif cls is np.random.RandomState:
            self._undo.append(functools.partial(value.set_state, value.get_state(legacy=False)))
        elif cls is np.random.Generator:
            bits = value.bit_generator
            self._undo.append(functools.partial(setattr, bits, "state", bits.state))
        else:
            return issubclass(cls, ModuleType)
        return True
