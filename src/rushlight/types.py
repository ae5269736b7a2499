"""Names for annotations."""

import os
from typing import IO, TYPE_CHECKING, TypeAlias

from rushlight._core.devices import DeviceLike as Device
from rushlight._core.devices import device as _device
from rushlight._core.dtypes import dtype as _dtype
from rushlight._core.geometry import Size
from rushlight._core.layouts import layout as _layout
from rushlight._core.missing import missing_name

__all__ = ["Device", "FileLike", "Number", "_device", "_dtype", "_layout"]

Number: TypeAlias = int | float | bool
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]
_size: TypeAlias = Size | list[int] | tuple[int, ...]
_bool, _int, _float = bool, int, float

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
