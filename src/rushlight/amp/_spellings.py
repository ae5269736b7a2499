"""The older spelling of autocast, under each type of device."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight.amp.autocast_mode import autocast


def autocast_for(device_type: str) -> type[autocast]:
    class for_one_device(autocast):
        """`amp.autocast` for this type of device."""

        def __init__(
            self,
            enabled: bool = True,
            dtype: dtypes.dtype | None = None,
            cache_enabled: bool = True,
        ) -> None:
            super().__init__(device_type, dtype, enabled)

    for_one_device.__name__ = for_one_device.__qualname__ = "autocast"
    for_one_device.__module__ = f"rushlight.{device_type}.amp"
    return for_one_device
