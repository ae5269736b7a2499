"""Hints for oneDNN, which is not used. They may be set and read, and change nothing."""

import contextlib
from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.backends import _hints as hints

__all__ = ["allow_tf32", "deterministic", "enabled", "flags", "is_available"]

enabled = True
allow_tf32 = deterministic = False


def is_available() -> bool:
    """Always False."""
    return False


def flags(
    enabled: bool = False, deterministic: bool = False, allow_tf32: bool | None = True
) -> contextlib.AbstractContextManager[None]:
    """Set the hints for a block."""
    given = {"enabled": enabled, "deterministic": deterministic, "allow_tf32": allow_tf32}
    return hints.changed(globals(), given)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
