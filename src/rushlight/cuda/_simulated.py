"""Turning simulated GPUs on and off, and how they describe themselves."""

from __future__ import annotations

import gc
import sys
from typing import Any, NamedTuple

from rushlight.core import devices, simulation
from rushlight.core.state import not_replayable, state
from rushlight.cuda._devices import gpu_of
from rushlight.cuda.memory import _total_memory

_NAME = "Rushlight simulated GPU"


class DeviceProperties(NamedTuple):
    """What a simulated GPU has."""

    name: str
    total_memory: int


def get_device_properties(device: devices.DeviceLike = None) -> DeviceProperties:
    """A GPU's name, and its memory in bytes: the host's, if it was given no capacity."""
    return DeviceProperties(_NAME, _total_memory(gpu_of(device)))


def get_device_name(device: devices.DeviceLike = None) -> str:
    """A GPU's name, which says that it is simulated."""
    return get_device_properties(device).name


def simulate(gpus: int, memory: int | str | None = None) -> None:
    """From now on, give this process `gpus` simulated GPUs; 0 turns simulation off.

    `memory` is the capacity of each, in bytes or as text such as "24G", and None sets no limit.
    Tensors stay where they are, so a GPU that holds some cannot be removed or made too small.
    """
    if isinstance(gpus, bool) or not isinstance(gpus, int):
        raise TypeError(f"the number of GPUs must be an integer, not {type(gpus).__name__}")
    count = simulation.parse_count(gpus)
    capacity = None if memory is None else simulation.parse_size(memory)
    not_replayable("changes the simulated GPUs")
    if _obstacle(count, capacity):
        gc.collect()  # tensors that only a cycle keeps alive are no reason to refuse
        if obstacle := _obstacle(count, capacity):
            raise RuntimeError(f"{obstacle}; delete them or move them to the CPU first")
    del simulation.gpus[count:]
    for gpu in simulation.gpus:
        gpu.capacity = capacity
    simulation.gpus += [
        simulation.SimulatedGpu(capacity) for _ in range(len(simulation.gpus), count)
    ]
    if state.cuda_index >= count:
        state.cuda_index = 0
    # A recording may have asked how many GPUs there are, or put its results on one.
    if compiler := sys.modules.get("rushlight.compiler"):
        compiler.reset()


def _obstacle(count: int, capacity: int | None) -> str | None:
    for index, gpu in enumerate(simulation.gpus):
        holding = f"while tensors take {gpu.allocated:,} bytes of it"
        if index >= count and gpu.allocated:
            return f"cuda:{index} cannot be removed {holding}"
        if capacity is not None and gpu.allocated > capacity:
            return f"cuda:{index} cannot shrink to {capacity:,} bytes {holding}"
    return None


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """(8, 0), the first generation that has all the dtypes that a simulated GPU has."""
    get_device_properties(device)
    return 8, 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU: every simulated one has bfloat16."""
    return bool(simulation.gpus)


def init() -> None:
    """Raise unless there is a GPU."""
    get_device_properties(None)
