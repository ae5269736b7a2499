"""Makes a process that `rushlight check` has started report the calls to check.

As with the alias, Rushlight must not load until the program asks for it.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any


def install(folder: str) -> None:
    sys.meta_path.insert(0, _Finder(folder))


class _Finder:
    """Watches `Function.apply` and `Module.__call__` as soon as their modules have loaded."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.abspath(folder)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in ("rushlight.autograd.function", "rushlight.nn.modules.module"):
            return None
        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_observe(module: Any) -> None:
            execute(module)
            from rushlight._tools.check import observer

            if name.endswith("function"):
                observer.watch_functions(self._folder)
            else:
                observer.watch_modules(module.Module)

        spec.loader.exec_module = execute_and_observe
        return spec
