"""Intel's GPUs, which are not supported."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
