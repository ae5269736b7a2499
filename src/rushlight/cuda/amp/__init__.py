"""`amp`, for GPUs."""

import functools
from typing import TYPE_CHECKING, Any

from rushlight import amp
from rushlight._core.missing import missing_name
from rushlight.amp._spellings import autocast_for

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

autocast = autocast_for("cuda")
custom_fwd = functools.partial(amp.custom_fwd, device_type="cuda")
custom_bwd = functools.partial(amp.custom_bwd, device_type="cuda")


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for GPUs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
