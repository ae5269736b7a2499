"""Names for annotations."""

from typing import TYPE_CHECKING

from rushlight._missing import missing_name
from rushlight.core.devices import DeviceLike as Device

__all__ = ["Device", "Number"]

Number = int | float | bool

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
