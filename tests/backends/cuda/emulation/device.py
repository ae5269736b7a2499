"""Two GPUs in host memory, behind CuPy's interface: memory, streams, graphs and kernels."""

import collections
import ctypes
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

COUNT, TOTAL_BYTES = 2, 2**31
POISON, MARGIN = 0xFF, 512  # as floats it is NaN, and as integers -1
SHIM = Path(__file__).with_name("shim.h").read_text()
counts = collections.Counter()
sources = []  # of the modules that NVRTC has not yet been shown
damage = []
_records = []  # of each block: a weak reference, and the margins around it


class Current(threading.local):
    device, stream = 0, None


current = Current()


@like(cuda.Device)
class Device:
    def __init__(self, device=None):
        assert 0 <= device < COUNT
        self._index = device

    def __enter__(self):
        self._outer, current.device = current.device, self._index

    def __exit__(self, *exception):
        current.device = self._outer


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


@like(cuda.Function)
class Function:
    def __call__(self, grid, block, args):
        (blocks,), (threads,), (words,) = grid, block, args
        assert self._device == current.device and 0 < blocks < 2**31 and 0 < threads <= 1024
        # Only an array of one element is passed by value, and a kernel takes at most 4 KiB.
        assert words.size == 1 and words.nbytes == self._nbytes <= 4096
        content, captured = words.tobytes(), get_current_stream()._captured
        run = lambda: self._function(blocks, threads, content)
        if captured is None:
            counts["kernels"] += 1
            run()
        else:
            captured.append(run)


@like(cuda.Module)
class Module:
    def load(self, cubin):
        code = cubin.decode()  # the emulated NVRTC passes the source on
        counts["builds"] += 1
        sources.append(code)
        self._words = dict(re.findall(r"void (kernel_\d+)\(const rl_words<(\d+)>", code))
        head = 'extern "C" void run_{0}(unsigned blocks, unsigned threads, const void *words)'
        runners = [
            f"{head.format(x)} {{ launch({x}, blocks, threads, words); }}" for x in self._words
        ]
        with tempfile.TemporaryDirectory() as folder:
            flags = "-x c++ -std=c++17 -shared -fPIC -pipe -nostdlib -fno-exceptions -w"
            name = f"{folder}/module{counts['modules']}.so"
            counts["modules"] += 1
            text = "\n".join([SHIM, code, *runners])
            subprocess.run(
                ["c++", *flags.split(), "-", "-o", name], input=text, text=True, check=True
            )
            self._library = ctypes.CDLL(name)

    def get_function(self, name):
        kernel = Function()
        kernel._function, kernel._device = self._library[f"run_{name}"], current.device
        kernel._nbytes = 8 * int(self._words[name])
        return kernel


@like(cuda.MemoryPool)
class MemoryPool:
    def total_bytes(self):
        return sum(
            each.size + -each.size % 512 for each in blocks() if each.device == current.device
        )

    def free_all_blocks(self):
        counts["emptied"] += 1
