"""Where in the user's program something happens: which line, and which module."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import threading
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

from rushlight._core.warn import PACKAGE_FOLDER
from rushlight.nn.modules._compiled import OptimizedModule
from rushlight.nn.modules.module import Module

Line = tuple[str, int]
NOWHERE: Line = ("", 0)
_STANDARD = sysconfig.get_path("stdlib") + os.sep


@functools.cache
def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))


@functools.cache
def is_library_file(file: str) -> bool:
    """Whether a file is this library's or Python's own."""
    is_standard = file.startswith(("<frozen ", _STANDARD)) and not _is_installed(file)
    return is_standard or file.startswith(PACKAGE_FOLDER)


def user_line(skips_packages: bool = False) -> Line:
    """The innermost line of the program. That may be in an installed package, if no other is."""
    frame: FrameType | None = sys._getframe(1)
    found = NOWHERE
    while frame is not None:
        file = frame.f_code.co_filename
        if not is_library_file(file):
            if not (skips_packages and _is_installed(file)):
                return file, frame.f_lineno
            found = (file, frame.f_lineno) if found is NOWHERE else found
        frame = frame.f_back
    return found


def _outermost_module(called: Module) -> Module:
    """The model around a module, found on the stack, since its methods may be called directly."""
    frame: FrameType | None = sys._getframe(1)
    root = called
    while frame is not None:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            owner = frame.f_locals.get("self")
            if isinstance(owner, Module) and any(each is root for each in owner.modules()):
                root = owner
        frame = frame.f_back
    return root


@dataclass(eq=False)
class Layer:
    """One call of a module from a list of its like, which is what programs checkpoint."""

    name: str
    ended_at: int = 0
    backward_at: int = 0  # when the next backward pass began


class Running(threading.local):
    module: str | None = None
    layer: Layer | None = None
    backward_passes = 0
    is_counting = True


class Modules:
    """Names each module by its path in the model, with `*` for a position among its like."""

    def __init__(self) -> None:
        self.running = Running()
        self._names: dict[int, tuple[weakref.ref[Module], str]] = {}

    def name_of(self, module: Module) -> str | None:
        entry = self._names.get(id(module))
        return entry[1] if entry is not None and entry[0]() is module else None

    def name_model(self, called: Module) -> list[tuple[str, Module]]:
        """Name every module of the model that this one is a part of."""
        named: list[tuple[str, Module]] = []
        root = _outermost_module(called)
        model: Any = root._orig_mod if isinstance(root, OptimizedModule) else root
        self._visit(root, type(model).__name__, named, set())
        return named

    def _visit(
        self, module: Module, name: str, named: list[tuple[str, Module]], seen: set[int]
    ) -> None:
        if id(module) in seen:
            return
        seen.add(id(module))
        self._names[id(module)] = weakref.ref(module), name
        named.append((name, module))
        children = list(module.named_children())
        is_stack = len(children) > 1 and len({type(child) for _, child in children}) == 1
        for key, child in children:
            step = "*" if is_stack and key.isdecimal() else key
            self._visit(child, name if key == "_orig_mod" else f"{name}.{step}", named, seen)
