"""Which GPUs there are, what they are like, and which is this thread's current one.

Nothing here stops a replay: the compiler guards the current device, and `simulate` makes compiled
functions record again.
"""

from __future__ import annotations

import gc
import sys

from rushlight._backends import simulated
from rushlight._core import deferral, devices, hardware, placement
from rushlight._core import gpus as registry
from rushlight._core.gpus import DeviceProperties
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor


def device_count() -> int:
    """How many GPUs can be used."""
    return len(registry.available())


def is_available() -> bool:
    """Whether any GPU can be used."""
    return device_count() > 0


def resolved(device: devices.DeviceLike) -> devices.device:
    """The GPU that an argument names. None, like a bare "cuda", is the current one."""
    named = devices.device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"expected a CUDA device, not {named}")
    return placement.resolve(named)


def gpu_of(device: devices.DeviceLike) -> registry.Gpu:
    index = resolved(device).index or 0
    if index >= device_count():  # only a fake mode lets such a device be named
        raise RuntimeError(f"device cuda:{index} is not simulated, so only fake tensors can use it")
    return registry.registered[index]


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
        hardware.backend.synchronize(home)


def get_device_properties(device: devices.DeviceLike = None) -> DeviceProperties:
    """A GPU's name, memory and generation. A simulated one with no capacity has the host's."""
    return gpu_of(device).properties()


def get_device_name(device: devices.DeviceLike = None) -> str:
    """A GPU's name, which says so if it is simulated."""
    return get_device_properties(device).name


def get_device_capability(device: devices.DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU, since bfloat16 works on all; or else whether it has instructions."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def init() -> None:
    """Raise unless there is a GPU."""
    get_device_properties(None)


def is_initialized() -> bool:
    """Whether GPUs are ready for use, which here they are whenever there are any."""
    return is_available()


def simulate(gpus: int, memory: int | str | None = None) -> None:
    """Give this process `gpus` simulated GPUs, in place of any real ones. They compute on the CPU.

    `memory` is the capacity of each, in bytes or as text such as "24G", and None sets no limit.
    Tensors stay where they are, so a GPU that holds some cannot be removed or made too small.

    >>> import rushlight as torch
    >>> torch.cuda.simulate(2, memory="24G")
    >>> torch.ones(2).to("cuda:1")
    tensor([1., 1.], device='cuda:1')
    """
    if isinstance(gpus, bool) or not isinstance(gpus, int):
        raise TypeError(f"the number of GPUs must be an integer, not {type(gpus).__name__}")
    count = simulated.parse_count(gpus)
    capacity = None if memory is None else simulated.parse_size(memory)
    not_replayable("changes the simulated GPUs")
    if _obstacle(count, capacity):
        gc.collect()  # tensors that only a cycle keeps alive are no reason to refuse
        if obstacle := _obstacle(count, capacity):
            raise RuntimeError(f"{obstacle}; delete them or move them to the CPU first")
    registry.is_discovery_over, registry.why_none_is_real = True, "simulation was chosen"
    kept = [] if hardware.devices else registry.registered[:count]
    for gpu in kept:
        gpu.capacity = capacity
    registry.register(kept + [simulated.SimulatedGpu(capacity) for _ in range(len(kept), count)])
    if state.cuda_index >= count:
        state.cuda_index = 0
    # A recording may have asked how many GPUs there are, or put its results on one.
    if compiler := sys.modules.get("rushlight.compiler"):
        compiler.reset()


def _obstacle(count: int, capacity: int | None) -> str | None:
    for index, gpu in enumerate(registry.registered):
        holding = f"while tensors take {gpu.allocated:,} bytes of it"
        if (index >= count or hardware.devices) and gpu.allocated:
            return f"cuda:{index} cannot be removed {holding}"
        if capacity is not None and gpu.allocated > capacity:
            return f"cuda:{index} cannot shrink to {capacity:,} bytes {holding}"
    return None
