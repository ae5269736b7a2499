"""The `__module__` of public objects, by which pickles name them and libraries pick a back end."""

from __future__ import annotations

import contextlib
import sys
import typing
from collections.abc import Iterable

_HOMES: dict[type, tuple[str, str]] = {}  # its own module, and PyTorch's
_is_aliased = False


def publish(module: str, names: Iterable[str]) -> None:
    """Set the `__module__` of what a public module exports from internal ones to the public one.

    A pickle then names such a class or function by a module that never moves.
    """
    namespace = vars(sys.modules[module])
    for name in names:
        value = namespace[name]
        if hasattr(value, "__qualname__") and _is_internal(value.__module__):
            if isinstance(value, type):
                _evaluate_annotations(value)
            value.__module__ = module
            if namespace.get(value.__qualname__) is not value:
                value.__qualname__ = name


def _evaluate_annotations(cls: type) -> None:
    """Replace a class's annotations by their values, which its new module could not give."""
    if own := vars(cls).get("__annotations__"):
        with contextlib.suppress(NameError):  # of what only type checkers import
            hints = typing.get_type_hints(cls)
            own.update({name: hints[name] for name in own})


def _is_internal(module: str) -> bool:
    return module.startswith("rushlight.") and "._" in module


def also_known_from(cls: type, module: str) -> None:
    _HOMES[cls] = cls.__module__, module
    if _is_aliased:
        cls.__module__ = module


def take_pytorchs_names() -> None:
    """Only the alias calls this. Without it, no `__module__` names `torch`."""
    global _is_aliased
    _is_aliased = True
    for cls, (_, module) in _HOMES.items():
        cls.__module__ = module


def home_of(cls: type) -> str:
    """The `__module__` that a class has without the alias."""
    return next((home for known, (home, _) in _HOMES.items() if known is cls), cls.__module__)
