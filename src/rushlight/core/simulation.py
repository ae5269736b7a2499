"""Simulated GPUs: values in host memory, with CUDA's rules and counted allocation."""

from __future__ import annotations

import os

from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array, Storage, Tensor, wrap

GPUS_VARIABLE, MEMORY_VARIABLE = "RUSHLIGHT_GPUS", "RUSHLIGHT_GPU_MEMORY"
_BLOCK = 512  # bytes; CUDA's allocator rounds every request up to this


class OutOfMemoryError(RuntimeError):
    """A device has no room for a tensor."""


class SimulatedGpu:
    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity
        self.allocated = self.peak = 0


class Allocation:
    """Counts against a GPU for as long as a storage refers to it."""

    __slots__ = ("_gpu", "_size")

    def __init__(self, spec: Spec) -> None:
        gpu, size = gpus[spec.device.index or 0], -(-spec.span // _BLOCK) * _BLOCK
        self._gpu, self._size = gpu, 0
        if gpu.capacity is not None and gpu.allocated + size > gpu.capacity:
            raise OutOfMemoryError(
                f"CUDA out of memory: simulated {spec.device} cannot hold {spec}, which takes "
                f"{size:,} bytes, when {gpu.allocated:,} of its {gpu.capacity:,} are in use"
            )
        self._size = size
        gpu.allocated += size
        gpu.peak = max(gpu.peak, gpu.allocated)

    def __del__(self) -> None:
        self._gpu.allocated -= self._size


def placed(array: Array, spec: Spec, cls: type[Tensor] | None = None) -> Tensor:
    """As `wrap`, for a result that may be on a GPU."""
    tensor = wrap(array, spec, cls)
    if spec.device.type == "cuda":
        tensor._storage, tensor._counter = Storage(array.ravel("K")), [0]
        tensor._storage.allocation = Allocation(spec)
    return tensor


def _from_environment() -> list[SimulatedGpu]:
    """The launcher passes its flags this way, so that child processes see them too."""
    count, capacity = (os.environ.get(name, "") for name in (GPUS_VARIABLE, MEMORY_VARIABLE))
    if not all(text.isdecimal() for text in (count, capacity) if text):
        raise ValueError(f"{GPUS_VARIABLE} and {MEMORY_VARIABLE} must be whole numbers")
    return [SimulatedGpu(int(capacity) if capacity else None) for _ in range(int(count or 0))]


gpus = _from_environment()
