"""A recorded graph as C that runs on the pool of threads."""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.arrays import host
from rushlight._backends.common import segments
from rushlight._backends.cpu import building
from rushlight._backends.cpu.schedule import schedule
from rushlight._backends.native import launch, runtime
from rushlight._backends.native.launch import Launch, LaunchTable, Location
from rushlight._backends.tuning import ARENA_HEADROOM, LARGE_ARENA, SMALL_RUNS, TIMED_EVERY
from rushlight._compiler import ir
from rushlight._compiler.executable import Executable, Run, Timing, run_eagerly
from rushlight._compiler.ir.graph import Graph
from rushlight._compiler.passes.lowering import Lowering
from rushlight._compiler.passes.schedule import EagerCall, Schedule
from rushlight._core.generated import Repeats
from rushlight._core.spec import Spec
from rushlight._core.symbolic import computed
from rushlight._core.tensor import Array
from rushlight._core.threads import threads


class _BufferSizes(NamedTuple):
    arena_bytes: int
    workspace_bytes: int
    scratch_bytes: int  # for each thread
    arguments: int


class _Buffers(launch.RunContext):
    """The memory for intermediate values. All executables share it, one run at a time."""

    is_host = True

    def __init__(self, capacity: _BufferSizes) -> None:
        super().__init__(threads.count, capacity.scratch_bytes, capacity.arguments)
        self.capacity = capacity
        self.last_user: object = None  # the needs for which it was last set up
        self.small_runs = 0
        self._arena, self[launch.ARENA] = launch.aligned_block(capacity.arena_bytes)
        self._workspace, self[launch.WORKSPACE] = launch.aligned_block(capacity.workspace_bytes)

    def array(self, location: Location, spec: Spec) -> Array:
        if not spec.numel:
            return host.allocate(spec.fresh())
        block: Any = (ctypes.c_char * spec.span).from_address(self[location.slot] + location.offset)
        return np.ndarray(spec.shape, spec.numpy, block, 0, spec.byte_strides)

    def store(self, location: Location, spec: Spec, values: Array) -> None:
        self.array(location, spec)[...] = values


_idle: list[_Buffers] = []


def _buffers_for(needs: _BufferSizes, constants: int) -> _Buffers:
    try:
        buffers = _idle.pop()
    except IndexError:
        buffers = _Buffers(needs)
    if buffers.capacity.arena_bytes > LARGE_ARENA:
        is_small = 4 * needs.arena_bytes < buffers.capacity.arena_bytes
        buffers.small_runs = buffers.small_runs + 1 if is_small else 0
        if buffers.small_runs > SMALL_RUNS:
            buffers = _Buffers(needs)
    if buffers.last_user is needs and buffers.threads == threads.count:
        return buffers
    if buffers.threads != threads.count or not all(map(int.__le__, needs, buffers.capacity)):
        pairs = zip(needs, buffers.capacity, strict=True)
        grown = [
            capacity if need <= capacity else int(need * ARENA_HEADROOM) for need, capacity in pairs
        ]
        del buffers  # so that the two are never held at once
        buffers = _Buffers(_BufferSizes(*grown))
    buffers.last_user, buffers[launch.CONSTANTS] = needs, constants
    return buffers


class _LinkedSchedule:
    """The launches, with each stretch between eager calls as one table that one C call runs."""

    def __init__(self, plan: Schedule[Launch], needs: _BufferSizes) -> None:
        self.segments = segments(plan.launches, lambda run: LaunchTable(run, building.address_of))
        self.needs = needs
        self.sizes: object = ()  # those that the tables were last filled in for
        tables = [each for each in self.segments if isinstance(each, LaunchTable) and each.symbolic]
        numbers: dict[int, int] = {}
        self._positions = [
            (
                table,
                np.array([numbers.setdefault(x, len(numbers)) for x in table.symbolic], np.intp),
            )
            for table in tables
        ]
        self.numbers = [*numbers, *needs]

    def fill(self, values: list[int]) -> None:
        array = np.array(values, np.int64)
        for table, positions in self._positions:
            table.fill(array[positions])
        self.needs = _BufferSizes(*values[-len(self.needs) :])


class CpuExecutable(Executable):
    plan: Schedule[Launch]

    def _lowering(self, graph: Graph) -> Lowering:
        self._runtime = runtime.load()
        return Lowering(graph)

    def _build(self, program: ir.Program, graph: Graph) -> None:
        plan = self.plan = schedule(program, graph.input_count + 1, self._runtime.vector_bytes)
        launches = [each for each in plan.launches if isinstance(each, Launch)]
        used = dict.fromkeys(function for each in launches for function in each.functions())
        runtime.prepare(*{function.library for function in used})
        self._generated = [function for function in used if function.body]
        self.is_new_code = building.build(self._generated)
        self._constants = np.frombuffer(bytes(plan.constants) + b"\0", np.uint8).copy()
        self._constants_address = self._constants.ctypes.data
        self._needs = _BufferSizes(
            plan.arena_bytes,
            computed(max, 0, 0, *{each.workspace_bytes: None for each in launches}),
            computed(max, 0, 0, *{each.scratch_bytes: None for each in launches}),
            graph.input_count + 1 + len(graph.outputs),
        )
        self._first = _LinkedSchedule(plan, self._needs)
        self._unused = [self._first]  # runs on different Python threads fill in different tables
        self._evaluate = graph.symbols and graph.symbols.evaluator(self._first.numbers)
        self._timed_runs = 0
        weakref.finalize(self, _idle.clear)  # what is left may need less

    def _listing(self) -> list[str]:
        return [building.definition(f"kernel_{n}", x) for n, x in enumerate(self._generated)]

    def _attempt(self, arrays: list[Array], outputs: list[Array], run: Run) -> bool:
        try:
            linked = self._unused.pop()
        except IndexError:
            linked = _LinkedSchedule(self.plan, self._needs)
        try:
            if self._evaluate and linked.sizes != run.sizes.values:
                linked.sizes = None
                linked.fill(self._evaluate(*run.sizes.values))
                linked.sizes = run.sizes.values
            buffers = _buffers_for(linked.needs, self._constants_address)
            self._runtime.addresses(arrays + outputs, buffers.arguments)
            if run.repeats is None:
                has_passed = self._run_segments(linked, buffers, run)
            else:
                has_passed = self._run_repeatedly(linked, buffers, run.repeats, len(arrays) - 1)
            _idle.append(buffers)
            return has_passed
        finally:
            self._unused.append(linked)

    def _run_segments(self, linked: _LinkedSchedule, buffers: _Buffers, run: Run) -> bool:
        is_due = self.runs < TIMED_EVERY or not self.runs % TIMED_EVERY
        if is_timed := is_due and linked is self._first:
            self._timed_runs += 1
        for segment in linked.segments:
            if isinstance(segment, LaunchTable):
                has_failed = self._runtime.run(segment.address, buffers.address, is_timed)
            else:
                began = time.perf_counter_ns()
                has_failed = not run_eagerly(segment, buffers, run)
                segment.nanoseconds += is_timed * (time.perf_counter_ns() - began)
            if has_failed:
                return False
        return True

    def _run_repeatedly(
        self, linked: _LinkedSchedule, buffers: _Buffers, repeats: Repeats, inputs: int
    ) -> bool:
        (table,), (times, shifts) = linked.segments, repeats
        assert isinstance(table, LaunchTable)
        moves = [*[0] * launch.FIRST_ARGUMENT, *shifts[:inputs], 0, *shifts[inputs:]]  # 0: numbers
        words = (ctypes.c_int64 * len(moves))(*moves)
        are_apart = len(table.launches) == 1 and table.launches[0].is_by_samples
        return not self._runtime.run_repeatedly(
            table.address, buffers.address, words, len(moves), times, are_apart
        )

    def timings(self) -> Iterator[Timing]:
        """Each launch's mean time. Its parts were timed on one tile, and share that time."""
        runs = max(self._timed_runs, 1)
        for segment in self._first.segments:
            if isinstance(segment, EagerCall):
                yield Timing(segment.label, segment.nanoseconds / runs, is_eager=True)
                continue
            for call in segment.launches:
                mean = segment.nanoseconds(call) / runs
                sampled = [(part.label, segment.nanoseconds(part)) for part in call.parts()]
                scale = mean / max(sum(spent for _, spent in sampled), 1)
                parts = tuple(Timing(label, spent * scale) for label, spent in sampled)
                yield Timing(call.label, mean, parts=parts)
