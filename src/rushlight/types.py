"""Names for annotations."""

from typing import TYPE_CHECKING

from rushlight._core.devices import DeviceLike as Device
from rushlight._core.missing import missing_name

__all__ = ["Device", "Number"]

Number = int | float | bool

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
