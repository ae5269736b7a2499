"""TorchScript's markers. There is no TorchScript, so each leaves Python as it is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeVar

from rushlight._core.missing import missing_name

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "unused",
]

T = TypeVar("T")


def script(obj: T, optimize: bool | None = None) -> T:
    """The function, class or module itself."""
    return obj


export = interface = script_if_tracing = unused = script


def ignore(drop: Any = False) -> Callable[..., Any]:
    """The function itself, as `@ignore` or as `@ignore(drop=...)`."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: T) -> T:
    """The value itself."""
    return the_value


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
