"""Makes the public function for an operator that is one pointwise primitive."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from rushlight._core import dtypes
from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.primitive import Primitive
from rushlight._core.spec import make_spec
from rushlight._core.tensor import Tensor
from rushlight._ops._support import Operand
from rushlight._primitives import copies


class _Function(Protocol):
    """Tells a type checker that, like any function, it binds to a tensor as a method."""

    def __get__(self, instance: Any, owner: Any = None) -> Callable[..., Tensor]: ...


class Unary(_Function, Protocol):
    def __call__(self, input: Tensor, *, out: Tensor | None = None) -> Tensor: ...


class Binary(_Function, Protocol):
    def __call__(self, input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor: ...


def named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def unary(primitive: Primitive, doc: str, name: str = "") -> Unary:
    def operator(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return call(primitive, input, into=out)

    return named(operator, name or primitive.name, doc)


def binary(primitive: Primitive, doc: str, name: str = "") -> Binary:
    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        return call(primitive, input, other, into=out)

    return named(operator, name or primitive.name, doc)


def of_tensor(primitive: Primitive, doc: str) -> Binary:
    """As `binary`, but only the second operand may be a number."""

    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(f"{primitive.name} needs a tensor first, not {type(input).__name__}")
        return call(primitive, input, other, into=out)

    return named(operator, primitive.name, doc)


def arithmetic(primitive: Primitive, doc: str) -> Binary:
    """As `binary`, but both operands may be numbers."""

    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            input = beside_a_tensor(input, other)
        return call(primitive, input, other, into=out)

    return named(operator, primitive.name, doc)


def beside_a_tensor(first: Any, second: Any) -> Any:
    """The first operand, made a tensor if both are numbers."""
    if not (isinstance(first, dtypes.NUMBER_TYPES) and isinstance(second, dtypes.NUMBER_TYPES)):
        return first
    return call(copies.full, first, make_spec((), dtypes.of_number(first.__class__), CPU))


def of_tensors(primitive: Primitive, doc: str, name: str = "") -> Binary:
    def operator(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
        if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
            given = f"{type(input).__name__} and {type(other).__name__}"
            raise TypeError(f"{name or primitive.name} needs two tensors, not {given}")
        return call(primitive, input, other, into=out)

    return named(operator, name or primitive.name, doc)
