"""Partitions a graph that learns sizes on the way, as `nonzero` makes it do, and runs the parts.

    m = x > 0; n = size(sum(m)); y = x[m] * 2   ->   part 1: m, sum(m) | read n | part 2: y

The parts are built apart. So no pass has to know when a symbol gets its value, and each part lays
out its memory when its sizes are known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._compiler.executable import Executable, Run, generators_of, roll_back
from rushlight._compiler.ir.graph import (
    Call,
    Constant,
    Graph,
    GraphBuilder,
    Input,
    SizeRead,
    Store,
    Value,
    Window,
    binds_a_symbol,
    windows_of,
)
from rushlight._core import hardware
from rushlight._core.patterns import Substitution
from rushlight._core.tensor import Array
from rushlight._primitives import copies


class _Part(NamedTuple):
    executable: Executable
    inputs: list[Value]
    outputs: list[Value]
    size: Window | None  # which it ends by reading
    dying: list[Value]  # which no later part needs


def _keeps_its_place(value: Value) -> bool:
    if not isinstance(value, Call):
        return isinstance(value, SizeRead)
    primitive = value.plan.primitive
    return primitive.is_random or primitive.communicates or primitive is copies.check_values


def _stretches(graph: Graph) -> list[list[Value]]:
    """The values of each part. Each goes as late as it can, so that the last holds most of them."""
    last = part = sum(map(binds_a_symbol, graph.values))
    due: dict[Value | None, int] = {}
    for value in reversed(graph.values):
        part -= binds_a_symbol(value)
        due[value] = part if _keeps_its_place(value) else due.get(value, last)
        for window in windows_of(value):
            due[window.value] = min(due.get(window.value, last), due[value])
    stretches: list[list[Value]] = [[] for _ in range(last + 1)]
    for value in graph.values:
        stretches[due[value]].append(value)
    return stretches


class Partitioned:
    def __init__(self, graph: Graph, build: Callable[[Graph], Executable]) -> None:
        stretches = _stretches(graph)
        self._graph, self._generators = graph, generators_of(graph)
        self._inputs = [value for value in graph.values if isinstance(value, Input)]
        self._parts: list[_Part] = []
        wanted: dict[Value, None] = {}  # by later parts
        for stretch in reversed(stretches):
            copy = _Copy(graph, stretch)
            if stretch is stretches[-1]:
                size, made = None, []
                outputs = [(copy.of(value), spec) for value, spec in graph.outputs]
                finals = [(copy.of(old), copy.of(new)) for old, new in graph.commits.items()]
            else:
                size, finals = windows_of(stretch[-1])[0], []
                made = [
                    x for x in stretch if isinstance(x, Call) and (x in wanted or x is size.value)
                ]
                outputs = [(copy.of(call), call.plan.spec) for call in made]
            part = copy.builder.finish(outputs, finals)  # type: ignore[arg-type]
            dying = [each for each in (*copy.inputs, *made) if each not in wanted]
            self._parts.insert(0, _Part(build(part), copy.inputs, list(made), size, dying))
            wanted |= dict.fromkeys(copy.inputs)

    @property
    def parts(self) -> Sequence[Executable]:
        return [part.executable for part in self._parts]

    def run(
        self, arrays: list[Array], run: Run, outputs: list[Array] | None = None
    ) -> list[Array] | None:
        known: dict[Value | None, Array] = dict(zip(self._inputs, arrays, strict=True))
        streams, symbols = [each._snapshot() for each in self._generators], self._graph.symbols
        assert symbols is not None
        for executable, inputs, made, size, dying in self._parts:
            results = executable.run(
                [known[each] for each in inputs], run, None if size else outputs
            )
            if results is None:
                break
            if size is None:
                return results
            known.update(zip(made, results, strict=True))
            count = hardware.on_host(known[size.value]).item()
            for each in dying:
                del known[each]
            run.sizes = Substitution([*run.sizes.values, count])
            if not symbols.admit(run.sizes.values):
                break
        roll_back(self._generators, streams, run, 0)
        return None


class _Copy:
    """One stretch as a graph of its own. What earlier calls made becomes an input.

    Earlier writes are made again, so that the caller's memory is written only by the last part.
    """

    def __init__(self, graph: Graph, stretch: list[Value]) -> None:
        self.builder = GraphBuilder(graph.symbols)
        self.inputs: list[Value] = []
        self._copies: dict[Value | None, Value] = {}
        for value in stretch:
            if isinstance(value, Call):
                operands = [self._window(x) if isinstance(x, Window) else x for x in value.operands]
                self._copies[value] = self.builder.call(value.plan, operands)
            elif isinstance(value, SizeRead) and not binds_a_symbol(value):
                self.builder.add(SizeRead(self._window(value.source), value.size))

    def _window(self, window: Window) -> Window:
        return window._replace(value=window.value and self.of(window.value))

    def of(self, value: Value) -> Value:
        stores, root = [], value
        while isinstance(root, Store) and root not in self._copies:
            stores.append(root)
            root = root.target.value  # type: ignore[assignment]
        if isinstance(root, Constant):
            self._copies[root] = self._copies.get(root) or self.builder.add(root)
        elif isinstance(root, (Input, Call)) and root not in self._copies:
            nbytes = root.nbytes if isinstance(root, Input) else root.plan.spec.span
            self._copies[root] = self.builder.input(nbytes)
            self.inputs.append(root)
        for store in reversed(stores):
            self._copies[store] = self.builder.add(Store(*map(self._window, windows_of(store))))
        return self._copies[value]
