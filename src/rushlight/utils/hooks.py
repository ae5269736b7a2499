"""The handle that registering a hook returns."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight.autograd._hook_tables import RemovableHandle

__all__ = ["RemovableHandle"]

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
