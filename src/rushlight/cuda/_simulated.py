"""Turning simulated GPUs on and off, and how GPUs describe themselves."""

from __future__ import annotations

import gc
import sys
from typing import Any, NamedTuple

from rushlight._core import devices, hardware, simulation
from rushlight._core.state import not_replayable, state
from rushlight._core.switching import use_real
from rushlight.cuda._devices import gpu_of, resolved
from rushlight.cuda.memory import _total_memory

_NAME = "Rushlight simulated GPU"


class DeviceProperties(NamedTuple):
    """What a GPU has. A simulated one is of the first generation that has all its dtypes."""

    name: str
    total_memory: int
    major: int = 8
    minor: int = 0
    multi_processor_count: int = 1


def get_device_properties(device: devices.DeviceLike = None) -> DeviceProperties:
    """A simulated GPU has the host's memory, if it was given no capacity."""
    gpu, home = gpu_of(device), resolved(device)
    if home not in hardware.devices:
        return DeviceProperties(_NAME, _total_memory(gpu))
    found = hardware.backend.driver.properties(home)
    numbers = (found[key] for key in ("totalGlobalMem", "major", "minor", "multiProcessorCount"))
    return DeviceProperties(found["name"].decode(), *numbers)


def get_device_name(device: devices.DeviceLike = None) -> str:
    """A GPU's name, which says so if it is simulated."""
    return get_device_properties(device).name


def simulate(gpus: int, memory: int | str | None = None) -> None:
    """From now on, give this process `gpus` simulated GPUs; none is real any more.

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
    simulation.search.is_over, simulation.search.obstacle = True, "simulation was chosen"
    if hardware.devices:
        use_real(())
        simulation.gpus.clear()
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
        if (index >= count or hardware.devices) and gpu.allocated:
            return f"cuda:{index} cannot be removed {holding}"
        if capacity is not None and gpu.allocated > capacity:
            return f"cuda:{index} cannot shrink to {capacity:,} bytes {holding}"
    return None


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """A GPU's generation."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU: bfloat16 works on every one."""
    return bool(simulation.available())


def init() -> None:
    """Raise unless there is a GPU."""
    get_device_properties(None)
