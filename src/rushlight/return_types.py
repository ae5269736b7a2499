"""The named tuples that `max`, `sort`, `linalg.qr` and their like return."""

from rushlight._core.naming import publish as _publish
from rushlight._ops import return_types as _types
from rushlight._ops.return_types import *  # noqa: F403

__all__: list[str] = []
__all__ += _types.__all__
_publish(__name__, __all__)
