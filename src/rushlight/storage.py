"""The classes of storage, and the function by which PyTorch's plain pickles hold one."""

import io
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]


def _load_from_bytes(b: bytes) -> Any:
    from rushlight.serialization import load

    return load(io.BytesIO(b))


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
