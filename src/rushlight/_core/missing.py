"""What a module gives for a name that it does not define: a placeholder, or an error."""

import importlib
import sys
from collections.abc import Callable
from types import FrameType

from rushlight import _placeholders as placeholders


def missing_name(module: str) -> Callable[[str], object]:
    """Make a module's `__getattr__`, as in `__getattr__ = missing_name(__name__)`.

    Assign it under `if not TYPE_CHECKING:`, or type checkers accept every name. A module's own
    `__getattr__` may also end by calling the result.
    """

    def refuse(name: str) -> object:
        absent = f"module {module!r} has no attribute {name!r}"
        if name.startswith("__"):
            raise AttributeError(absent)
        path = f"{module}.{name}"
        if (value := placeholders.value_of(module, name)) is not placeholders.ABSENT:
            return vars(sys.modules[module]).setdefault(name, value)  # so the next use is quick
        reason = f"Rushlight does not provide 'torch.{path.partition('.')[2]}'"
        # `from module import name` would discard an AttributeError's message. But a circular
        # import of a submodule needs that error, to fall back on sys.modules.
        if path not in sys.modules and _is_from_import(sys._getframe().f_back, module):
            raise ImportError(f"cannot import name {name!r} from {module!r}: {reason}", name=module)
        raise AttributeError(f"{absent}: {reason}")

    return refuse


def explain_missing_names_in(package: str) -> None:
    """Give each loaded submodule of a package the `__getattr__` that `missing_name` makes."""
    for name, module in list(sys.modules.items()):
        parent, _, last = name.rpartition(".")
        if parent == package and not last.startswith("_"):
            vars(module).setdefault("__getattr__", missing_name(name))


def is_submodule(package: str, name: str) -> bool:
    from importlib.util import find_spec

    is_plain = name.isidentifier() and not name.startswith("__")
    return is_plain and find_spec(f"{package}.{name}") is not None


def lazy_submodules(package: str, names: dict[str, str] | None = None) -> Callable[[str], object]:
    """As `missing_name`, for a package whose submodules load when they are first asked for.

    So do `names`, which are listed by the modules that define them.
    """
    homes = {name: home for home, listed in (names or {}).items() for name in listed.split()}

    def __getattr__(name: str) -> object:
        if name in homes:
            return getattr(importlib.import_module(homes[name]), name)
        if is_submodule(package, name):
            return importlib.import_module(f"{package}.{name}")
        return missing_name(package)(name)

    return __getattr__


def _is_from_import(frame: FrameType | None, module: str) -> bool:
    """Whether the code that asked `module` for a name is a `from ... import` statement."""
    from opcode import opmap

    while (
        frame
        and frame.f_code.co_name == "__getattr__"
        and frame.f_globals.get("__name__") in (module, __name__)
    ):
        frame = frame.f_back
    return frame is not None and frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_FROM"]


sys.meta_path.append(placeholders.Finder(missing_name))  # last, so that a real module always wins
