"""What a call did to tensors: a flat list of values, each made once and never changed.

A value is the contents of one storage at one moment. Views leave no trace but the windows through
which values are read, and a write makes a new value.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from rushlight._backends.arrays import host
from rushlight._core import hardware
from rushlight._core.devices import device
from rushlight._core.patterns import Substitution
from rushlight._core.primitive import Plan
from rushlight._core.spec import Spec
from rushlight._core.symbolic import Symbols, is_symbolic
from rushlight._core.tensor import Array
from rushlight._primitives import copies


class Window(NamedTuple):
    """Elements of a value, `offset` bytes in. A window with no elements has no value."""

    value: Value | None
    offset: int
    spec: Spec


@dataclass(eq=False, slots=True)
class Input:
    """Memory that the caller passes."""

    index: int
    nbytes: int


class Number(NamedTuple):
    """A Python number that each run is given, at this position in a list."""

    position: int
    kind: type


@dataclass(eq=False, slots=True)
class Constant:
    """A contiguous array that came from Python."""

    array: Array
    spec: Spec


@dataclass(eq=False, slots=True)
class Call:
    """A primitive's result. An operand is a window, or whatever else the kernel was given."""

    plan: Plan
    operands: tuple[Any, ...]


@dataclass(eq=False, slots=True)
class Store:
    """The value of `target` after the elements of `source` are cast and written there."""

    target: Window
    source: Window


@dataclass(eq=False, slots=True)
class SizeRead:
    """The int64 in the window became a size. A symbol is bound to it, and a number checked."""

    source: Window
    size: int


Value = Input | Constant | Call | Store | SizeRead
V = TypeVar("V", bound=Value)


def binds_a_symbol(value: Value) -> bool:
    return isinstance(value, SizeRead) and is_symbolic(value.size)


def windows_of(value: Value) -> list[Window]:
    match value:
        case Call(_, operands):
            return [each for each in operands if isinstance(each, Window)]
        case Store(target, source):
            return [target, source]
    return [value.source] if isinstance(value, SizeRead) else []


@dataclass
class Graph:
    values: list[Value] = field(default_factory=list)
    input_count: int = 0
    outputs: list[tuple[Value, Spec]] = field(default_factory=list)  # each gets new memory
    commits: dict[Input, Value] = field(default_factory=dict)  # final values of written inputs
    symbols: Symbols | None = None  # if any size is symbolic

    def calls(self) -> list[Call]:
        return [value for value in self.values if isinstance(value, Call)]

    def devices(self) -> set[device]:
        specs = [value.target.spec for value in self.values if isinstance(value, Store)]
        specs += [value.spec for value in self.values if isinstance(value, Constant)]
        for plan in {call.plan for call in self.calls()}:
            specs += [plan.spec, *(each for each in plan.operands if isinstance(each, Spec))]
        return {spec.device for spec in specs}

    def listing(self, sizes: Substitution) -> str:
        """As text, with these values for the symbols."""
        names: dict[Value | None, str] = {value: f"%{n}" for n, value in enumerate(self.values)}

        def show(item: object) -> str:
            if isinstance(item, Number):
                return f"number {item.position}"
            item = sizes.of(item)
            if not isinstance(item, Window):
                is_plain = isinstance(item, (int, float, complex))
                return repr(item) if is_plain else type(item).__name__
            strides = "" if item.spec.is_contiguous else f" strides {item.spec.strides}"
            offset = f"+{item.offset}" if item.offset else ""
            return f"{names.get(item.value, '')}{offset}:{item.spec}{strides}"

        def describe(value: Value) -> str:
            match value:
                case Input(index, nbytes):
                    return f"input {index}, {sizes.of(nbytes)} bytes"
                case Constant(array, spec):
                    return f"constant {spec} #{hash(array.tobytes()) & 0xFFFFFFFF:08x}"
                case Store(target, source):
                    return f"store({show(target)}, {show(source)})"
                case SizeRead(source, size):
                    return f"size({show(source)}) = {sizes.of(size)}"
                case Call(plan, operands):
                    plan = sizes.of(plan)
                    arguments = ", ".join([*map(show, operands), *map(repr, plan.params)])
                    return f"{plan.primitive}({arguments}) -> {plan.spec}"

        lines = [f"{names[value]} = {describe(value)}" for value in self.values]
        lines += [f"write {names[new]} to input {old.index}" for old, new in self.commits.items()]
        return "\n".join([*lines, "return " + ", ".join(names[value] for value, _ in self.outputs)])


class GraphBuilder:
    """Every way of capturing work makes its graph with this."""

    def __init__(self, symbols: Symbols | None = None) -> None:
        self.graph = Graph(symbols=symbols)
        self._numbers = 0

    def add(self, value: V) -> V:
        self.graph.values.append(value)
        return value

    def input(self, nbytes: int) -> Input:
        self.graph.input_count += 1
        return self.add(Input(self.graph.input_count - 1, nbytes))

    def number(self, kind: type) -> Number:
        self._numbers += 1
        return Number(self._numbers - 1, kind)

    def call(self, plan: Plan, operands: Iterable[object]) -> Value:
        listed: tuple[Any, ...] = tuple(operands)
        if plan.primitive is copies.constant:
            values = host.copied(hardware.on_host(listed[0]), plan.spec.hinted or plan.spec)
            return self.add(Constant(values, plan.spec))
        return self.add(Call(plan, listed))

    def finish(
        self, outputs: Iterable[tuple[Value, Spec]], finals: Iterable[tuple[Input, Value]] = ()
    ) -> Graph:
        """`finals` has what each input holds at the end."""
        self.graph.outputs = list(outputs)
        self.graph.commits = {old: new for old, new in finals if new is not old}
        return self.graph
