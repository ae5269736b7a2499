"""The process's GPUs, real or simulated, and the count of the memory that tensors take on each."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple, Protocol

from rushlight._core import dtypes, hardware
from rushlight._core.devices import device
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array, Storage, Tensor, storage_of, wrap

_BLOCK = 512  # bytes; CUDA's allocator rounds every request up to this


class OutOfMemoryError(RuntimeError):
    """A device has no room for a tensor."""


class DeviceProperties(NamedTuple):
    """A GPU's name, bytes of memory, compute capability and number of multiprocessors."""

    name: str
    total_memory: int
    major: int
    minor: int
    multi_processor_count: int


class Gpu(Protocol):
    """One GPU, as the CUDA back end and the simulated one implement it. Memory is in bytes."""

    capacity: int | None = None  # of a simulated one
    allocated: int = 0
    peak: int = 0
    freed: int = 0
    refusals: int = 0
    refuses: bool = True  # false in a dry run, which must find out how much would be needed

    def properties(self) -> DeviceProperties: ...
    def free_and_total(self) -> tuple[int, int]: ...
    def reserved(self) -> int: ...


registered: list[Gpu] = []
is_discovery_over = False  # whether real GPUs have been looked for, or simulation was chosen
why_none_is_real = "simulation was chosen"


def register(gpus: list[Gpu], real: Collection[device] = ()) -> None:
    """Replace the process's GPUs. `real` has their devices, unless they are simulated."""
    if hardware.devices or real:
        from rushlight._core.primitive import forget_plans  # which imports this module

        hardware.devices.clear()
        hardware.devices.update(real)
        forget_plans()  # they hold kernels
    registered[:] = gpus


def available() -> list[Gpu]:
    """The GPUs. The first call looks for real ones, unless simulation was chosen."""
    if not (is_discovery_over or registered):
        from rushlight._backends.cuda.discovery import discover

        discover()
    return registered


def rounded_up(nbytes: int) -> int:
    return -(-nbytes // _BLOCK) * _BLOCK


def find_room(spec: Spec) -> tuple[Gpu, int]:
    """The GPU for a tensor and the bytes that it would take there. Nothing is counted yet."""
    index, size = spec.device.index or 0, rounded_up(spec.span)
    if index >= len(registered):
        raise RuntimeError(
            f"cannot allocate {spec} on device {spec.device}, since {len(registered)} GPUs are "
            f"simulated. Simulate more with `rushlight run --gpus {index + 1}`"
        )
    gpu = registered[index]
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
        storage_of(tensor).allocation = Allocation(spec)
    return tensor


def place_storage(storage: Storage, home: device) -> None:
    """Move an unpickled storage to its GPU and count it there, unless that has been done."""
    if home.type == "cuda" and not hasattr(storage, "allocation"):
        spec = make_spec((storage.nbytes,), dtypes.uint8, home)
        storage.allocation = Allocation(spec)
        if home in hardware.devices:
            values, storage.memory = storage.memory, hardware.new_memory(spec)
            hardware.assign(storage.memory, values.reshape(-1).view("u1"))
