"""The names of public objects and modules, by which pickles and libraries recognise them."""

from __future__ import annotations

import contextlib
import importlib
import sys
import typing
from collections.abc import Callable, Iterable
from types import ModuleType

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
                evaluate_annotations(value)
            value.__module__ = module
            if namespace.get(value.__qualname__) is not value:
                value.__qualname__ = name


def evaluate_annotations(cls: type) -> None:
    """Replace a class's annotations by their values, which only its own module can give."""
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


class _AliasedModule(ModuleType):
    """A public module under the alias, whose `__name__` is PyTorch's.

    Its globals keep the real name, by which marks, tracing and new classes go.
    """

    @property
    def __name__(self) -> str:  # type: ignore[override]
        return "torch" + str(vars(self)["__name__"]).removeprefix("rushlight")

    def __setattr__(self, name: str, value: object) -> None:
        if name == "__name__":  # as `importlib.reload` does
            vars(self)[name] = value
            return
        super().__setattr__(name, value)
        path = f"{vars(self)['__name__']}.{name}"
        if sys.modules.get(path) is value:  # the last step of importing a submodule
            _rename(path)

    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        # cloudpickle and dill know modules by their exact type.
        return importlib.import_module, (self.__name__,)


def _rename(package: str) -> None:
    for name, module in sys.modules.copy().items():
        is_public = f"{name}.".startswith(f"{package}.") and not _is_internal(name)
        if is_public and type(module) is ModuleType and module.__name__ == name:
            module.__class__ = _AliasedModule
            sys.modules.setdefault(module.__name__, module)


def take_pytorchs_names() -> None:
    """Only the alias calls this. Without it, no `__module__` or `__name__` names `torch`."""
    global _is_aliased
    if not _is_aliased:
        _rename("rushlight")
    _is_aliased = True
    for cls, (_, module) in _HOMES.items():
        cls.__module__ = module


def home_of(cls: type) -> str:
    """The `__module__` that a class has without the alias."""
    return next((home for known, (home, _) in _HOMES.items() if known is cls), cls.__module__)
