"""Turns a segment's log into the graph that a recorder would have made of the same calls."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping

from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.log import (
    Code,
    Entry,
    operands_of,
    split,
    written_by,
)
from rushlight._compiler.ir.graph import GraphBuilder, Input, Number, Store, Value, Window
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbols, hint
from rushlight._primitives import copies

_FILLS = (copies.full, copies.full_like, copies.copy)


class NumberHistory:
    """The numbers of the last two segments with one signature, and those known to vary."""

    def __init__(self) -> None:
        self.latest: Mapping[int, float] = {}
        self.earlier: Mapping[int, float] = {}
        self.varying: set[int] = set()

    def note(self, numbers: Mapping[int, float]) -> None:
        self.earlier, self.latest = self.latest, numbers


class Translation:
    """A segment's graph.

    Numbers stay out of it, but for assumptions that passes gain much from: that a small whole
    number keeps its value, that two calls which were the same stay so, and that large calls of one
    plan which shared a number, as the passes through an activation do, go on sharing it. Each must
    have held in the earlier segment as well, and none is made of a number known to vary.
    """

    def __init__(
        self,
        log: Iterable[Entry],
        outputs: Collection[int],
        history: NumberHistory,
        symbols: Symbols | None,
    ) -> None:
        self._history, self._builder = history, GraphBuilder(symbols)
        self.inputs: dict[int, Input] = {}
        self.numbers: list[int] = []  # those that each run is given
        self.literals: dict[int, float] = {}
        self.equals: dict[int, int] = {}  # a number, and an earlier one that it must equal
        self._values: dict[int, Value] = {}
        self._specs: dict[int, Spec] = {}
        self._calls: dict[Hashable, tuple[Value, list[int]]] = {}
        self._shared: dict[Hashable, tuple[Number, int]] = {}  # and the serial that gives each
        for entry in log:
            self._add(entry)
        self.outputs = sorted(self._specs.keys() & outputs)
        self.graph = self._builder.finish(
            [(self._values[serial], self._specs[serial]) for serial in self.outputs],
            [(origin, self._values[serial]) for serial, origin in self.inputs.items()],
        )

    def _window(self, code: Code, spec: Spec) -> Window:
        if not spec.numel:
            return Window(None, 0, spec)
        serial, offset = split(code)
        if serial not in self._values:
            self._values[serial] = self.inputs[serial] = self._builder.input(0)
        if (origin := self.inputs.get(serial)) is not None:
            origin.nbytes = max(origin.nbytes, offset + spec.span)
        return Window(self._values[serial], offset, spec)

    def _number(self, serial: int, plan: Plan) -> float | Number:
        history, value = self._history, self._history.latest[serial]
        is_whole = not isinstance(value, float) or (plan.primitive in _FILLS and value in (0, 1))
        is_steady = serial not in history.varying and history.earlier.get(serial) == value
        if is_whole and is_steady and abs(value) <= tuning.MAX_LITERAL:
            return self.literals.setdefault(serial, value)
        is_shared = is_steady and hint(plan.spec.numel) >= tuning.MIN_SHARING_ELEMENTS
        if (key := (plan, repr(value)) if is_shared else serial) in self._shared:
            self.equals[serial] = self._shared[key][1]
        else:
            self.numbers.append(serial)
            self._shared[key] = self._builder.number(type(value)), serial
        return self._shared[key][0]

    def _add(self, entry: Entry) -> None:
        (serial, plan), history = entry[:2], self._history
        operands, key, numbers = list[object](), [plan], []
        for code, spec in zip(operands_of(entry), plan.operands, strict=True):
            if isinstance(spec, Spec):
                operands.append(self._window(code, spec))
                key.append(operands[-1])
            else:
                operands.append(self._number(code, plan))
                values = repr(history.latest[code]), history.earlier.get(code)
                key.append(code if code in history.varying else values)
                numbers.append(code)
        if (found := self._calls.get(tuple(key))) is None:
            found = self._calls[tuple(key)] = self._builder.call(plan, operands), numbers
        else:
            self.equals.update(zip(numbers, found[1], strict=True))
        if serial >= 0:
            self._values[serial], self._specs[serial] = found[0], plan.spec
        else:
            store = Store(self._window(*entry[-1][:2]), Window(found[0], 0, plan.spec))
            self._values[written_by(entry)] = self._builder.add(store)
