"""`amp`, for the CPU."""

import functools
from typing import TYPE_CHECKING

from rushlight import amp
from rushlight._core.missing import missing_name
from rushlight.amp._spellings import autocast_for

__all__ = ["GradScaler", "autocast"]

autocast = autocast_for("cpu")
GradScaler = functools.partial(amp.GradScaler, "cpu")

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
