"""Exchange with other array libraries, without copies."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._ops.interop import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
