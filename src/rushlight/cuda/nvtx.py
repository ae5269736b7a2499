"""Labels for NVIDIA's profilers. They are hints, which no profiler is shown."""

import contextlib
from collections.abc import Iterator

__all__ = ["mark", "range", "range_pop", "range_push"]


def mark(msg: str) -> None:
    """Label a moment."""


def range_push(msg: str) -> None:
    """Begin a labelled stretch."""


def range_pop() -> None:
    """End the innermost one."""


@contextlib.contextmanager
def range(msg: str, *args: object, **kwargs: object) -> Iterator[None]:
    """Label a block or a function."""
    yield
