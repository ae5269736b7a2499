"""Turns a segment's log into the graph that a recorder would have made of the same calls."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rushlight._compiler.capture.deferred.segment import Code, Entry, Segment, operands_of, split
from rushlight._compiler.ir.graph import Call, Graph, Input, Number, Store, Value, Window
from rushlight._compiler.passes.decomposition import sketch
from rushlight.core.primitive import Plan
from rushlight.core.spec import Spec
from rushlight.primitives import copies

_MAX_LITERAL = 64
_FILLS = (copies.full, copies.full_like, copies.copy)


class Translation:
    """The graph's inputs are the numbers in float64 and in float32, and then `inputs`.

    Numbers stay out of the graph, but for two assumptions that passes gain much from: that a small
    whole number keeps its value, and that two calls which were the same stay so. Both must have
    held for `earlier` as well, and neither is made of a `fickle` number.
    """

    def __init__(
        self,
        segment: Segment,
        outputs: Collection[int],
        earlier: dict[int, Any],
        fickle: Collection[int],
    ) -> None:
        self._segment, self._earlier, self._fickle = segment, earlier, fickle
        self.inputs: list[int] = []
        self.numbers: list[int] = []
        self.literals: dict[int, Any] = {}
        self.twins: dict[int, int] = {}  # a number, and an earlier one that it must equal
        self._tables = Input(0, 0), Input(1, 0)
        self.graph = Graph(list(self._tables))
        self._origins: dict[int, Input] = {}
        self._values: dict[int, Value] = {}
        self._calls: dict[Any, tuple[Value, list[int]]] = {}
        specs = {entry[0]: entry[1].spec for entry in segment.calls}
        for entry in segment.calls:
            self._add(entry)
        self.outputs = [serial for serial in sorted(outputs) if serial in specs]
        self.graph.outputs = [(self._values[each], specs[each]) for each in self.outputs]
        self.graph.input_count = len(self._tables) + len(self.inputs)
        self._tables[0].nbytes, self._tables[1].nbytes = (n * len(self.numbers) for n in (8, 4))
        for serial, origin in self._origins.items():
            if self._values[serial] is not origin:
                self.graph.commits[origin] = self._values[serial]

    def _window(self, code: Code, spec: Spec) -> Window:
        serial, offset = split(code)
        if serial not in self._values:
            origin = Input(len(self._tables) + len(self.inputs), 0)
            self._values[serial] = self._origins[serial] = origin
            self.inputs.append(serial)
            self.graph.values.append(origin)
        if (origin := self._origins.get(serial)) is not None:  # type: ignore[assignment]
            origin.nbytes = max(origin.nbytes, offset + spec.span)
        return Window(self._values[serial], offset, spec)

    def _number(self, serial: int, plan: Plan) -> Any:
        value = self._segment.numbers[serial]
        is_whole = not isinstance(value, float) or (plan.primitive in _FILLS and value in (0, 1))
        is_steady = serial not in self._fickle and self._earlier.get(serial) == value
        self.numbers.append(serial)
        if is_whole and is_steady and abs(value) <= _MAX_LITERAL:
            return self.literals.setdefault(serial, value)
        return Number(self._tables, len(self.numbers) - 1, type(value))

    def _add(self, entry: Entry) -> None:
        serial, plan = entry[:2]
        operands, key, numbers = [], [plan], []
        for code, spec in zip(operands_of(entry), plan.operands, strict=True):
            if isinstance(spec, Spec):
                operands.append(self._window(code, spec))
                key.append(operands[-1])
            else:
                operands.append(self._number(code, plan))
                values = repr(self._segment.numbers[code]), self._earlier.get(code)
                key.append(code if code in self._fickle else values)
                numbers.append(code)
        if (found := self._calls.get(tuple(key))) is None:
            found = self._calls[tuple(key)] = self._call(plan, operands), numbers
        else:
            self.twins.update(zip(numbers, found[1], strict=True))
        if serial >= 0:
            self._values[serial] = found[0]
        else:
            store = Store(self._window(*entry[-3:-1]), Window(found[0], 0, plan.spec))
            self._values[split(entry[-3])[0]] = store
            self.graph.values.append(store)

    def _call(self, plan: Plan, operands: list[Any]) -> Value:
        if plan.primitive.decompose is None or any(isinstance(x, Number) for x in operands):
            self.graph.values.append(call := Call(plan, tuple(operands)))
            return call
        self.graph.values += sketch(plan, operands)
        return self.graph.values[-1]
