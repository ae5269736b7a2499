"""The GPU toolkits that this build uses: none."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

__all__ = ["cuda", "hip", "xpu"]

cuda = hip = xpu = None

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
