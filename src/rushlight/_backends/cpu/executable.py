"""A recorded graph as C that runs on the pool of threads, and the choice between that and a GPU."""

from __future__ import annotations

import ctypes
import gc
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._backends.cpu import building
from rushlight._backends.cpu.schedule import EagerCall, Schedule, schedule
from rushlight._backends.native import runtime
from rushlight._backends.native.launch import (
    ARENA,
    CONSTANTS,
    SPARE,
    Launch,
    Location,
    Settings,
    Table,
    aligned_block,
)
from rushlight._compiler import ir
from rushlight._compiler.executable import Executable, Timing, run_eagerly
from rushlight._compiler.ir.graph import Graph
from rushlight._compiler.passes.lowering import Lowering
from rushlight.arrays import host
from rushlight.core import hardware
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array
from rushlight.core.threads import threads

_TIMED_EVERY = 16  # runs, after the first few


def executable_for(graph: Graph) -> Executable:
    """A build makes many objects and little garbage, so collecting would only slow it."""
    is_for_gpu = hardware.devices and hardware.devices & graph.devices()
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return (hardware.backend.GpuExecutable if is_for_gpu else CpuExecutable)(graph)
    finally:
        if was_collecting:
            gc.enable()


class _Workspace(Settings):
    """The memory that one run needs. Runs on different Python threads each get their own."""

    def __init__(self, plan: Schedule, constants: Array, arguments: int) -> None:
        launches = [each for each in plan.launches if isinstance(each, Launch)]
        scratch_bytes = max((each.scratch_bytes for each in launches), default=0)
        super().__init__(threads.count, scratch_bytes, arguments)
        self._arena, self[ARENA] = aligned_block(plan.arena_bytes)
        self._spare, self[SPARE] = aligned_block(max((x.spare_bytes for x in launches), default=0))
        self[CONSTANTS] = constants.ctypes.data

    def array(self, location: Location, spec: Spec) -> Array:
        if not spec.numel:
            return host.allocate(spec.fresh())
        block: Any = (ctypes.c_char * spec.span).from_address(self[location.slot] + location.offset)
        return np.ndarray(spec.shape, spec.dtype._numpy, block, 0, spec.byte_strides)

    def store(self, location: Location, spec: Spec, values: Array) -> None:
        self.array(location, spec)[...] = values


class CpuExecutable(Executable):
    def _lowered(self, graph: Graph) -> ir.Program:
        self._runtime = runtime.load()
        return Lowering().lower(graph)

    def _build(self, program: ir.Program, graph: Graph) -> None:
        plan = self.plan = schedule(program, graph.input_count, self._runtime.vector_bytes)
        launches = [each for each in plan.launches if isinstance(each, Launch)]
        used = dict.fromkeys(function for each in launches for function in each.functions())
        runtime.prepare(*{function.library for function in used})
        self._generated = [function for function in used if function.body]
        self.is_new_code = building.build(self._generated)
        self._constants = np.frombuffer(bytes(plan.constants) + b"\0", np.uint8).copy()
        self._arguments = graph.input_count + len(graph.outputs)
        self._segments = list(_linked(plan))
        self._idle: list[_Workspace] = []
        self._timed_runs = 0

    def _listing(self) -> list[str]:
        return [building.definition(f"kernel_{n}", x) for n, x in enumerate(self._generated)]

    def _attempt(self, arrays: list[Array], outputs: list[Array], received: list[Array]) -> bool:
        try:
            space = self._idle.pop()
        except IndexError:
            space = None
        if space is None or space.threads != threads.count:
            space = _Workspace(self.plan, self._constants, self._arguments)
        native, has_failed = self._runtime, False
        native.addresses(arrays + outputs, space.arguments)
        if is_timed := self.runs < _TIMED_EVERY or not self.runs % _TIMED_EVERY:
            self._timed_runs += 1
        for segment in self._segments:
            if isinstance(segment, Table):
                has_failed = native.run(segment.address, space.address, is_timed)
            else:
                began = time.perf_counter_ns()
                has_failed = not run_eagerly(segment, space, received)
                segment.nanoseconds += is_timed * (time.perf_counter_ns() - began)
            if has_failed:
                break
        self._idle.append(space)
        return not has_failed

    def release_memory(self) -> None:
        self._idle.clear()

    def timings(self) -> Iterator[Timing]:
        """Each launch's mean time. Its parts were timed on one tile, and share that time."""
        runs = max(self._timed_runs, 1)
        for segment in self._segments:
            if isinstance(segment, EagerCall):
                yield Timing(segment.label, segment.nanoseconds / runs, is_eager=True)
                continue
            for launch in segment.launches:
                mean = segment.nanoseconds(launch) / runs
                sampled = [(part.label, segment.nanoseconds(part)) for part in launch.parts()]
                scale = mean / max(sum(spent for _, spent in sampled), 1)
                parts = tuple(Timing(label, spent * scale) for label, spent in sampled)
                yield Timing(launch.label, mean, parts=parts)


def _linked(plan: Schedule) -> Iterator[Table | EagerCall]:
    """Consecutive launches become one table, which one C call runs."""
    for kind, group in itertools.groupby(plan.launches, type):
        calls: list[Any] = list(group)
        yield from [Table(calls, building.address_of)] if kind is Launch else calls
