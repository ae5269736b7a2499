"""Whether `einsum` looks for a good order of contraction, and how hard."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["enabled", "is_available", "strategy"]

enabled, strategy = True, "auto"


def is_available() -> bool:
    """Always True: `opt_einsum` is a dependency."""
    return True


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
