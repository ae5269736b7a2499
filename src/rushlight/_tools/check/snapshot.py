"""Finds the tensors and the mutable state that a call can reach, and how to restore them."""

from __future__ import annotations

import collections
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core.tensor import Tensor
from rushlight._tools.check.locations import is_user_file
from rushlight.nn.modules.module import Module

_ABSENT = object()
_ATOMS = {int, float, bool, complex, str, bytes, type(None)}
Undo = Callable[[], object]


def _is_user_module(name: Any) -> bool:
    package = str(name).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    return is_user_file(file) if file else package not in sys.stdlib_module_names


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(code.co_names).union(*inner)


@dataclass
class Snapshot:
    """The state behind a call. What is *given* comes with the arguments, and is the caller's.

    A tensor is *movable* if the caller would move it to a GPU with the inputs: it is given, in a
    closure, or registered in a module. A global, or a plain attribute of the subject, is not.
    """

    tensors: list[Tensor] = field(default_factory=list)
    movable: set[int] = field(default_factory=set)
    generators: list[Generator] = field(default_factory=list)
    undo_given: list[Undo] = field(default_factory=list)
    undo_own: list[Undo] = field(default_factory=list)


def snapshot_of(target: Any, arguments: Iterable[Any]) -> Snapshot:
    snapshot, seen = Snapshot(), set[Any]()
    _Walk(snapshot, seen, is_given=True).run(arguments)
    _Walk(snapshot, seen, is_given=False).run([target])
    return snapshot


class _Walk:
    def __init__(self, snapshot: Snapshot, seen: set[Any], is_given: bool) -> None:
        self._snapshot, self._seen, self._is_given = snapshot, seen, is_given
        self._undo = snapshot.undo_given if is_given else snapshot.undo_own

    def run(self, roots: Iterable[Any]) -> None:
        pending = collections.deque(roots)
        while pending:
            value = pending.popleft()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen.add(id(value))
                pending.extend(self._parts(value))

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
        names, namespace = _names_in(function.__code__), function.__globals__
        before = {name: namespace.get(name, _ABSENT) for name in names}

        def undo() -> None:
            for name, value in before.items():
                namespace.pop(name, None) if value is _ABSENT else namespace.update({name: value})

        self._undo.append(undo)
        for value in before.values():
            if not issubclass(type(value), ModuleType):
                yield value
            elif _is_user_module(vars(value).get("__name__", "")):
                yield from self._attributes(value, names & vars(value).keys())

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
