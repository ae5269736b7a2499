"""The life of every storage of a dry run: its size, when it came and went, and what it was for."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from rushlight._core import gpus
from rushlight._core.devices import device
from rushlight._core.tensor import Storage
from rushlight._tools.plan.locations import NOWHERE, Layer, Line, user_line

PARAMETERS, GRADIENTS, OPTIMIZER_STATE, ACTIVATIONS, OTHER = ROLES = (
    "parameters",
    "gradients",
    "optimizer_state",
    "activations",
    "other",
)
NEVER = 2**62
_MAX_ENTRIES, _MAX_WORKSPACES = 200_000, 20_000


@dataclass(slots=True)
class Allocation:
    size: int
    module: str | None
    role: str  # known only later, for a gradient or an optimizer's state
    is_float32: bool
    is_of_weights: bool = False  # computed from them alone, so that it does not grow with the batch
    layer: Layer | None = None  # the call that it is an intermediate of
    is_fusable: bool = False  # a temporary that a fused optimizer does without
    line: Line = NOWHERE
    allocated_at: int = NEVER
    freed_at: int = NEVER


@dataclass
class DeviceMemory:
    """The allocations on one device, and their peak."""

    gpu: gpus.Gpu | None
    entries: list[Allocation] = field(default_factory=list)
    current: int = 0
    peak: int = 0
    peak_time: int = 0
    max_entries: int = _MAX_ENTRIES
    # What kernels take for themselves. It depends on the GPU, so it is no part of the peak.
    workspaces: deque[Allocation] = field(default_factory=lambda: deque(maxlen=_MAX_WORKSPACES))
    uncertain: int = 0  # bytes that PyTorch may hold besides

    def at_peak(self, entry: Allocation) -> bool:
        return entry.allocated_at <= self.peak_time < entry.freed_at

    def prune(self) -> None:
        """Drop the smallest freed allocations, which only the timeline would show."""
        needed, gone = list[Allocation](), list[Allocation]()
        for entry in self.entries:
            (needed if entry.freed_at == NEVER or self.at_peak(entry) else gone).append(entry)
        gone.sort(key=lambda entry: -entry.size)
        self.entries = needed + gone[: _MAX_ENTRIES // 2]
        self.max_entries = len(self.entries) + _MAX_ENTRIES // 2


class MemoryTracker:
    def __init__(self) -> None:
        self.usages: dict[device, DeviceMemory] = {}
        self.tick = itertools.count(1).__next__
        self.real_bytes = 0  # what the small tensors take in this process

    def usage(self, home: device) -> DeviceMemory:
        if home not in self.usages:
            index, count = home.index or 0, len(gpus.registered)
            if home.type == "cuda" and index >= count:
                raise RuntimeError(
                    f"there is no device {home}, since the plan is for {count} "
                    f"GPU{'s' * (count != 1)}. Run `rushlight plan --gpus {index + 1}`"
                )
            self.usages[home] = DeviceMemory(
                gpus.registered[index] if home.type == "cuda" else None
            )
        return self.usages[home]


class Block:
    """A storage's `allocation`. Once counted, it takes its device's memory while the storage lives.

    One that is never counted is a storage that Rushlight needs and PyTorch does not.
    """

    __slots__ = ("_tracker", "_usage", "elements", "entry", "guess", "real_bytes")

    def __init__(self, tracker: MemoryTracker, usage: DeviceMemory, entry: Allocation) -> None:
        self._tracker, self._usage, self.entry, self.real_bytes = tracker, usage, entry, 0
        self.guess: Any = None  # one placeholder for all its elements; see `placeholders`
        self.elements: Storage | None = None  # or one for each

    def count(self) -> None:
        entry, usage, gpu = self.entry, self._usage, self._usage.gpu
        if entry.allocated_at != NEVER:
            return
        entry.size = entry.size if gpu is None else gpus.rounded_up(entry.size)
        entry.allocated_at, entry.line = self._tracker.tick(), user_line()
        usage.entries.append(entry)
        usage.current += entry.size
        if usage.current > usage.peak:
            usage.peak, usage.peak_time = usage.current, entry.allocated_at
        if gpu is not None:  # for a program that prints `max_memory_allocated()`
            gpu.allocated += entry.size
            gpu.peak = max(gpu.peak, gpu.allocated)
        if len(usage.entries) > usage.max_entries:
            usage.prune()

    def holds_real(self, nbytes: int) -> None:
        self._tracker.real_bytes += nbytes - self.real_bytes
        self.real_bytes = nbytes

    def guess_each(self, elements: Storage | None) -> None:
        self.elements = elements
        self.holds_real(0 if elements is None else elements.nbytes)

    def __del__(self) -> None:
        entry, usage = self.entry, self._usage
        self._tracker.real_bytes -= self.real_bytes
        if entry.allocated_at == NEVER:
            return
        entry.freed_at = self._tracker.tick()
        usage.current -= entry.size
        if usage.gpu is not None:
            usage.gpu.allocated -= entry.size
            usage.gpu.freed += entry.size
