"""Hints for cuDNN. They may be set and read, and change nothing."""

import contextlib
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.backends import _hints as hints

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


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Set the hints for a block."""
    given = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic}
    return hints.changed(globals(), given | {"allow_tf32": allow_tf32})


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
