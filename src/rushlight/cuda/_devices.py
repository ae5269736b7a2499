"""How many GPUs there are, and which is this thread's current one.

Nothing here stops a replay: the compiler guards the current device, and `simulate` makes compiled
functions record again.
"""

from __future__ import annotations

from rushlight._core import deferral, devices, hardware, placement, simulation
from rushlight._core.state import state
from rushlight._core.tensor import Tensor


def device_count() -> int:
    """How many GPUs can be used."""
    return len(simulation.available())


def is_available() -> bool:
    """Whether any GPU can be used."""
    return device_count() > 0


def resolved(device: devices.DeviceLike) -> devices.device:
    """The GPU that an argument names. None, like a bare "cuda", is the current one."""
    named = devices.device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"expected a CUDA device, not {named}")
    return placement.resolve(named)


def gpu_of(device: devices.DeviceLike) -> simulation.Gpu:
    index = resolved(device).index or 0
    if index >= device_count():  # only a fake mode lets such a device be named
        raise RuntimeError(f"device cuda:{index} is not simulated, so only fake tensors can use it")
    return simulation.gpus[index]


def current_device() -> int:
    """The index of the GPU that a bare "cuda" means in this thread."""
    return resolved(None).index or 0


def _is_no_gpu(device: devices.DeviceLike) -> bool:
    return isinstance(device, int) and device < 0


def set_device(device: devices.device | str | int) -> None:
    """Make a GPU this thread's current one. A negative index does nothing."""
    if not _is_no_gpu(device):
        state.cuda_index = resolved(device).index or 0


class device:
    """Makes a GPU the current one within a `with` block. None or a negative index does nothing."""

    def __init__(self, device: devices.DeviceLike) -> None:
        self.idx = -1 if device is None or _is_no_gpu(device) else resolved(device).index or 0
        self._outer: list[int] = []

    def __enter__(self) -> None:
        outer = state.cuda_index
        set_device(self.idx)
        self._outer.append(outer)

    def __exit__(self, *exception: object) -> None:
        outer = self._outer.pop()
        if self.idx >= 0:
            state.cuda_index = outer


class device_of(device):
    """As `device`, for the GPU that a tensor is on. For any other tensor it does nothing."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def synchronize(device: devices.DeviceLike = None) -> None:
    """Wait for a GPU's work. On a simulated one, only deferred operations can be left."""
    home = resolved(device)
    deferral.flush()
    if home in hardware.devices:
        with hardware.backend.driver.on(home):
            hardware.backend.driver.wait()
