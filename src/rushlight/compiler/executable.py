"""A recorded graph as built code that can be run on arrays. It knows nothing of guards."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight.arrays import host
from rushlight.compiler import building
from rushlight.compiler.algebra.regrouping import regrouped, work
from rushlight.compiler.codegen import lowering
from rushlight.compiler.codegen.schedule import EagerCall, Schedule, schedule
from rushlight.compiler.graph import Call, Graph, Window
from rushlight.core import devices, dtypes
from rushlight.core.dispatch import quiet
from rushlight.core.spec import Spec, make_spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Array
from rushlight.core.threads import threads
from rushlight.native import runtime
from rushlight.native.launch import (
    ARENA,
    CONSTANTS,
    SPARE,
    Launch,
    Location,
    Settings,
    Table,
    aligned_block,
)
from rushlight.native.toolchain import BuildError

_TIMED_EVERY = 16  # runs, after the first few
_NUMBER = make_spec((), dtypes.float64, devices.CPU)


class Timing(NamedTuple):
    label: str
    nanoseconds: float  # in one run
    is_eager: bool = False
    parts: tuple[Timing, ...] = ()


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

    def run_eagerly(self, step: EagerCall, received: list[Array]) -> None:
        plan, inputs, arrays = step.op.plan, iter(step.inputs), []
        for operand, spec in zip(step.op.operands, plan.operands, strict=True):
            if operand is ... and not isinstance(spec, Spec):
                operand = spec(self.array(next(inputs), _NUMBER).item())
            elif operand is ... or isinstance(operand, Window):
                operand = self.array(next(inputs) if operand is ... else step.result, spec)
            arrays.append(operand)
        self.array(step.result, plan.spec)[...] = result = quiet().run(plan.kernel, *arrays)
        if plan.primitive.communicates:
            received.append(result)


class Executable:
    def __init__(self, graph: Graph, regroups: bool = True) -> None:
        self._runtime, recorded = runtime.load(), lowering.lower(graph)
        program = regrouped(recorded) if regroups else recorded
        self.share_of_work = (work(program) + 1) / (work(recorded) + 1)  # after regrouping
        self._regrouped_graph = None if program is recorded else graph
        plan = schedule(program, graph.input_count, self._runtime.vector_bytes)
        launches = [each for each in plan.launches if isinstance(each, Launch)]
        used = dict.fromkeys(function for each in launches for function in each.functions())
        runtime.prepare(*{function.library for function in used})
        generated = [function for function in used if function.body]
        if os.environ.get("RUSHLIGHT_DEBUG", "0") not in ("", "0"):
            code = (building.definition(f"kernel_{n}", each) for n, each in enumerate(generated))
            print("# The recorded graph", graph, "\n# Its C", *code, sep="\n", file=sys.stderr)
        self.plan, self.is_new_code = plan, building.build(generated)
        self._constants = np.frombuffer(bytes(plan.constants) + b"\0", np.uint8).copy()
        self._arguments = graph.input_count + len(graph.outputs)
        self.output_specs = [spec for _, spec in graph.outputs]
        self._segments = list(_linked(plan))
        self._idle: list[_Workspace] = []
        self.runs = self.retries = self._timed_runs = 0
        draws = [v for v in graph.values if isinstance(v, Call) and v.plan.primitive.is_random]
        # Only a run that fails has to take its draws back.
        self._generators = list(dict.fromkeys(each.operands[0] for each in draws * plan.can_fail))

    @classmethod
    def built_briskly(cls, graph: Graph) -> Executable:
        """A build makes many objects and little garbage, so collecting would only slow it."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return cls(graph)
        finally:
            if was_collecting:
                gc.enable()

    def run(self, arrays: list[Array], outputs: list[Array] | None = None) -> list[Array] | None:
        """Run on arrays that start where the inputs do, and return the outputs.

        If a check on values fails, the result is None and nothing has been written or drawn.
        What other processes had sent by then waits in `state.received` for the next attempt.
        """
        if outputs is None:
            outputs = [host.allocate(spec) for spec in self.output_specs]
        try:
            space = self._idle.pop()
        except IndexError:
            space = None
        if space is None or space.threads != threads.count:
            space = _Workspace(self.plan, self._constants, self._arguments)
        native, streams = self._runtime, [each._snapshot() for each in self._generators]
        native.addresses(arrays + outputs, space.arguments)
        self.runs = runs = self.runs + 1
        if is_timed := runs < _TIMED_EVERY or not runs % _TIMED_EVERY:
            self._timed_runs += 1
        received: list[Array] = []
        for segment in self._segments:
            if isinstance(segment, Table):
                has_failed = native.run(segment.address, space.address, is_timed)
            else:
                has_failed = _fails(space, segment, is_timed, received)
            if has_failed:
                for generator, stream in zip(self._generators, streams, strict=True):
                    generator._restore(stream)
                state.received[:0] = received
                self._idle.append(space)
                return self._run_as_recorded(arrays, outputs) if self._regrouped_graph else None
        self._idle.append(space)
        return outputs

    def _run_as_recorded(self, arrays: list[Array], outputs: list[Array]) -> list[Array] | None:
        self.retries += 1
        try:
            return self._as_recorded.run(arrays, outputs)
        except BuildError:
            return None

    @functools.cached_property
    def _as_recorded(self) -> Executable:
        """For the runs in which a regrouped sum is not finite."""
        assert self._regrouped_graph is not None
        return Executable(self._regrouped_graph, regroups=False)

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


def _fails(space: _Workspace, step: EagerCall, is_timed: bool, received: list[Array]) -> bool:
    began = time.perf_counter_ns()
    try:
        space.run_eagerly(step, received)
    except Exception:
        if step.op.plan.primitive.can_fail:
            return True
        raise
    step.nanoseconds += is_timed * (time.perf_counter_ns() - began)
    return False
