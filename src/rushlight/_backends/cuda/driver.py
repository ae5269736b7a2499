"""Memory, copies, kernels, graphs and events, by CuPy.

All work goes to CuPy's current stream, so memory may be freed as soon as its last use is queued.
"""

from __future__ import annotations

import array
import functools
import gc
import mmap
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import cupy
import numpy as np

from rushlight._backends import tuning
from rushlight._backends.cuda import binaries
from rushlight._backends.cuda.launches import GpuLaunch
from rushlight._backends.cuda.stages import Capacity
from rushlight._core import gpus
from rushlight._core.devices import device
from rushlight._core.hardware import Event, GpuMemory, data_of

PRELUDE = Path(__file__).with_name("prelude.cuh").read_text()
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE
_BYTE = np.dtype(np.uint8)
_FIRST_PROCESS = os.getpid()
_built: dict[tuple[device, str], cupy.cuda.Function] = {}


def count() -> int:
    return int(cupy.cuda.runtime.getDeviceCount())


class _Thread(threading.local):
    def __init__(self) -> None:
        self.contexts: dict[device, AbstractContextManager[object]] = {}


_thread = _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _thread.contexts.clear())


def on(home: device) -> AbstractContextManager[object]:
    """A context in which this GPU is the current device. The only GPU always is."""
    if context := _thread.contexts.get(home):
        return context
    if os.getpid() != _FIRST_PROCESS:
        raise RuntimeError(
            "CUDA cannot be used in a forked process; keep its tensors on the CPU, or start it "
            "with the 'spawn' method"
        )
    with cupy.cuda.Device(home.index):
        cupy.cuda.runtime.free(0)  # which gives this thread a context, as a launch needs
    _thread.contexts[home] = context = (
        nullcontext() if count() == 1 else cupy.cuda.Device(home.index)
    )
    return context


class CudaGpu(gpus.Gpu):
    def __init__(self, home: device) -> None:
        self._home = home

    def properties(self) -> gpus.DeviceProperties:
        found = cupy.cuda.runtime.getDeviceProperties(self._home.index)
        keys = "totalGlobalMem", "major", "minor", "multiProcessorCount"
        return gpus.DeviceProperties(found["name"].decode(), *(found[key] for key in keys))

    def free_and_total(self) -> tuple[int, int]:
        with on(self._home):
            return tuple(cupy.cuda.runtime.memGetInfo())

    def reserved(self) -> int:
        with on(self._home):
            return int(cupy.get_default_memory_pool().total_bytes())


def empty_cache(home: device) -> None:
    with on(home):
        cupy.get_default_memory_pool().free_all_blocks()
    _unbacked.cache_clear()


def exhaustion(home: device, cause: object) -> gpus.OutOfMemoryError:
    gpu = gpus.registered[home.index or 0]
    gpu.refusals += 1
    return gpus.OutOfMemoryError(
        f"CUDA out of memory: {home} has no room, with {gpu.allocated:,} bytes in tensors ({cause})"
    )


def allocate(nbytes: int, home: device) -> GpuMemory:
    with on(home):
        return allocate_here(nbytes, home)


def allocate_here(nbytes: int, home: device) -> GpuMemory:
    """`home` must be the current device."""
    try:
        pointer = cupy.cuda.alloc(nbytes)
    except cupy.cuda.memory.OutOfMemoryError:
        gc.collect()  # tensors that only a cycle keeps alive are no reason to fail
        try:
            pointer = cupy.cuda.alloc(nbytes)
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise exhaustion(home, error) from None
    return reserve_addresses(pointer, nbytes, home)


def reserve_addresses(pointer: cupy.cuda.MemoryPointer, nbytes: int, home: device) -> GpuMemory:
    """Reserve the host addresses that stand for a block of a GPU's memory."""
    start = pointer.ptr
    if nbytes < tuning.MIN_UNRESERVED or sys.platform != "linux":
        memory = GpuMemory(nbytes, _BYTE)
    else:
        memory = GpuMemory(nbytes, _BYTE, _unbacked(start, nbytes))
    memory.pointer, memory.shift, memory.device_of_block = pointer, start - data_of(memory), home
    return memory


@functools.lru_cache(1024)
def _unbacked(start: int, nbytes: int) -> mmap.mmap:
    """Addresses that count as no memory. They are kept for when the pool gives that block again."""
    reserve = functools.partial(mmap.mmap, -1, nbytes, mmap.MAP_PRIVATE | _NO_RESERVE)
    try:
        return reserve()
    except OSError:
        _unbacked.cache_clear()
    try:
        return reserve()
    except OSError as error:
        raise MemoryError(
            f"a tensor on a GPU needs as many addresses on the host as it has bytes, {nbytes:,}, "
            f"though no memory there ({error}). Raise the limit, as with `ulimit -v unlimited`"
        ) from None


def synchronize(home: device) -> None:
    with on(home):
        wait()


def is_idle(home: device) -> bool:
    with on(home):
        return bool(cupy.cuda.get_current_stream().done)


def record_event(home: device) -> cupy.cuda.Event:
    with on(home):
        return cupy.cuda.get_current_stream().record()


def elapsed_time(start: Event, end: Event) -> float:
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end))


# These work on the current device, and take addresses.


def _copy(target: int, source: int, nbytes: int, kind: int) -> None:
    cupy.cuda.runtime.memcpyAsync(target, source, nbytes, kind, cupy.cuda.get_current_stream().ptr)


def upload(target: int, source: int, nbytes: int) -> None:
    """Queue a copy to the GPU. CUDA has read pageable memory by the time the call returns."""
    _copy(target, source, nbytes, cupy.cuda.runtime.memcpyHostToDevice)


def is_pinned(address: int) -> bool:
    """Whether memory is page-locked, and so is read only when the stream comes to the copy."""
    runtime = cupy.cuda.runtime
    return bool(runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost)


def download(target: int, source: int, nbytes: int) -> None:
    _copy(target, source, nbytes, cupy.cuda.runtime.memcpyDeviceToHost)
    wait()


def copy(target: int, source: int, nbytes: int) -> None:
    _copy(target, source, nbytes, cupy.cuda.runtime.memcpyDeviceToDevice)


def wait() -> None:
    cupy.cuda.get_current_stream().synchronize()


def source_of(kernels: Iterable[str]) -> str:
    """One CUDA source for kernels, each of whose texts has functions of its own."""
    named = (
        f"#define RL_NAME kernel_{n}\nnamespace space_{n} {{\n{text}}}\n#undef RL_NAME\n"
        for n, text in enumerate(kernels)
    )
    return "\n".join([PRELUDE, *named])


@functools.cache
def capacity_of(home: device) -> Capacity:
    found = cupy.cuda.runtime.getDeviceProperties(home.index)
    shared = max(found["sharedMemPerBlockOptin"], found["sharedMemPerBlock"])
    return Capacity(found["multiProcessorCount"], shared - 8 * tuning.GPU_WORD_ROOM)


def build(kernels: Iterable[str], home: device) -> bool:
    """Compile those that are new, together, and say whether there were any."""
    new = [text for text in dict.fromkeys(kernels) if (home, text) not in _built]
    if new:
        with on(home):
            gpu, module = CudaGpu(home).properties(), cupy.cuda.Module()
            module.load(binaries.binary(source_of(new), 10 * gpu.major + gpu.minor))
            for number, text in enumerate(new):
                _built[home, text] = module.get_function(f"kernel_{number}")
    return bool(new)


def launcher(launch: GpuLaunch, home: device) -> Callable[[list[int]], None]:
    """A function that queues a built kernel, and takes the words of its parameter."""
    function, start = _built[home, launch.text], cupy.cuda.driver.launchKernel
    shape = function.ptr, launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes
    if launch.shared_bytes:
        limit = cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with on(home):
            cupy.cuda.driver.funcSetAttribute(function.ptr, limit, capacity_of(home).shared_bytes)

    def queue(words: list[int]) -> None:
        packed = array.array("q", [0, *words])  # first comes the list of pointers to parameters
        address = packed.buffer_info()[0]
        packed[0] = address + 8
        start(*shape, cupy.cuda.get_current_stream().ptr, address, 0)

    return queue


def capture(queue_kernels: Callable[[], None]) -> cupy.cuda.Graph:
    """Capture the kernels that a function queues, as one CUDA graph."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            queue_kernels()
        finally:
            graph = stream.end_capture()
    return graph
