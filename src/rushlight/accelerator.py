"""The machine's accelerator, whatever its kind. Here that can only be CUDA."""

import contextlib
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rushlight import cuda
from rushlight._core.devices import DeviceLike, device
from rushlight._core.missing import missing_name
from rushlight.cuda import current_device as current_device_index
from rushlight.cuda import device_count, is_available, synchronize
from rushlight.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "device_index",
    "is_available",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> device | None:
    """`device("cuda")` if there is a GPU, and else None."""
    return device("cuda") if is_available() else None


def device_index(device: int | None, /) -> contextlib.AbstractContextManager[Any]:
    """Choose a GPU for a block. None changes nothing."""
    return contextlib.nullcontext() if device is None else cuda.device(device)


def get_device_module(device: DeviceLike = None) -> ModuleType:
    """The namespace, such as `cuda`, of a device's type. The default is the accelerator's."""
    chosen = (current_accelerator() or "cpu") if device is None or type(device) is int else device
    kind = str(chosen).partition(":")[0]
    if kind not in ("cpu", "cuda", "mps", "mtia", "xpu"):
        raise RuntimeError(f"devices of type {kind!r} have no module")
    return importlib.import_module(f"rushlight.{kind}")


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
