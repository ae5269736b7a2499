"""The process's GPUs, and the count of their memory. A simulated one has its values on the host."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable

from rushlight._core import dtypes, hardware
from rushlight._core.devices import device
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array, Storage, Tensor, wrap

GPUS_VARIABLE, MEMORY_VARIABLE = "RUSHLIGHT_GPUS", "RUSHLIGHT_GPU_MEMORY"
MAX_GPUS = 128  # PyTorch keeps a device's index in a signed byte
_BLOCK = 512  # bytes; CUDA's allocator rounds every request up to this
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class OutOfMemoryError(RuntimeError):
    """A device has no room for a tensor."""


class Gpu:
    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity
        self.allocated = self.peak = self.freed = 0  # bytes
        self.refusals = 0
        self.refuses = True  # false in a dry run, which must find out how much would be needed


class SimulatedGpu(Gpu):
    pass


def rounded_up(nbytes: int) -> int:
    return -(-nbytes // _BLOCK) * _BLOCK


def find_room(spec: Spec) -> tuple[Gpu, int]:
    """The GPU for a tensor and the bytes that it would take there. Nothing is counted yet."""
    index, size = spec.device.index or 0, rounded_up(spec.span)
    if index >= len(gpus):
        raise RuntimeError(
            f"cannot allocate {spec} on device {spec.device}, since {len(gpus)} GPUs are "
            f"simulated. Simulate more with `rushlight run --gpus {index + 1}`"
        )
    gpu = gpus[index]
    if gpu.capacity is not None and gpu.allocated + size > gpu.capacity and gpu.refuses:
        gpu.refusals += 1
        raise OutOfMemoryError(
            f"CUDA out of memory: simulated {spec.device} cannot hold {spec}, which takes "
            f"{size:,} bytes, when {gpu.allocated:,} of its {gpu.capacity:,} are in use"
        )
    return gpu, size


class Allocation:
    """Counts against a GPU for as long as a storage refers to it."""

    __slots__ = ("_gpu", "_size")

    def __init__(self, spec: Spec) -> None:
        self._size = 0  # `__del__` runs even if this raises
        gpu, size = find_room(spec)
        self._gpu, self._size = gpu, size
        gpu.allocated += size
        gpu.peak = max(gpu.peak, gpu.allocated)

    def __del__(self) -> None:
        if self._size:
            self._gpu.allocated -= self._size
            self._gpu.freed += self._size


def placed(array: Array, spec: Spec, cls: type[Tensor] | None = None) -> Tensor:
    """As `wrap`, for a result that may be on a GPU."""
    tensor = wrap(array, spec, cls)
    if spec.device.type == "cuda":
        tensor._storage_, tensor._counter_ = Storage(array.ravel("K")), [0]
        tensor._storage_.allocation = Allocation(spec)
    return tensor


def settle(storage: Storage, home: device) -> None:
    """Bytes that were unpickled go to their GPU, once."""
    if home.type == "cuda" and not hasattr(storage, "allocation"):
        spec = make_spec((storage.nbytes,), dtypes.uint8, home)
        storage.allocation = Allocation(spec)
        if home in hardware.devices:
            values, storage.memory = storage.memory, hardware.new_memory(spec)
            hardware.assign(storage.memory, values.reshape(-1).view("u1"))


def parse_count(value: int | str) -> int:
    count = int(value) if isinstance(value, str) and value.isdecimal() else value
    if isinstance(count, str) or not 0 <= count <= MAX_GPUS:
        raise ValueError(f"the number of GPUs must be from 0 to {MAX_GPUS}, not {value!r}")
    return count


def parse_size(value: int | str) -> int:
    """Bytes, from a number of them or from text such as "24G". Units are powers of 1024."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?|B)?", str(value).upper())
    size = int(float(parts[1]) * _UNITS[parts[2] or ""]) if parts else 0
    if not size:
        raise ValueError(
            f"a GPU's memory is a positive number of bytes, or a size such as 512M or 24G, "
            f"not {value!r}"
        )
    return size


def _setting(variable: str, parse: Callable[[str], int]) -> int | None:
    """The launcher passes its flags this way, so that child processes see them too."""
    text = os.environ.get(variable)
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None


gpus: list[Gpu] = [
    SimulatedGpu(_setting(MEMORY_VARIABLE, parse_size))
    for _ in range(_setting(GPUS_VARIABLE, parse_count) or 0)
]


class search:
    """Real GPUs are looked for once, when one is first asked for, unless simulation was chosen."""

    is_over = bool(os.environ.get(GPUS_VARIABLE))
    obstacle = "simulation was chosen"  # why none is used


def available() -> list[Gpu]:
    if not (search.is_over or gpus):
        importlib.import_module("rushlight._backends.cuda.discovery").discover()
    return gpus
