"""The default generators: seeding them, and saving and restoring their state."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rushlight import cuda
from rushlight._backends.arrays.generator import default_generator
from rushlight._core.devices import DeviceLike
from rushlight._core.missing import missing_name
from rushlight._ops.sampling import (
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, *, device_type: str = "cuda"
) -> Iterator[None]:
    """On leaving the block, put back the generators of the CPU and of these GPUs, or of all."""
    if device_type not in ("cpu", "cuda", "meta"):
        raise RuntimeError(f"there are no devices of type {device_type!r}")
    if not enabled or device_type == "meta":
        yield
        return
    gpus = range(cuda.device_count()) if devices is None else devices
    gpu_states = [(gpu, cuda.get_rng_state(gpu)) for gpu in gpus if device_type == "cuda"]
    cpu_state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(cpu_state)
        for gpu, state in gpu_states:
            cuda.set_rng_state(state, gpu)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
