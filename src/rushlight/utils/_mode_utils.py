"""A way past dispatch modes and subclasses."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._subclasses.dispatching import no_dispatch

__all__ = ["no_dispatch"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
