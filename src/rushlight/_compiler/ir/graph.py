"""What a call did to tensors: a flat list of values, each made once and never changed.

A value is the contents of one storage at one moment. Views leave no trace but the windows through
which values are read, and a write makes a new value.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight.core.devices import device
from rushlight.core.primitive import Plan
from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array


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
    """A Python number that may change between runs. The inputs hold it in float64 and float32."""

    tables: tuple[Input, Input]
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


Value = Input | Constant | Call | Store


@dataclass
class Graph:
    values: list[Value] = field(default_factory=list)
    input_count: int = 0
    outputs: list[tuple[Value, Spec]] = field(default_factory=list)  # each gets new memory
    commits: dict[Input, Value] = field(default_factory=dict)  # final values of written inputs

    def devices(self) -> set[device]:
        specs = [value.target.spec for value in self.values if isinstance(value, Store)]
        specs += [value.spec for value in self.values if isinstance(value, Constant)]
        for plan in {value.plan for value in self.values if isinstance(value, Call)}:
            specs += [plan.spec, *(each for each in plan.operands if isinstance(each, Spec))]
        return {spec.device for spec in specs}

    def __str__(self) -> str:
        names: dict[Value | None, str] = {value: f"%{n}" for n, value in enumerate(self.values)}

        def show(item: Any) -> str:
            if isinstance(item, Number):
                return f"number {item.position}"
            if not isinstance(item, Window):
                is_plain = isinstance(item, (int, float, complex))
                return repr(item) if is_plain else type(item).__name__
            strides = "" if item.spec.is_contiguous else f" strides {item.spec.strides}"
            offset = f"+{item.offset}" if item.offset else ""
            return f"{names.get(item.value, '')}{offset}:{item.spec}{strides}"

        def describe(value: Value) -> str:
            match value:
                case Input(index, nbytes):
                    return f"input {index}, {nbytes} bytes"
                case Constant(array, spec):
                    return f"constant {spec} #{hash(array.tobytes()) & 0xFFFFFFFF:08x}"
                case Store(target, source):
                    return f"store({show(target)}, {show(source)})"
                case Call(plan, operands):
                    arguments = ", ".join([*map(show, operands), *map(repr, plan.params)])
                    return f"{plan.primitive}({arguments}) -> {plan.spec}"

        lines = [f"{names[value]} = {describe(value)}" for value in self.values]
        lines += [f"write {names[new]} to input {old.index}" for old, new in self.commits.items()]
        return "\n".join([*lines, "return " + ", ".join(names[value] for value, _ in self.outputs)])
