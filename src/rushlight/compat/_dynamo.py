"""What scripts tell PyTorch's tracer. Recording is an eager call, so no marker has work to do."""

from typing import TYPE_CHECKING, TypeVar

from rushlight._missing import missing_name
from rushlight.compiler import disable, is_compiling, reset

__all__ = ["allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset"]

T = TypeVar("T")


def allow_in_graph(fn: T) -> T:
    """The function itself, which is recorded like any other."""
    return fn


def assume_constant_result(fn: T) -> T:
    """The function itself. Nothing is assumed: what it reads is guarded as usual."""
    return fn


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
