"""The CPU, with the functions that code for any type of device calls."""

from typing import TYPE_CHECKING

from rushlight._core import deferral
from rushlight._core.devices import DeviceLike
from rushlight._core.missing import lazy_submodules

__all__ = [
    "current_device", "device_count", "is_available", "is_initialized", "set_device", "synchronize",
]  # fmt: skip


def is_available() -> bool:
    """Always True."""
    return True


is_initialized = is_available


def device_count() -> int:
    """Always 1, however many cores there are."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


def set_device(device: DeviceLike) -> None:
    """There is only one to choose."""


def synchronize(device: DeviceLike = None) -> None:
    """Finish the work that has been deferred."""
    deferral.flush()


if not TYPE_CHECKING:
    __getattr__ = lazy_submodules(__name__)
