"""Typed expressions of single numbers, from which every generated kernel is made.

A primitive states its formula once, as a Python function of such expressions. The compiler's passes
ask a `Formula` what it is and what it costs, and each back end has a printer for the expressions.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core import dtypes
from rushlight._core.dtypes import dtype as DType


class Machine(enum.Enum):
    """The types that no tensor has."""

    INDEX = enum.auto()  # a position or a size, which never overflows
    WORD = enum.auto()  # 64 bits without a sign
    NOISE = enum.auto()  # the random bits of one element


class Pointer(NamedTuple):
    element: Type


class Vector(NamedTuple):
    """As many elements as one of the CPU's registers holds."""

    element: DType
    is_vector: bool = True  # which keeps it from being equal to a `Pointer`


Type = DType | Machine | Pointer | Vector
INDEX = Machine.INDEX


@dataclass(frozen=True, slots=True)
class Operation:
    """Its result has the type of its first operand, unless `result` says otherwise."""

    name: str
    is_costly: bool = False  # as an exponential is, beside an addition
    result: Type | None = None
    is_libm: bool = False  # the C library's function, which gives the bits that `math` does

    def __call__(self, *operands: Operand) -> Expression:
        """Python numbers and truth values take the type of the operands beside them."""
        types = [each.type for each in operands if isinstance(each, Expression)]
        common = next(
            (each for each in types if each is not dtypes.bool_), types[0] if types else INDEX
        )
        peer = INDEX if isinstance(common, Pointer) else common
        typed = tuple(_as_operand(each, peer) for each in operands)
        return Apply(self.result or common, self, typed)


def _as_operand(value: Operand, common: Type) -> Expression:
    if isinstance(value, Expression) and (value.type is not dtypes.bool_ or common is INDEX):
        return value
    return cast(value, common)


def _binary(operation: Operation) -> Callable[[Operand, Operand], Expression]:
    return lambda first, second: operation(first, second)


def _reflected(operation: Operation) -> Callable[[Operand, Operand], Expression]:
    return lambda second, first: operation(first, second)


ADD, SUBTRACT, MULTIPLY, DIVIDE, REST = map(Operation, ("+", "-", "*", "/", "%"))
AND, OR, XOR, INVERT, NEGATE, SELECT = map(Operation, ("&", "|", "^", "~", "negate", "select"))
EQUAL, UNEQUAL, LESS, AT_MOST, GREATER, AT_LEAST = (
    Operation(name, result=dtypes.bool_) for name in ("==", "!=", "<", "<=", ">", ">=")
)


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    """Its operators make larger expressions. `/` and `%` of integers truncate, as in C."""

    type: Type

    __add__, __radd__ = _binary(ADD), _reflected(ADD)
    __sub__, __rsub__ = _binary(SUBTRACT), _reflected(SUBTRACT)
    __mul__, __rmul__ = _binary(MULTIPLY), _reflected(MULTIPLY)
    __truediv__, __rtruediv__ = _binary(DIVIDE), _reflected(DIVIDE)
    __mod__, __and__, __or__, __xor__ = map(_binary, (REST, AND, OR, XOR))
    __eq__, __ne__ = _binary(EQUAL), _binary(UNEQUAL)  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = map(_binary, (LESS, AT_MOST, GREATER, AT_LEAST))

    def __neg__(self) -> Expression:
        return NEGATE(self)

    def __invert__(self) -> Expression:
        return INVERT(self)

    def __getitem__(self, position: Operand) -> Element:
        assert isinstance(self.type, Pointer)
        return Element(self.type.element, self, cast(position, INDEX))

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value yet; choose with `select`")


@dataclass(frozen=True, slots=True, eq=False)
class Variable(Expression):
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Expression):
    value: float


@dataclass(frozen=True, slots=True, eq=False)
class Cast(Expression):
    """It converts as `Tensor.to` does."""

    value: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Apply(Expression):
    operation: Operation
    operands: tuple[Expression, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Element(Expression):
    pointer: Expression
    position: Expression


Operand = Expression | float


def cast(value: Operand, to: Type) -> Expression:
    if not isinstance(value, Expression):
        return Literal(to, value)
    return value if value.type == to else Cast(to, value)


def select(condition: Expression, chosen: Operand, other: Operand) -> Expression:
    pair = SELECT(chosen, other)
    assert isinstance(pair, Apply)
    return Apply(pair.type, SELECT, (condition, *pair.operands))


# NaN wins a maximum or a minimum.
abs_, maximum, minimum, copysign, lerp = map(Operation, ("abs", "max", "min", "copysign", "lerp"))
ceil, floor, rint, trunc = map(Operation, ("ceil", "floor", "rint", "trunc"))
shift_left, shift_right = Operation("shift_left"), Operation("shift_right")
_costly = functools.partial(Operation, is_costly=True)
exp, exp2, expm1, sqrt, hypot, pow_ = map(_costly, ("exp", "exp2", "expm1", "sqrt", "hypot", "pow"))
log, log2, log10, log1p = map(_costly, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_costly, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
asin, acos, atan, atan2 = map(_costly, ("asin", "acos", "atan", "atan2"))
asinh, acosh, atanh, erf, erfc = map(_costly, ("asinh", "acosh", "atanh", "erf", "erfc"))
fmod, remainder, floor_divide = map(_costly, ("fmod", "remainder", "floor_divide"))


class Formula:
    """A function of elements, for any dtype. Passes know one by its identity."""

    def __init__(self, function: Callable[..., Expression], arity: int) -> None:
        self.function, self.arity = function, arity

    @functools.cached_property
    def is_costly(self) -> bool:
        return _is_costly(self.function(*[Variable(dtypes.float64, "x")] * self.arity))


def _is_costly(value: Expression) -> bool:
    if isinstance(value, Apply):
        return value.operation.is_costly or any(map(_is_costly, value.operands))
    return isinstance(value, Cast) and _is_costly(value.value)


COPY = Formula(lambda x: x, 1)  # of a map that only copies or casts
