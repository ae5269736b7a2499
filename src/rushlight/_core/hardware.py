"""Memory and kernels on real GPUs, and the protocol of the back end that provides them.

The CPU and simulated GPUs use host memory and the primitives' own kernels, with no call of it.

A tensor on a real GPU still has a NumPy array. That array lies over host addresses which are
reserved and never touched, and which stand for the GPU's, byte for byte. So views, overlap and
guards need no cases of their own. Only kernels, and code that reads values, must come here.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rushlight._core.devices import device
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Storage

if TYPE_CHECKING:
    import cupy
    from typing_extensions import CapsuleType

    from rushlight._compiler.executable import Executable
    from rushlight._compiler.ir.graph import Graph
    from rushlight._core.primitive import Kernel, Plan, Rule


class GpuMemory(np.ndarray):
    """The host addresses that stand for one block of a GPU's memory."""

    device_of_block: device
    pointer: cupy.cuda.MemoryPointer  # which owns the block
    shift: int  # from an address here to the GPU's


class Event(Protocol):
    done: bool

    def synchronize(self) -> None: ...


class HasCudaArrayInterface(Protocol):
    __cuda_array_interface__: dict[str, tuple[int, ...]]


class Exchange(Protocol):
    """Shares a GPU's memory with other libraries."""

    def current_stream(self, home: device) -> int: ...
    def from_capsule(self, capsule: CapsuleType, home: device) -> Array: ...
    def from_interface(self, owner: HasCudaArrayInterface) -> tuple[Array, int]: ...
    def exported(
        self, array: Array, home: device, stream: int | None, max_version: tuple[int, int] | None
    ) -> CapsuleType: ...


class Backend(Protocol):
    """What runs tensors' work on real GPUs. `_backends/cuda/backend.py` implements it."""

    exchange: Exchange

    def allocate(self, nbytes: int, home: device) -> GpuMemory: ...
    def to_host(self, array: Array) -> Array: ...
    def assign(self, target: Array, source: Array) -> None: ...
    def kernel(self, plan: Plan) -> Kernel: ...
    def writer(self, plan: Plan) -> Rule: ...
    def executable(self, graph: Graph) -> Executable: ...
    def empty_cache(self, home: device) -> None: ...
    def synchronize(self, home: device) -> None: ...
    def is_idle(self, home: device) -> bool: ...
    def record_event(self, home: device) -> Event: ...
    def elapsed_time(self, start: Event, end: Event) -> float: ...


_word_at = ctypes.c_size_t.from_address
backend: Backend = None  # type: ignore[assignment]  # until real GPUs are found
devices: set[device] = set()  # the real ones
is_deterministic = False  # whether sums must not depend on the order of a GPU's threads


def memory_of(array: object) -> GpuMemory | None:
    """The block of a GPU that an array lies in, or None for anything on the host."""
    while type(array) is np.ndarray:
        array = array.base
    return array if type(array) is GpuMemory else None


def address_of(array: Array) -> int:
    memory = memory_of(array)
    return data_of(array) + (0 if memory is None else memory.shift)


def data_of(array: Array) -> int:
    """`array.ctypes.data`, five times sooner: NumPy's ABI has it right after the object's head."""
    return _word_at(id(array) + object.__basicsize__).value


def new_memory(spec: Spec) -> Array:
    """A new flat array for a spec without gaps, on its device."""
    if devices and spec.device in devices and spec.numel:
        return np.ndarray(spec.numel, spec.numpy, backend.allocate(spec.span, spec.device))
    return np.empty(spec.numel, spec.numpy)


def allocate(spec: Spec) -> Array:
    """New memory for a spec without gaps, on its device."""
    if spec.device in devices and spec.numel and spec.hinted is None:
        memory = backend.allocate(spec.span, spec.device)
        return np.ndarray(spec.shape, spec.numpy, memory, 0, spec.byte_strides)
    return Storage(new_memory(spec)).window(spec, 0)


def on_host(array: Array) -> Array:
    """A copy on the host with the same strides, or the array itself if it is there already."""
    return array if memory_of(array) is None else backend.to_host(array)


def assign(target: Array, source: Array) -> None:
    """Copy, with broadcasting and casting, wherever the two arrays are."""
    if memory_of(target) is None:
        np.copyto(target, on_host(source), "unsafe")
    else:
        backend.assign(target, source)
