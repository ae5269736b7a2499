"""Operators by namespace: ATen's, the primitives that ATen has no name for, and users' own."""

from os import PathLike
from typing import NoReturn

from rushlight._subclasses.aten import Namespace as _Namespace
from rushlight._subclasses.aten import aten
from rushlight._subclasses.aten import namespace as _namespace
from rushlight._subclasses.aten import primitives as rushlight

__all__ = ["aten", "load_library", "loaded_libraries", "rushlight"]

loaded_libraries: set[str] = set()


def load_library(path: str | PathLike[str]) -> NoReturn:
    """Raise an `OSError`, as for a library that is missing, so that callers take their fallback."""
    raise OSError(f"cannot load {path}: it is built for PyTorch's C++ core, which Rushlight lacks")


def __getattr__(name: str) -> _Namespace:
    """Every namespace exists, so that `hasattr(ops.vision, "nms")` can ask for an operator."""
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = _namespace(name)
    return found
