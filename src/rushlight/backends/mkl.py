"""Intel's MKL, which is not used."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["is_available"]


def is_available() -> bool:
    """Always False."""
    return False


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
