"""The handle that registering a hook returns."""

from typing import TYPE_CHECKING

from rushlight._hook_tables import RemovableHandle
from rushlight._missing import missing_name

__all__ = ["RemovableHandle"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
