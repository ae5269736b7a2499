"""The compiler behind `compile`. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.compiler.function import Compiled, CompileWarning

__all__ = ["CompileWarning", "reset"]


def reset() -> None:
    """Make every compiled function forget what it has recorded. The disk cache stays."""
    for compiled in list(Compiled.instances):
        compiled.reset()


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
