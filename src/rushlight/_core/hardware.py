"""Real GPUs, as the layers beneath `gpu` see them.

A tensor on one still has a NumPy array. That array lies over host addresses which are reserved and
never touched, and which stand for the GPU's, byte for byte. So views, overlap and guards need no
cases of their own. Only kernels, and code that reads values, must come here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rushlight._core.devices import device
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Storage

if TYPE_CHECKING:
    from rushlight._core.primitive import Plan, Rule


class GpuMemory(np.ndarray):
    """The stand-in for one block of a GPU's memory."""

    device_of_block: device
    pointer: Any  # CuPy's, which owns the block
    shift: int  # from an address here to the GPU's


class Backend(Protocol):
    def allocate(self, nbytes: int, home: device) -> GpuMemory: ...
    def downloaded(self, array: Array) -> Array: ...
    def assign(self, target: Array, source: Array) -> None: ...
    def kernel(self, plan: Plan) -> Callable[..., Array]: ...
    def writer(self, plan: Plan) -> Rule: ...
    def __getattr__(self, name: str) -> Any: ...


backend: Backend = None  # type: ignore[assignment]
devices: set[device] = set()  # the real ones; without any, there is no back end
is_deterministic = False  # whether sums must not depend on the order of a GPU's threads


def memory_of(array: Any) -> GpuMemory | None:
    while type(array) is np.ndarray:
        array = array.base
    return array if type(array) is GpuMemory else None


def address_of(array: Array) -> int:
    memory = memory_of(array)
    return array.ctypes.data + (0 if memory is None else memory.shift)


def new_memory(spec: Spec) -> Array:
    """Flat, for a spec without gaps, on its device."""
    if devices and spec.device in devices and spec.numel:
        return np.ndarray(spec.numel, spec.numpy, backend.allocate(spec.span, spec.device))
    return np.empty(spec.numel, spec.numpy)


def allocate(spec: Spec) -> Array:
    return Storage(new_memory(spec)).window(spec, 0)


def on_host(array: Array) -> Array:
    """The array itself, or a copy with the same strides."""
    return array if memory_of(array) is None else backend.downloaded(array)


def assign(target: Array, source: Array) -> None:
    """Broadcast and cast, wherever the two are."""
    if memory_of(target) is None:
        np.copyto(target, on_host(source), "unsafe")
    else:
        backend.assign(target, source)
