"""Replaces methods and global functions for the length of a trace."""

from __future__ import annotations

import builtins
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Container, Iterable
from typing import Any, Self, TypeVar

from rushlight.fx.graph_module import GENERATED
from rushlight.fx.proxy import tracer_among

Function = Callable[..., Any]
Wrapped = TypeVar("Wrapped", bound=Function | str)

# The globals and names that `wrap` was given.
_wrapped_names: dict[tuple[int, str], dict[str, Any]] = {}
# What is replaced is the whole process's, so traces on different threads take turns.
_lock = threading.RLock()


def wrap(fn_or_name: Wrapped) -> Wrapped:
    """Record the calls of a global function of this module as nodes, and do not trace into it."""
    name = getattr(fn_or_name, "__name__", fn_or_name)
    if not isinstance(name, str):
        raise RuntimeError(f"wrap takes a function or its name, not {type(fn_or_name).__name__}")
    caller = sys._getframe(1)
    if caller.f_code.co_name != "<module>":
        raise NotImplementedError("wrap works only at the top level of a module")
    _wrapped_names[id(caller.f_globals), name] = caller.f_globals
    return fn_or_name


class _Recorded:
    """A function that becomes a node when it is given a proxy."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        tracer = tracer_among(args, kwargs)
        if tracer is None:
            return self._function(*args, **kwargs)
        proxy = tracer.create_proxy("call_function", self._function, args, kwargs)
        proxy.node.meta["is_wrapped"] = True
        return proxy


class Patcher(contextlib.ExitStack):
    """Makes replacements, and undoes them at the end of its `with` block."""

    def __enter__(self) -> Self:
        self._searched: set[int] = set()
        self.enter_context(_lock)
        return self

    def patch_method(
        self, cls: object, name: str, new_fn: object, deduplicate: bool = True
    ) -> None:
        if name in vars(cls):
            self.callback(setattr, cls, name, vars(cls)[name])
        else:
            self.callback(delattr, cls, name)
        setattr(cls, name, new_fn)

    def wrap_registered(self) -> None:
        """Record the functions that `wrap` was given."""
        for (_, name), namespace in list(_wrapped_names.items()):
            self._wrap(namespace, [name])

    def autowrap(self, namespace: dict[str, Any], function_ids: Container[int]) -> None:
        """Record these functions, under whatever names they have among some globals."""
        if namespace and id(namespace) not in self._searched:
            self._searched.add(id(namespace))
            is_generated = namespace.get("__name__") == GENERATED  # its calls were nodes before
            self._wrap(namespace, [
                name for name, value in namespace.items()
                if (id(value) in function_ids and not name.startswith("_"))
                or (is_generated and callable(value) and not isinstance(value, type))
            ])  # fmt: skip

    def _wrap(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if name in namespace:
                function = namespace[name]
                self.callback(namespace.__setitem__, name, function)
            elif name in vars(builtins):
                function = vars(builtins)[name]
                self.callback(namespace.pop, name)
            else:
                continue  # its module is still being imported
            if not isinstance(function, _Recorded):
                namespace[name] = _Recorded(function)
