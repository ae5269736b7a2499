"""A kernel: typed statements over pointers and sizes, which each back end prints."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rushlight._backends.native.launch import Location
from rushlight._compiler.ir.nodes import Map, Node, Ref
from rushlight._core import dtypes
from rushlight._core.scalars import (
    INDEX,
    Expression,
    Operand,
    Pointer,
    Type,
    Variable,
    cast,
    select,
)


class Hint(enum.Enum):
    """What the compiler of the printed text may do with a loop."""

    NONE = enum.auto()
    INDEPENDENT = enum.auto()  # no iteration reads what another writes
    ROLLED = enum.auto()
    UNROLLED = enum.auto()
    FLATTENED = enum.auto()  # unrolled all the way


@dataclass(frozen=True, slots=True, eq=False)
class Let:
    variable: Variable
    value: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Array:
    """Room for `length` elements, which are one thread's own."""

    variable: Variable
    length: int


@dataclass(frozen=True, slots=True, eq=False)
class Assign:
    target: Expression
    value: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Do:
    """An operation that is run for its effect."""

    value: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    variable: Variable
    start: Expression
    stop: Expression
    step: Expression
    hint: Hint
    body: list[Statement] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class If:
    condition: Expression
    body: list[Statement] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Fail:
    """Report that a check on values has failed. On the CPU that ends the kernel."""


Statement = Let | Array | Assign | Do | Loop | If | Fail


def place_of(ref: Ref, locations: Mapping[Node, Location]) -> Location:
    slot, offset = locations[ref.node]
    return Location(slot, offset + ref.offset * ref.dtype.itemsize)


class Kernel:
    """It is built statement by statement. Addresses and changing sizes are its parameters, so
    calls on other operands share its code.
    """

    def __init__(self, locations: Mapping[Node, Location]) -> None:
        self.locations = locations
        self.pointers: list[tuple[Variable, Location]] = []
        self.sizes: list[tuple[Variable, int]] = []
        self.body: list[Statement] = []
        self.can_fail = self.has_loops = False
        self._open, self._variables = self.body, 0

    def pointer(self, place: Ref | Location, element: Type | None = None) -> Variable:
        if isinstance(place, Ref):
            element, place = element or place.dtype, place_of(place, self.locations)
        assert element is not None
        variable = Variable(Pointer(element), f"p{len(self.pointers)}")
        self.pointers.append((variable, place))
        return variable

    def parameter(self, value: int, kind: Type = INDEX) -> Variable:
        self.sizes.append((variable := Variable(kind, f"n{len(self.sizes)}"), value))
        return variable

    def size(self, value: int) -> Expression:
        """A literal, or a parameter if it is symbolic."""
        if type(value) is int:
            return cast(value, INDEX)
        known = [variable for variable, each in self.sizes if each is value]
        return known[0] if known else self.parameter(value)

    def stride(self, value: int) -> Expression:
        return self.size(value)

    def offset(self, positions: Sequence[Expression], strides: Sequence[int]) -> Expression:
        terms = [
            position if type(stride) is int and stride == 1 else position * self.stride(stride)
            for position, stride in zip(positions, strides, strict=False)
            if type(stride) is not int or stride
        ]
        return sum(terms[1:], terms[0]) if terms else cast(0, INDEX)

    def _variable(self, kind: Type, letter: str) -> Variable:
        self._variables += 1
        return Variable(kind, f"{letter}{self._variables}")

    def add(self, statement: Statement) -> None:
        self._open.append(statement)

    def let(self, value: Operand, kind: Type | None = None) -> Variable:
        """A new variable, which may be assigned to later."""
        typed = value if isinstance(value, Expression) and not kind else cast(value, kind or INDEX)
        self.add(Let(variable := self._variable(typed.type, "v"), typed))
        return variable

    def array(self, element: Type, length: int) -> Variable:
        self.add(Array(variable := self._variable(Pointer(element), "t"), length))
        return variable

    def assign(self, target: Expression, value: Operand) -> None:
        self.add(Assign(target, cast(value, target.type)))

    def fail_if(self, condition: Expression) -> None:
        self.add(If(condition, [Fail()]))
        self.can_fail = True

    @contextlib.contextmanager
    def _inside(self, statement: Loop | If) -> Iterator[None]:
        self.add(statement)
        outer, self._open = self._open, statement.body
        yield
        self._open = outer

    def when(self, condition: Expression) -> contextlib.AbstractContextManager[None]:
        return self._inside(If(condition))

    @contextlib.contextmanager
    def loop(
        self,
        stop: Expression | int,
        start: Expression | int = 0,
        step: Expression | int = 1,
        hint: Hint = Hint.NONE,
    ) -> Iterator[Variable]:
        first, end, by = (
            x if isinstance(x, Expression) else self.size(x) for x in (start, stop, step)
        )
        variable, self.has_loops = self._variable(INDEX, "i"), True
        with self._inside(Loop(variable, first, end, by, hint)):
            yield variable

    def vector_loop(self, stop: Expression | int) -> contextlib.AbstractContextManager[Variable]:
        return self.loop(stop, hint=Hint.INDEPENDENT)

    def require_below(self, position: Variable, limit: Expression) -> None:
        self.fail_if((position < 0) | (position >= limit))

    def shift(
        self, indices: Sequence[Expression], axes: Sequence[tuple[int, int]], wraps: bool
    ) -> Expression:
        """How many elements indices move along (size, stride) axes. One out of range fails."""
        positions = []
        for index, (size, _) in zip(indices, axes, strict=True):
            at, limit = self.let(index, dtypes.int64), cast(self.size(size), dtypes.int64)
            if wraps:
                self.assign(at, select(at < 0, at + limit, at))
            self.require_below(at, limit)
            positions.append(cast(at, INDEX))
        return self.offset(positions, [stride for _, stride in axes])

    def apply(self, op: Map, operands: Sequence[Expression], result: Type) -> Variable:
        typed = [x if at < op.conditions else cast(x, op.dtype) for at, x in enumerate(operands)]
        return self.let(op.formula.function(*typed), result)
