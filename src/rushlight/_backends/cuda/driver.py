"""Memory, copies, kernels, graphs and events. `binaries`, `library` and `exchange` call CuPy too.

All work goes to CuPy's current stream, so memory may be freed as soon as its last use is queued.
"""

from __future__ import annotations

import contextlib
import gc
import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cupy
import numpy as np

from rushlight._backends import tuning
from rushlight._backends.cuda import binaries
from rushlight._core import gpus, placement
from rushlight._core.devices import device
from rushlight._core.hardware import Event, GpuMemory

PRELUDE = Path(__file__).with_name("prelude.cuh").read_text()
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE
_FIRST_PROCESS = os.getpid()
_built: dict[tuple[device, str], cupy.cuda.Function] = {}


def count() -> int:
    return int(cupy.cuda.runtime.getDeviceCount())


def on(home: device) -> cupy.cuda.Device:
    """A context in which this GPU is the current device."""
    if os.getpid() != _FIRST_PROCESS:
        raise RuntimeError(
            "CUDA cannot be used in a forked process; keep its tensors on the CPU, or start it "
            "with the 'spawn' method"
        )
    return cupy.cuda.Device(home.index)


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


@contextlib.contextmanager
def reporting_exhaustion(home: device) -> Iterator[None]:
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        gpu = gpus.registered[home.index or 0]
        gpu.refusals += 1
        raise gpus.OutOfMemoryError(
            f"CUDA out of memory: {home} has no room, with {gpu.allocated:,} bytes in tensors "
            f"({error})"
        ) from None


def allocate(nbytes: int, home: device) -> GpuMemory:
    with on(home):
        with contextlib.suppress(cupy.cuda.memory.OutOfMemoryError):
            return reserve_addresses(cupy.cuda.alloc(nbytes), nbytes)
        gc.collect()  # tensors that only a cycle keeps alive are no reason to fail
        with reporting_exhaustion(home):
            return reserve_addresses(cupy.cuda.alloc(nbytes), nbytes)


def reserve_addresses(pointer: cupy.cuda.MemoryPointer, nbytes: int) -> GpuMemory:
    """Reserve the host addresses that stand for a block of a GPU's memory."""
    addresses = None
    if nbytes >= tuning.MIN_UNRESERVED and sys.platform == "linux":  # it may exceed the host's
        addresses = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | _NO_RESERVE)
    memory = GpuMemory(nbytes, np.uint8, addresses)
    memory.pointer, memory.shift = pointer, pointer.ptr - memory.ctypes.data
    memory.device_of_block = placement.cuda(pointer.device_id)
    return memory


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
    """One CUDA source for kernels, whose texts are their parameters and bodies."""
    named = (f'extern "C" __global__ void kernel_{n}{text}' for n, text in enumerate(kernels))
    return "\n".join([PRELUDE, *named])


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


def launcher(text: str, words: int, home: device) -> Callable[[int, list[int]], None]:
    """A function that queues threads of a built kernel, whose parameter is so many words."""
    function, structure = _built[home, text], np.dtype([("words", np.int64, (words,))])

    def launch(threads: int, values: list[int]) -> None:
        blocks, block = -(-threads // tuning.GPU_BLOCK), tuning.GPU_BLOCK
        function((blocks,), (block,), (np.array(values, np.int64).view(structure),))

    return launch


def capture(queue_kernels: Callable[[], None]) -> cupy.cuda.Graph:
    """Capture the kernels that a function queues, as one CUDA graph."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            queue_kernels()
        finally:
            graph = stream.end_capture()
    return graph
