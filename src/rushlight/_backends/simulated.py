"""Simulated GPUs. They have the CPU's memory and kernels, and only count what tensors take."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator

from rushlight._core import gpus, hardware

GPUS_VARIABLE, MEMORY_VARIABLE = "RUSHLIGHT_GPUS", "RUSHLIGHT_GPU_MEMORY"
MAX_GPUS = 128  # PyTorch keeps a device's index in a signed byte
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class SimulatedGpu(gpus.Gpu):
    """It is of the first generation that has all our dtypes, and caches no memory."""

    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity

    def properties(self) -> gpus.DeviceProperties:
        return gpus.DeviceProperties("Rushlight simulated GPU", self.free_and_total()[1], 8, 0, 1)

    def free_and_total(self) -> tuple[int, int]:
        total = self.capacity or sys.maxsize
        if self.capacity is None and hasattr(os, "sysconf"):
            total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return max(total - self.allocated, 0), total

    def reserved(self) -> int:
        return self.allocated


@contextlib.contextmanager
def only_simulated(count: int) -> Iterator[None]:
    """Replace the process's GPUs by `count` empty simulated ones, for a block."""
    before = list(gpus.registered), set(hardware.devices)
    gpus.register([SimulatedGpu(None) for _ in range(count)])
    try:
        yield
    finally:
        gpus.register(*before)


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
    """Read a variable. The launcher passes its flags so, for child processes to see them too."""
    text = os.environ.get(variable)
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None


def simulate_from_environment() -> None:
    if (count := _setting(GPUS_VARIABLE, parse_count)) is not None:
        gpus.register([SimulatedGpu(_setting(MEMORY_VARIABLE, parse_size)) for _ in range(count)])
        gpus.is_discovery_over = True
