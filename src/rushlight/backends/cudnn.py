"""Hints for cuDNN. They may be set and read, and change nothing."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "version",
]

enabled = allow_tf32 = True
benchmark = deterministic = False


def is_available() -> bool:
    """Always False."""
    return False


def version() -> None:
    """None, as there is no cuDNN."""


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    """Set the hints for a block."""
    hints = {"enabled": enabled, "benchmark": benchmark}
    hints |= {"deterministic": deterministic, "allow_tf32": allow_tf32}
    outer = {name: globals()[name] for name in hints}
    globals().update(hints)
    try:
        yield
    finally:
        globals().update(outer)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
