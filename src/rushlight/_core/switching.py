"""Changes between real and simulated GPUs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from rushlight._core import hardware, simulation
from rushlight._core.devices import device
from rushlight._core.primitive import forget_plans


def use_real(devices: Collection[device]) -> None:
    if hardware.devices or devices:
        hardware.devices.clear()
        hardware.devices.update(devices)
        forget_plans()  # they hold kernels


@contextlib.contextmanager
def only_simulated(count: int) -> Iterator[None]:
    """For a block, there are so many empty simulated GPUs, and no others."""
    before, real = list(simulation.gpus), set(hardware.devices)
    simulation.gpus[:] = [simulation.SimulatedGpu(None) for _ in range(count)]
    use_real(())
    try:
        yield
    finally:
        simulation.gpus[:] = before
        use_real(real)
