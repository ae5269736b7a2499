"""Apple's GPUs, which are not supported."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Always False."""
    return False


is_built = is_available


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
