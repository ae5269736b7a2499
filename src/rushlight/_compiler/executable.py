"""A recorded graph as built code that can be run on arrays. It knows nothing of guards."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from rushlight._backends.cpu.schedule import EagerCall, Schedule
from rushlight._backends.native.launch import Location
from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler import ir
from rushlight._compiler.ir.graph import Call, Graph, Window
from rushlight._compiler.passes.regroup.regrouping import regrouped, work
from rushlight.arrays import host
from rushlight.core import devices, dtypes, hardware
from rushlight.core.dispatch import quiet
from rushlight.core.spec import Spec, make_spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Array

_NUMBER = make_spec((), dtypes.float64, devices.CPU)


class Unbuildable(BuildError):
    """This graph cannot be built, though others can."""


class Timing(NamedTuple):
    label: str
    nanoseconds: float  # in one run
    is_eager: bool = False
    parts: tuple[Timing, ...] = ()


class Executable:
    """What the code for the CPU and that for a GPU have in common."""

    plan: Schedule
    is_new_code: bool

    def __init__(self, graph: Graph, regroups: bool = True) -> None:
        recorded = self._lowered(graph)
        program = regrouped(recorded) if regroups else recorded
        self.share_of_work = (work(program) + 1) / (work(recorded) + 1)  # after regrouping
        self._regrouped_graph = None if program is recorded else graph
        self.output_specs = [spec for _, spec in graph.outputs]
        self._allocate = hardware.allocate if hardware.devices else host.allocate
        self.runs = self.retries = 0
        self._build(program, graph)
        if os.environ.get("RUSHLIGHT_DEBUG", "0") not in ("", "0"):
            code = self._listing()
            print("# The recorded graph", graph, "\n# Its C", *code, sep="\n", file=sys.stderr)
        draws = [v for v in graph.values if isinstance(v, Call) and v.plan.primitive.is_random]
        # Only a run that fails has to take its draws back.
        self._generators = list(dict.fromkeys(x.operands[0] for x in draws * self.plan.can_fail))

    def _lowered(self, graph: Graph) -> ir.Program:
        raise NotImplementedError

    def _build(self, program: ir.Program, graph: Graph) -> None:
        raise NotImplementedError

    def _listing(self) -> list[str]:
        raise NotImplementedError

    def _attempt(self, arrays: list[Array], outputs: list[Array], received: list[Array]) -> bool:
        """False if a check on values fails."""
        raise NotImplementedError

    def timings(self) -> Iterator[Timing]:
        raise NotImplementedError

    def release_memory(self) -> None:
        """Give up the space for values in between, until the next run."""
        raise NotImplementedError

    def run(self, arrays: list[Array], outputs: list[Array] | None = None) -> list[Array] | None:
        """Run on arrays that start where the inputs do, and return the outputs.

        If a check on values fails, the result is None and nothing has been written or drawn.
        What other processes had sent by then waits in `state.received` for the next attempt.
        """
        if outputs is None:
            outputs = list(map(self._allocate, self.output_specs))
        streams, received = [each._snapshot() for each in self._generators], list[Array]()
        self.runs += 1
        if self._attempt(arrays, outputs, received):
            return outputs
        for generator, stream in zip(self._generators, streams, strict=True):
            generator._restore(stream)
        state.received[:0] = received
        return self._run_as_recorded(arrays, outputs) if self._regrouped_graph else None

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
        return type(self)(self._regrouped_graph, regroups=False)


class Places(Protocol):
    """The memory of a run."""

    def array(self, location: Location, spec: Spec) -> Array: ...
    def store(self, location: Location, spec: Spec, values: Array) -> None: ...


def run_eagerly(step: EagerCall, places: Places, received: list[Array]) -> bool:
    """False if the primitive's check on values fails."""
    plan, inputs, arrays = step.op.plan, iter(step.inputs), []
    for operand, spec in zip(step.op.operands, plan.operands, strict=True):
        if operand is ... and not isinstance(spec, Spec):
            operand = spec(places.array(next(inputs), _NUMBER).item())
        elif operand is ... or isinstance(operand, Window):
            operand = places.array(next(inputs) if operand is ... else step.result, spec)
        arrays.append(operand)
    try:
        result = quiet().run(plan.kernel, *arrays)
    except Exception:
        if plan.primitive.can_fail:
            return False
        raise
    places.store(step.result, plan.spec, result)
    if plan.primitive.communicates:
        received.append(hardware.on_host(result))
    return True
