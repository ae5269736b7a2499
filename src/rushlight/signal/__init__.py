"""Signal processing."""

from typing import TYPE_CHECKING

from rushlight._core import marks as _marks

__calls__ = _marks.Calls.INTERNAL

from rushlight._core.missing import missing_name
from rushlight.signal import windows

__all__ = ["windows"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
