"""Names in graphs: unique identifiers, the paths of functions, and those of a module's members."""

from __future__ import annotations

import builtins
import functools
import keyword
import re
from collections.abc import Iterable

import rushlight

_RESERVED = frozenset({*keyword.kwlist, *vars(builtins), "self", "torch", "inf", "nan"})


class Namespace:
    """Gives out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counts: dict[str, int] = {}

    def create_name(self, wanted: str) -> str:
        name = re.sub(r"\W+", "_", wanted, flags=re.ASCII) or "_unnamed"
        name = "_" * name[0].isdigit() + name
        base = re.sub(r"(?<=.)_\d+$", "", name)
        while name in self.taken or name in _RESERVED:
            count = self._counts[base] = self._counts.get(base, 0) + 1
            name = f"{base}_{count}"
        self.taken.add(name)
        return name


def is_identifier(name: object) -> bool:
    """Whether it can be written as it is. Python would normalise letters outside ASCII."""
    return (
        type(name) is str and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    )


def name_of(target: object) -> str:
    """What to call a node with this target."""
    name = target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)
    name = re.sub(r"^__(.+)__$", r"\1", name)
    return re.sub(r"(?<=[a-z])([A-Z])", r"_\1", name).lower()


def qualified_name(function: object) -> str:
    """Its module and name, with the library as `torch`."""
    module = str(getattr(function, "__module__", None) or "builtins")
    module = re.sub(r"^rushlight\b", "torch", "operator" if module == "_operator" else module)
    name = getattr(function, "__name__", type(function).__name__)
    is_method = getattr(function, "__qualname__", None) == f"Tensor.{name}"
    return f"torch.Tensor.{name}" if is_method else f"{module}.{name}"


def library_path(function: object) -> list[str] | None:
    """The attributes that lead to it from the library's top level, if its name gives them."""
    package, *path = qualified_name(function).split(".")
    try:
        is_there = package == "torch" and functools.reduce(getattr, path, rushlight) is function
    except AttributeError:
        return None
    return path if is_there else None


def member(root: object, path: str) -> object:
    """What a dotted path leads to."""
    found = root
    for name in path.split(".") if path else ():
        if not hasattr(found, name):
            raise AttributeError(
                f"{type(root).__name__} has no member {path!r}: {name!r} is absent"
            )
        found = getattr(found, name)
    return found
