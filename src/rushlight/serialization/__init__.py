"""`save` and `load`, in PyTorch's file formats."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight.serialization._allow_list import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from rushlight.serialization._loading import get_unsafe_globals_in_checkpoint, load
from rushlight.serialization._locations import default_restore_location, location_tag
from rushlight.serialization._saving import DEFAULT_PROTOCOL, save

__all__ = [
    "DEFAULT_PROTOCOL",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "location_tag",
    "safe_globals",
    "save",
]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
