"""A lowered graph as kernels on one GPU, and what it takes to run them on arrays.

Inputs and outputs that are on the host cross in one staging buffer, laid out as

    host outputs | the flag for failure | written host inputs | table of addresses | other inputs

So one copy goes up before a run, and at most one comes down after it.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence

import cupy
import numpy as np

from rushlight._backends.common import segments
from rushlight._backends.cuda import driver
from rushlight._backends.cuda.kernels import GpuLaunch, texts_of
from rushlight._backends.cuda.schedule import GpuScheduler
from rushlight._backends.native.launch import ARENA, CONSTANTS, FIRST_ARGUMENT, Location, aligned
from rushlight._compiler import ir
from rushlight._compiler.executable import Run, run_eagerly
from rushlight._core import hardware
from rushlight._core.devices import device
from rushlight._core.hardware import GpuMemory, address_of, memory_of
from rushlight._core.patterns import Substitution
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array

_OFFSET_BITS = 40  # as in prelude.cuh
_Memory = tuple[GpuMemory | None, ...]  # the arena and the staging buffer, where they are needed


class _Staging:
    def __init__(
        self, outputs: dict[int, int], written: dict[int, int], read: dict[int, int], slots: int
    ) -> None:
        """Lay the buffer out. Each dict has a number of bytes for each of its slots."""
        self.size, self.offsets = 0, dict[int, int]()
        self.sent, self.returned = written | read, outputs | written
        self._add(outputs)
        self.flag, self.size = self.size, self.size + aligned(8)
        self._add(written)
        self.table, self.size = self.size, self.size + aligned(8 * slots)
        self._add(read)

    def _add(self, sizes: dict[int, int]) -> None:
        for slot, nbytes in sizes.items():
            self.offsets[slot], self.size = self.size, self.size + aligned(nbytes)


class GpuProgram:
    """Built kernels. If it `is_replayed` it keeps its memory, and each segment is a CUDA graph."""

    def __init__(self, lowered: ir.Program, inputs: int, home: device, is_replayed: bool) -> None:
        self.home, self._is_replayed = home, is_replayed
        self.plan = GpuScheduler(home).run(lowered, inputs)
        self.is_new_code = driver.build(texts_of(self.plan.launches), home)
        slots = {
            x: FIRST_ARGUMENT + x.op.index for x in lowered.nodes if isinstance(x.op, ir.Argument)
        }
        self.input_bytes = {slot: node.nbytes for node, slot in slots.items()}
        self._written = {slots[node] for node in lowered.commits}
        self._output_bytes = {
            slot: node.nbytes for slot, node in enumerate(lowered.outputs, FIRST_ARGUMENT + inputs)
        }
        self.segments = segments(self.plan.launches, lambda run: _Segment(run, home))
        self._constants = driver.allocate(len(self.plan.constants), home)
        if self.plan.constants:
            content = np.frombuffer(self.plan.constants, np.uint8)
            with driver.on(home):
                driver.upload(self._constants.pointer.ptr, content.ctypes.data, content.size)
        self._staging: _Staging | None = None
        self._kept: _Memory | None = None
        self._lock = threading.Lock()  # the stream keeps runs apart, if each is queued as a whole

    def run(self, arrays: Sequence[Array | None], run: Run) -> bool:
        """Run on the inputs and then the outputs. False if a check on values fails."""
        slots = [*[None] * FIRST_ARGUMENT, *arrays]
        staging = self._staging or self._plan_staging(slots, run.sizes)
        self._staging = None if run.sizes.values else staging
        with driver.on(self.home):
            if not self._is_replayed:
                return _Execution(self, staging, slots, self._workspace(staging, run.sizes)).run(
                    run
                )
            with self._lock:
                self._kept = self._kept or self._workspace(staging, run.sizes)
                return _Execution(self, staging, slots, self._kept).run(run)

    def release_memory(self) -> None:
        with self._lock:
            self._kept = None
            for segment in self.segments:
                if isinstance(segment, _Segment):
                    segment.graph = None  # it holds the addresses

    def _plan_staging(self, slots: list[Array | None], values: Substitution) -> _Staging:
        def on_host(sizes: dict[int, int]) -> dict[int, int]:
            bound = {slot: values.number(nbytes) for slot, nbytes in sizes.items()}
            return {slot: n for slot, n in bound.items() if n and memory_of(slots[slot]) is None}

        inputs = on_host(self.input_bytes)
        written = {slot: inputs.pop(slot) for slot in self._written if slot in inputs}
        return _Staging(
            on_host(self._output_bytes), written, inputs, len(slots) * self._is_replayed
        )

    def _workspace(self, staging: _Staging, values: Substitution) -> _Memory:
        is_partitioned = self._is_replayed or self.plan.can_fail or staging.offsets
        sizes = values.number(self.plan.arena_bytes), staging.size if is_partitioned else 0
        return tuple(driver.allocate(size, self.home) if size else None for size in sizes)


class _Segment:
    """Launches that follow one another."""

    def __init__(self, launches: list[GpuLaunch], home: device) -> None:
        self.launches, self.can_fail = launches, any(each.can_fail for each in launches)
        self._launchers = [driver.launcher(x.text, 2 + len(x.words), home) for x in launches]
        self.graph: cupy.cuda.Graph | None = None

    def queue(self, header: list[int], bases: Sequence[int], sizes: Substitution) -> None:
        for launch, launcher in zip(self.launches, self._launchers, strict=True):
            words = [x if isinstance(x, int) else _word(bases, x) for x in sizes.of(launch.words)]
            launcher(words[0], [*header, *words])

    def replay(self, header: list[int], bases: Sequence[int], sizes: Substitution) -> None:
        if self.graph is None:
            queue = functools.partial(self.queue, header, bases[:FIRST_ARGUMENT], sizes)
            self.graph = driver.capture(queue)
        self.graph.launch()


def _word(bases: Sequence[int], location: Location) -> int:
    slot, offset = location
    return bases[slot] + offset if slot < len(bases) else ~(slot << _OFFSET_BITS | offset)


class _Execution:
    is_host = False

    def __init__(
        self, program: GpuProgram, staging: _Staging, slots: list[Array | None], memory: _Memory
    ) -> None:
        self._program, self._staging, self._slots = program, staging, slots
        (slots[ARENA], self._block), slots[CONSTANTS] = memory, program._constants
        self._bases = [0 if each is None else address_of(each) for each in slots]
        self._header = [0, 0]
        if self._block is not None:
            self._send(self._block.pointer.ptr)

    def _send(self, start: int) -> None:
        staging, bases, self._start = self._staging, self._bases, start
        self._copy = np.zeros(staging.size, np.uint8)
        here = self._copy.ctypes.data
        for slot, nbytes in staging.sent.items():
            ctypes.memmove(here + staging.offsets[slot], bases[slot], nbytes)
        self._homes = {slot: bases[slot] for slot in staging.returned}
        for slot, offset in staging.offsets.items():
            bases[slot] = start + offset
        if self._program._is_replayed:
            np.ndarray(len(bases), np.int64, self._copy, staging.table)[:] = bases
        driver.upload(start + staging.flag, here + staging.flag, staging.size - staging.flag)
        self._header = [start + staging.table, (start + staging.flag) * self._program.plan.can_fail]

    def _has_failed(self, first: int, end: int) -> bool:
        """Download part of the staging buffer, and read the flag in it."""
        driver.download(self._copy.ctypes.data + first, self._start + first, end - first)
        return bool(self._copy[self._staging.flag])

    def run(self, run: Run) -> bool:
        staging, may_have_failed = self._staging, False
        for segment in self._program.segments:
            if isinstance(segment, _Segment):
                queue = segment.replay if self._program._is_replayed else segment.queue
                queue(self._header, self._bases, run.sizes)
                may_have_failed |= segment.can_fail
                continue
            if may_have_failed and self._has_failed(staging.flag, staging.flag + 8):
                return False
            if not run_eagerly(segment, self, run):
                return False
            may_have_failed = False
        if (may_have_failed or staging.returned) and self._has_failed(0, staging.table):
            return False
        for slot, nbytes in staging.returned.items():
            ctypes.memmove(
                self._homes[slot], self._copy.ctypes.data + staging.offsets[slot], nbytes
            )
        return True

    def _place(self, location: Location, spec: Spec) -> Array:
        slot = location.slot
        memory = self._block if slot in self._staging.offsets else memory_of(self._slots[slot])
        assert memory is not None
        offset = self._bases[slot] + location.offset - memory.pointer.ptr
        return np.ndarray(spec.shape, spec.numpy, memory, offset, spec.byte_strides)

    def array(self, location: Location, spec: Spec) -> Array:
        if not spec.numel:
            return hardware.allocate(spec.fresh())
        place = self._place(location, spec)
        return place if spec.device in hardware.devices else hardware.on_host(place)

    def store(self, location: Location, spec: Spec, values: Array) -> None:
        if spec.numel:
            hardware.assign(self._place(location, spec), values)
