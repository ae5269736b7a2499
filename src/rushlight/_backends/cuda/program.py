"""A lowered graph as kernels on one GPU, and what it takes to run them on arrays.

Inputs and outputs that are on the host cross in one block, the stage, laid out as

    host outputs | the flag for failure | written host inputs | table of addresses | other inputs

So one copy goes up before a run, and at most one comes down after it.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.cuda import driver
from rushlight._backends.cuda.kernels import Launch, texts_of
from rushlight._backends.cuda.schedule import GpuScheduler
from rushlight._backends.native.launch import ARENA, CONSTANTS, FIRST_ARGUMENT, Location, aligned
from rushlight._compiler import ir
from rushlight._compiler.executable import Run, run_eagerly
from rushlight._compiler.passes.schedule import EagerCall
from rushlight._core import hardware
from rushlight._core.devices import device
from rushlight._core.hardware import GpuMemory, address_of, memory_of
from rushlight._core.patterns import Substitution
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array

_OFFSET_BITS = 40  # as in prelude.cuh


class _Stage:
    def __init__(
        self, outputs: dict[int, int], written: dict[int, int], read: dict[int, int], slots: int
    ) -> None:
        """Each dict has a number of bytes for each of its slots."""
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


class Program:
    """With `is_replayed` it keeps its memory, and each run of kernels is one CUDA graph."""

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
        self.segments: list[Any] = []
        for kind, group in itertools.groupby(self.plan.launches, type):
            calls: list[Any] = list(group)
            self.segments += calls if kind is EagerCall else [_Kernels(calls, home)]
        self._constants = driver.allocate(len(self.plan.constants), home)
        if self.plan.constants:
            content = np.frombuffer(self.plan.constants, np.uint8)
            with driver.on(home):
                driver.upload(self._constants.pointer.ptr, content.ctypes.data, content.size)
        self._stage: _Stage | None = None
        self._kept: tuple[GpuMemory, GpuMemory] | None = None
        self._lock = threading.Lock()  # the stream keeps runs apart, if each is queued as a whole

    def run(self, arrays: Sequence[Any], run: Run) -> bool:
        """The arrays are the inputs and then the outputs. False if a check on values fails."""
        slots = [None] * FIRST_ARGUMENT + list(arrays)
        stage = self._stage or self._plan_stage(slots, run.sizes)
        self._stage = None if run.sizes.values else stage
        with driver.on(self.home):
            if not self._is_replayed:
                return _Run(self, stage, slots, *self._workspace(stage, run.sizes)).all(run)
            with self._lock:
                self._kept = self._kept or self._workspace(stage, run.sizes)
                return _Run(self, stage, slots, *self._kept).all(run)

    def release_memory(self) -> None:
        with self._lock:
            self._kept = None
            for segment in self.segments:
                if isinstance(segment, _Kernels):
                    segment.graph = None  # it holds the addresses

    def _plan_stage(self, slots: list[Any], values: Substitution) -> _Stage:
        def on_host(sizes: dict[int, int]) -> dict[int, int]:
            bound = {slot: values.number(nbytes) for slot, nbytes in sizes.items()}
            return {slot: n for slot, n in bound.items() if n and memory_of(slots[slot]) is None}

        inputs = on_host(self.input_bytes)
        written = {slot: inputs.pop(slot) for slot in self._written if slot in inputs}
        return _Stage(on_host(self._output_bytes), written, inputs, len(slots) * self._is_replayed)

    def _workspace(self, stage: _Stage, values: Substitution) -> Any:
        is_staged = self._is_replayed or self.plan.can_fail or stage.offsets
        sizes = values.number(self.plan.arena_bytes), stage.size if is_staged else 0
        return tuple(driver.allocate(size, self.home) if size else None for size in sizes)


class _Kernels:
    """Launches that follow one another."""

    def __init__(self, launches: list[Launch], home: device) -> None:
        self.launches, self.can_fail = launches, any(each.can_fail for each in launches)
        self._launchers = [driver.launcher(x.text, 2 + len(x.words), home) for x in launches]
        self.graph: Callable[[], None] | None = None

    def queue(self, header: list[int], bases: Sequence[int], sizes: Substitution) -> None:
        for launch, launcher in zip(self.launches, self._launchers, strict=True):
            words = [x if isinstance(x, int) else _word(bases, x) for x in sizes.of(launch.words)]
            launcher(words[0], [*header, *words])

    def replay(self, header: list[int], bases: Sequence[int], sizes: Substitution) -> None:
        if self.graph is None:
            queue = functools.partial(self.queue, header, bases[:FIRST_ARGUMENT], sizes)
            self.graph = driver.captured(queue)
        self.graph()


def _word(bases: Sequence[int], location: Location) -> int:
    slot, offset = location
    return bases[slot] + offset if slot < len(bases) else ~(slot << _OFFSET_BITS | offset)


class _Run:
    def __init__(
        self, program: Program, stage: _Stage, slots: list[Any], arena: Any, block: Any
    ) -> None:
        self._program, self._stage, self._slots, self._block = program, stage, slots, block
        slots[ARENA], slots[CONSTANTS] = arena, program._constants
        self._bases = [0 if each is None else address_of(each) for each in slots]
        self._header = [0, 0]
        if block is not None:
            self._send(block.pointer.ptr)

    def _send(self, start: int) -> None:
        stage, bases = self._stage, self._bases
        self._copy = np.zeros(stage.size, np.uint8)
        here = self._copy.ctypes.data
        for slot, nbytes in stage.sent.items():
            ctypes.memmove(here + stage.offsets[slot], bases[slot], nbytes)
        self._homes = {slot: bases[slot] for slot in stage.returned}
        for slot, offset in stage.offsets.items():
            bases[slot] = start + offset
        if self._program._is_replayed:
            np.ndarray(len(bases), np.int64, self._copy, stage.table)[:] = bases
        driver.upload(start + stage.flag, here + stage.flag, stage.size - stage.flag)
        self._header = [start + stage.table, (start + stage.flag) * self._program.plan.can_fail]

    def _has_failed(self, first: int, end: int) -> bool:
        """Fetch part of the stage, with the flag in it."""
        start = self._block.pointer.ptr
        driver.download(self._copy.ctypes.data + first, start + first, end - first)
        return bool(self._copy[self._stage.flag])

    def all(self, run: Run) -> bool:
        stage, may_have_failed = self._stage, False
        for segment in self._program.segments:
            if isinstance(segment, _Kernels):
                queue = segment.replay if self._program._is_replayed else segment.queue
                queue(self._header, self._bases, run.sizes)
                may_have_failed |= segment.can_fail
                continue
            if may_have_failed and self._has_failed(stage.flag, stage.flag + 8):
                return False
            if not run_eagerly(segment, self, run):
                return False
            may_have_failed = False
        if (may_have_failed or stage.returned) and self._has_failed(0, stage.table):
            return False
        for slot, nbytes in stage.returned.items():
            ctypes.memmove(self._homes[slot], self._copy.ctypes.data + stage.offsets[slot], nbytes)
        return True

    def _place(self, location: Location, spec: Spec) -> Array:
        slot = location.slot
        memory: Any = self._block if slot in self._stage.offsets else memory_of(self._slots[slot])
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
