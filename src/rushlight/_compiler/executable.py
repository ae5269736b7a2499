"""A recorded graph as built code that can be run on arrays. It knows nothing of guards."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rushlight._backends.arrays import host
from rushlight._backends.arrays.generator import Generator
from rushlight._backends.native.launch import Location
from rushlight._backends.native.toolchain import BuildError
from rushlight._compiler import ir, tuning
from rushlight._compiler.ir.graph import Graph, Number, Window
from rushlight._compiler.passes.lowering import Lowering, Slot
from rushlight._compiler.passes.regroup.regrouping import regrouped, work
from rushlight._compiler.passes.schedule import EagerCall, Schedule
from rushlight._core import hardware
from rushlight._core.generated import Repeats
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import quiet
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.symbolic import UNCOMPUTABLE, Symbolic
from rushlight._core.tensor import Array

NO_SIZES = Substitution(())


class Unbuildable(BuildError):
    """This graph cannot be built, though others can."""


class Timing(NamedTuple):
    label: str
    nanoseconds: float  # in one run
    is_eager: bool = False
    parts: tuple[Timing, ...] = ()


@dataclass(slots=True)
class Run:
    """What one run is given besides its arrays, and what it learns."""

    numbers: Sequence[complex] = ()
    sizes: Substitution = NO_SIZES  # the symbols' values, to which reading a size adds
    received: tuple[Callable[[], Array], ...] = ()  # the receipts of calls that communicate
    repeats: Repeats | None = None  # on the CPU


class Runnable(Protocol):
    """An executable, or several that run in turn."""

    @property
    def parts(self) -> Sequence[Executable]: ...

    def run(
        self, arrays: list[Array], run: Run, outputs: list[Array] | None = None
    ) -> list[Array] | None:
        """Run on arrays that start where the inputs do, and return the outputs.

        If a check on values fails, the result is None and nothing has been written or drawn.
        What other processes had sent by then waits in `state.received` for the next attempt.
        """


class Executable:
    """What the code for the CPU and that for a GPU have in common."""

    plan: Schedule[Any]
    is_new_code: bool

    def __init__(self, graph: Graph, regroups: bool = True) -> None:
        self.symbols = symbols = graph.symbols
        with symbols.guarding_inequality(False) if symbols else contextlib.nullcontext():
            lowering = self._lowering(graph)
            recorded = lowering.lower()
            program = regrouped(recorded) if regroups else recorded
            self.share_of_work = (work(program) + 1) / (work(recorded) + 1)  # after regrouping
            self._build(program, graph)
        self._regrouped_graph = None if program is recorded else graph
        self._table = NumberTable(list(lowering.slots.values()))
        self.output_specs = [spec for _, spec in graph.outputs]
        self.allocate = hardware.allocate if hardware.devices else host.allocate
        self.runs = self.retries = self._skips = 0
        if os.environ.get("RUSHLIGHT_DEBUG", "0") not in ("", "0"):
            listing = graph.listing(Substitution(symbols.hints if symbols else ()))
            print("# The recorded graph", listing, "\n# Its C", sep="\n", file=sys.stderr)
            print(*self._listing(), sep="\n", file=sys.stderr)
        # Only a run that fails has to take its draws back.
        self._generators = generators_of(graph) if self.plan.can_fail else []

    @property
    def parts(self) -> Sequence[Executable]:
        return (self,)

    def _lowering(self, graph: Graph) -> Lowering:
        raise NotImplementedError

    def _build(self, program: ir.Program, graph: Graph) -> None:
        raise NotImplementedError

    def _listing(self) -> list[str]:
        raise NotImplementedError

    def _attempt(self, arrays: list[Array], outputs: list[Array], run: Run) -> bool:
        """False if a check on values fails. The last of the arrays is the table of numbers."""
        raise NotImplementedError

    def timings(self) -> Iterator[Timing]:
        raise NotImplementedError

    @property
    def kept_bytes(self) -> int:
        """The memory that it holds between runs, and shares with no other executable."""
        return 0

    def release_memory(self) -> None:
        """Give that up, until the next run."""

    def run(
        self, arrays: list[Array], run: Run, outputs: list[Array] | None = None
    ) -> list[Array] | None:
        if self._skips and (as_recorded := self._as_recorded_at(run)):
            self._skips -= 1
            return as_recorded.run(arrays, run, outputs)
        if outputs is None:
            outputs = self._new_outputs(run)
        try:
            numbers = self._table.filled(run)
        except UNCOMPUTABLE:  # such as an integer that its dtype cannot hold
            return None
        streams = [each._snapshot() for each in self._generators] if self._generators else []
        received = len(run.received)
        self.runs += 1
        if self._attempt([*arrays, numbers], outputs, run):
            return outputs
        roll_back(self._generators, streams, run, received)
        if self._regrouped_graph is None:
            return None
        self.retries += 1
        as_recorded = self._as_recorded_at(run)
        results = as_recorded.run(arrays, run, outputs) if as_recorded else None
        if (
            results is not None
            and self.retries > tuning.REGROUP_RETRIES
            and 2 * self.retries > self.runs
        ):
            self._skips = self.retries * tuning.REGROUP_RETRIES
        return results

    def _new_outputs(self, run: Run) -> list[Array]:
        specs = map(run.sizes.of, self.output_specs) if self.symbols else self.output_specs
        return list(map(self.allocate, specs))

    def _as_recorded_at(self, run: Run) -> Executable | None:
        try:
            as_recorded = self._as_recorded
        except BuildError:
            return None
        return as_recorded if not self.symbols or self.symbols.admit(run.sizes.values) else None

    @functools.cached_property
    def _as_recorded(self) -> Executable:
        """The graph built without regrouping, for runs in which a regrouped sum is not finite."""
        assert self._regrouped_graph is not None
        return type(self)(self._regrouped_graph, regroups=False)


def generators_of(graph: Graph) -> list[Generator]:
    draws = (call for call in graph.calls() if call.plan.primitive.is_random)
    return list(dict.fromkeys(each.operands[0] for each in draws))


def roll_back(generators: list[Generator], streams: list[Any], run: Run, received: int) -> None:
    """After a failed run: rewind the draws, and keep for the next attempt what it had received."""
    for generator, stream in zip(generators, streams, strict=True):
        generator._restore(stream)
    state.received[:0], run.received = run.received[received:], run.received[:received]


class NumberTable:
    """Packs the numbers that a run is given, and those that follow from its sizes."""

    def __init__(self, slots: list[Slot]) -> None:
        given = [slot for slot in slots if isinstance(slot.source, Number)]
        derived = [slot for slot in slots if isinstance(slot.source, Symbolic)]
        self._positions = [x.source.position for x in given if isinstance(x.source, Number)]
        sources = [slot.source for slot in derived if isinstance(slot.source, Symbolic)]
        self._derive: Callable[..., list[float]] = (
            sources[0].symbols.evaluator(sources) if sources else lambda *sizes: []
        )
        ordered = given + derived
        self._record = np.dtype({
            "names": [f"f{number}" for number in range(len(ordered))],
            "formats": [slot.dtype._numpy for slot in ordered],
            "offsets": [slot.offset for slot in ordered],
        })  # fmt: skip
        self._empty = None if slots else np.empty(0, np.uint8)

    def filled(self, run: Run) -> Array:
        if self._empty is not None:
            return self._empty
        values = *map(run.numbers.__getitem__, self._positions), *self._derive(*run.sizes.values)
        return quiet().run(np.array, values, self._record)


class Places(Protocol):
    """The memory of a run."""

    is_host: bool  # whether `array` never gives a copy, and so can be written to

    def array(self, location: Location, spec: Spec) -> Array: ...

    def store(self, location: Location, spec: Spec, values: Array) -> None: ...


def run_eagerly(step: EagerCall, places: Places, run: Run) -> bool:
    """False if the primitive's check on values fails."""
    plan, arrays = run.sizes.of(step.op.plan), []
    result, *inputs = run.sizes.of([step.result, *step.inputs])
    for operand, spec in zip(step.op.operands, plan.operands, strict=True):
        if operand is ... or isinstance(operand, Window):
            operand = places.array(inputs.pop(0) if operand is ... else result, spec)
        elif isinstance(operand, Number):
            operand = run.numbers[operand.position]
        arrays.append(run.sizes.number(operand))
    if plan.primitive.fills and places.is_host:
        quiet().run(plan.kernel, *arrays, out=places.array(result, plan.spec))
        return True
    try:
        values = quiet().run(plan.kernel, *arrays)
    except Exception as error:
        if not plan.primitive.can_fail:
            raise
        if plan.primitive.communicates:
            run.received += (plan.primitive.receipt(error),)
        return False
    places.store(result, plan.spec, values)
    if plan.primitive.communicates:
        run.received += (plan.primitive.receipt(hardware.on_host(values)),)
    return True
