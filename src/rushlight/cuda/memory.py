"""How much memory tensors take on a GPU.

A simulated GPU caches nothing, so what it has reserved is what it has allocated. As in PyTorch,
the counts are 0 where there is no GPU.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from rushlight._core import hardware
from rushlight._core.devices import DeviceLike
from rushlight._core.missing import missing_name
from rushlight._core.state import not_replayable
from rushlight.cuda._devices import gpu_of, is_available

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
]


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """The counts by name, such as "allocated_bytes.all.peak" and "num_ooms"."""
    if not is_available():
        return {}
    not_replayable("reads a GPU's memory statistics")
    gpu = gpu_of(device)
    counts = {
        "allocated": gpu.allocated + gpu.freed,
        "current": gpu.allocated,
        "freed": gpu.freed,
        "peak": gpu.peak,
    }
    statistics = {
        f"{quantity}_bytes.all.{name}": count
        for quantity in ("active", "allocated", "reserved")
        for name, count in counts.items()
    }
    statistics["reserved_bytes.all.current"] = reserved = gpu.reserved()
    statistics["reserved_bytes.all.peak"] = max(reserved, gpu.peak)
    return statistics | {"num_ooms": gpu.refusals}


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors take now. Each storage is rounded up to a multiple of 512."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most bytes that tensors have taken since the peak was last reset."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that the allocator holds now."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The most bytes that the allocator has held since the peak was last reset."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start the peaks again from what is in use now."""
    not_replayable("resets a GPU's memory statistics")
    gpu = gpu_of(device)
    gpu.peak = gpu.allocated


reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """A GPU's free and total memory in bytes. One without a capacity has the host's total."""
    not_replayable("reads a GPU's memory statistics")
    return gpu_of(device).free_and_total()


def empty_cache() -> None:
    """Release the memory that no tensor uses. A simulated GPU has always done so already."""
    for home in hardware.devices:
        hardware.backend.empty_cache(home)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
