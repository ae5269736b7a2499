"""Two GPUs in host memory, behind CuPy's interface: memory, streams, graphs and kernels."""

import collections
import ctypes
import functools
import re
import subprocess
import tempfile
import threading
import time
import weakref
from pathlib import Path

import numpy as np
from cupy import cuda

from tests.backends.cuda.emulation.signatures import like

COUNT, TOTAL_BYTES, SHARED_BYTES = 2, 2**31, 227 * 1024
POISON, MARGIN = 0xFF, 512  # as floats it is NaN, and as integers -1
SHIM = Path(__file__).with_name("shim.h").read_text()
counts = collections.Counter()
sources = []  # of the modules that NVRTC has not yet been shown
damage = []
functions, limits = {}, {}  # by address: each kernel, and its most dynamic shared memory
_records = []  # of each block: a weak reference, and the margins around it


class Current(threading.local):
    device, stream, has_context = 0, None, False


current = Current()


@like(cuda.Device)
class Device:
    def __init__(self, device=None):
        assert 0 <= device < COUNT
        self._index, self._outer = device, []

    def __enter__(self):
        self._outer.append(current.device)
        current.device = self._index

    def __exit__(self, *exception):
        current.device = self._outer.pop()


class Block:
    def __init__(self, size):
        if size > TOTAL_BYTES:
            raise cuda.memory.OutOfMemoryError(size, 0)
        self.size, self.device, self.padded = size, current.device, np.empty(size + 3 * MARGIN, "B")
        self.padded[:] = POISON
        self.start = MARGIN + -self.padded.ctypes.data % MARGIN
        self.address = self.padded.ctypes.data + self.start
        margins = self.padded[: self.start], self.padded[self.start + size :]
        _records.append((weakref.ref(self), margins))
        if not counts["allocations"] % 64:
            sweep()


def blocks():
    return [block for reference, _ in _records if (block := reference())]


def sweep():
    """Let go of the blocks that have been freed, and see that nothing wrote outside them."""
    for reference, margins in _records:
        if reference() is None and any(each.min() != POISON for each in margins):
            damage.append("a kernel wrote outside its block")
    _records[:] = [each for each in _records if each[0]()]


@like(cuda.MemoryPointer)
class MemoryPointer:
    ptr = property(lambda self: self._block.address + self._offset)
    device_id = property(lambda self: self._block.device)

    def __init__(self, mem, offset):
        self._block, self._offset = mem, offset

    def __add__(self, other):
        assert 0 <= self._offset + other <= self._block.size
        return MemoryPointer(self._block, self._offset + other)


def alloc(size):
    counts["allocations"] += 1
    return MemoryPointer(Block(size), 0)


def block_at(address, size=1):
    return next((x for x in blocks() if 0 <= address - x.address <= x.size - size), None)


@like(cuda.runtime.PointerAttributes)
class PointerAttributes:
    device = type = 0


def attributes_of(address):
    attributes = PointerAttributes()
    if block := block_at(address):
        attributes.device, attributes.type = block.device, cuda.runtime.memoryTypeDevice
    return attributes


def memcpy(target, source, size, kind, stream):
    assert get_current_stream()._captured is None and stream == get_current_stream().ptr
    found = block_at(target, size), block_at(source, size)
    expected = {
        cuda.runtime.memcpyHostToDevice: (current.device, None),
        cuda.runtime.memcpyDeviceToHost: (None, current.device),
        cuda.runtime.memcpyDeviceToDevice: (current.device, current.device),
    }
    assert tuple(each and each.device for each in found) == expected[kind]
    counts["uploads" if found[1] is None else "downloads" if found[0] is None else "copies"] += 1
    ctypes.memmove(target, source, size)


@like(cuda.Event)
class Event:
    done = True

    def synchronize(self):
        counts["waits"] += 1


@like(cuda.Graph)
class Graph:
    def launch(self, stream=None):
        counts["graphs"] += 1
        assert self._device == current.device
        for run in self._kernels:
            run()


@like(cuda.Stream)
class Stream:
    done = True

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self._captured = 0 if null else id(self), None

    def __enter__(self):
        self._outer, current.stream = current.stream, self
        return self

    def __exit__(self, *exception):
        current.stream = self._outer

    def synchronize(self):
        assert self._captured is None
        counts["waits"] += 1

    def record(self, event=None):
        (event := Event())._seconds = time.perf_counter()
        return event

    def begin_capture(self, mode=None):
        assert self.ptr, "the default stream cannot capture"
        self._captured = []

    def end_capture(self):
        graph = Graph()
        graph._kernels, graph._device, self._captured = self._captured, current.device, None
        return graph


_DEFAULT_STREAM = Stream(null=True)


def get_current_stream():
    return current.stream or _DEFAULT_STREAM


def _library(text, *flags, **options):
    with tempfile.TemporaryDirectory() as folder:
        counts["modules"] += 1
        name = f"{folder}/module{counts['modules']}.so"
        command = ["c++", "-x", "c++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-w", *flags]
        subprocess.run([*command, "-", "-o", name], input=text, text=True, check=True)
        return ctypes.PyDLL(name, **options)  # which keeps other threads out of its one GPU


@functools.cache
def _runtime():
    text = Path(__file__).with_name("runtime.cpp").read_text()
    return _library(text, "-O2", "-U_FORTIFY_SOURCE", mode=ctypes.RTLD_GLOBAL)


def queue(run, kind):
    """Do some work on the GPU, or have the graph that is being captured do it."""
    captured = get_current_stream()._captured
    if captured is None:
        counts[kind] += 1
        run()
    else:
        captured.append(run)


@like(cuda.Function)
class Function:
    ptr = property(id)


def launch(f, blocks, gy, gz, threads, by, bz, shared, stream, parameters, extra):
    kernel = functions[f]
    assert (gy, gz, by, bz, extra, stream) == (1, 1, 1, 1, 0, get_current_stream().ptr)
    assert kernel._device == current.device and current.has_context and 0 < blocks < 2**31
    assert 0 < threads <= kernel._threads <= 1024 and not threads % 32 and kernel._nbytes <= 4096
    assert shared <= limits.get(f, 48 * 1024 - kernel._static_bytes)
    assert limits.get(f, 0) + kernel._static_bytes <= SHARED_BYTES
    words = ctypes.string_at(ctypes.c_void_p.from_address(parameters).value, kernel._nbytes)

    def run():
        _runtime().rl_launch(kernel._function, blocks, threads, shared, words, kernel._waits)
        report = (ctypes.c_char * 200).in_dll(_runtime(), "rl_report")
        if report.value:
            damage.append(report.value.decode())
            report.value = b""

    queue(run, "kernels")


def free(address):
    assert not address
    current.has_context = True


def set_attribute(function, attribute, value):
    assert attribute == cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    limits[function] = value


def kernels_in(source):
    """The texts that `driver.source_of` has joined."""
    return re.findall(r"namespace space_\d+ \{\n(.*?)\}\n#undef RL_NAME", source, re.DOTALL)


@like(cuda.Module)
class Module:
    def load(self, cubin):
        code = cubin.decode()  # the emulated NVRTC passes the source on
        counts["builds"] += 1
        sources.append(code)
        self._texts = kernels_in(code)
        runners = [
            f'extern "C" void run_{n}(const void *words) {{ call(space_{n}::kernel_{n}, words); }}'
            for n in range(len(self._texts))
        ]
        _runtime()
        flags = "-nostdlib -fno-exceptions -fsanitize=thread,alignment"
        flags += " --param=tsan-instrument-func-entry-exit=0"
        self._library = _library("\n".join([SHIM, code, *runners]), *flags.split())

    def get_function(self, name):
        number = int(name.removeprefix("kernel_"))
        kernel, text = Function(), self._texts[number]
        kernel._function, kernel._device = self._library[f"run_{number}"], current.device
        threads, words = re.search(r"RL_KERNEL\((\d+),.*rl_words<(\d+)>", text).groups()
        kernel._threads, kernel._nbytes = int(threads), 8 * int(words)
        kernel._static_bytes = sum(8 * int(x) for x in re.findall(r"RL_STATIC\(\w+, (\d+)", text))
        kernel._waits = bool(re.search("rl_enter|rl_shuffled|__syncthreads", text))
        functions[kernel.ptr] = kernel
        return kernel


@like(cuda.MemoryPool)
class MemoryPool:
    def total_bytes(self):
        return sum(
            each.size + -each.size % 512 for each in blocks() if each.device == current.device
        )

    def free_all_blocks(self):
        counts["emptied"] += 1
