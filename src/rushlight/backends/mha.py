"""The switch of what PyTorch calls the fast path of attention."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight.nn.modules._encoder_padding import get_fastpath_enabled, set_fastpath_enabled

__all__ = ["get_fastpath_enabled", "set_fastpath_enabled"]

_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
