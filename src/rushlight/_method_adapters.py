"""The adapters that turn an operator into a `Tensor` method."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rushlight._core import dtypes, marks
from rushlight._core.dispatch import SHORT_CUTS
from rushlight._core.layouts import memory_format, preserve_format
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._ops import interop
from rushlight._ops._support import overwrite
from rushlight._ops.copying import to
from rushlight._subclasses import interception
from rushlight.autograd._attributes import rearrange_

__calls__ = marks.Calls.INTERNAL

__all__ = [
    "attribute",
    "converter",
    "copied_back",
    "infix",
    "inplace",
    "method",
    "rearranged",
    "reflected",
]

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

if TYPE_CHECKING:

    class attribute(Generic[R]):
        """`property`, but a type checker sees the type that it gives."""

        def __init__(
            self, get: Callable[[Any], R], *set_and_delete: Callable[..., Any]
        ) -> None: ...
        def __get__(self, instance: Any, owner: Any = None) -> R: ...
        def __set__(self, instance: Any, value: R) -> None: ...
else:
    attribute = property


def _in_place_form(wrapper: Any, operator: Any) -> Any:
    functools.update_wrapper(wrapper, operator)
    wrapper.__name__ = wrapper.__qualname__ = f"{operator.__name__}_"
    wrapper.__doc__ = f"As `{operator.__name__}`, in place."
    return wrapper


def method(operator: F) -> F:
    """The operator itself. Like every member, it is wrapped once the class is complete."""
    return operator


def inplace(operator: F) -> F:
    """The in-place form of an operator that is one primitive on its first argument."""

    def write(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return operator(self, *args, out=self, **kwargs)

    if operator in SHORT_CUTS and SHORT_CUTS[operator][0] == 2:
        direct = SHORT_CUTS[operator][1]
        SHORT_CUTS[write] = 2, lambda x, y: direct(x, y, into=x)
    return _in_place_form(write, operator)


def copied_back(operator: F, written: Callable[..., Tensor] | None = None) -> F:
    """The in-place form of any other operator: compute, and copy the result over the tensor.

    If it sets only some elements, `written` takes its arguments and gives a mask of those.
    """

    def write(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        values = (self, *args, *kwargs.values())
        is_taped = state.grad_enabled and (
            not state.stack.is_empty or any(getattr(v, "requires_grad", False) for v in values)
        )
        # The tape may save the old values, which the copy would destroy.
        result = operator(self.clone() if is_taped else self, *args, **kwargs)
        return overwrite(self, result, written and (lambda: written(self, *args, **kwargs)))

    return _in_place_form(write, operator)


def rearranged(operator: F) -> F:
    """The in-place form of a view operator."""

    def rearrange(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return rearrange_(self, operator, *args, **kwargs)

    return _in_place_form(rearrange, operator)


def infix(operator: Callable[..., Any]) -> Callable[[Any, Any], Tensor]:
    """A method such as `__add__`, which leaves operands of unknown types to their own methods."""
    return interception.Infix(operator, interop.tensor)  # type: ignore[return-value]


def reflected(operator: Callable[..., Any]) -> Callable[[Any, Any], Tensor]:
    """A method such as `__rsub__`."""
    return infix(lambda self, other: operator(other, self))


def converter(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    """A method such as `float`."""

    def convert(self: Tensor, *, memory_format: memory_format = preserve_format) -> Tensor:
        return to(self, dtype=dtype, memory_format=memory_format)

    convert.__doc__ = f"The tensor as {dtype._name}; itself if it already is."
    return convert
