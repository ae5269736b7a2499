"""Rounds once in half precision, though an operator is written in several others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from rushlight._core import dtypes
from rushlight._core.tensor import Tensor
from rushlight._ops._support import cast, into
from rushlight._primitives.copies import HALVES, widened

P = ParamSpec("P")
R = TypeVar("R")


def rounded_once(operator: Callable[P, R]) -> Callable[P, R]:
    """Run `operator` in float32 if its floating operands have one half-precision dtype.

    Its gradients are then rounded once too. It must not write to an operand, other than `out`.
    """

    @functools.wraps(operator)
    def rounding(*args: P.args, **kwargs: P.kwargs) -> R:
        if args and isinstance(args[0], Tensor) and args[0]._spec_.dtype.itemsize > 2:
            return operator(*args, **kwargs)
        operands = *args, *(value for name, value in kwargs.items() if name != "out")
        if (half := _common_half(operands)) is None:
            return operator(*args, **kwargs)
        out = kwargs.pop("out", None)
        wide = {name: widened(value) for name, value in kwargs.items()}
        result = operator(*map(widened, args), **wide)  # type: ignore[arg-type]
        if isinstance(result, tuple):
            return tuple(cast(each, half) for each in result)  # type: ignore[return-value]
        return into(out, cast(result, half))  # type: ignore[arg-type, return-value]

    return rounding


def _common_half(operands: tuple[object, ...]) -> dtypes.dtype | None:
    listed = (each if isinstance(each, (tuple, list)) else (each,) for each in operands)
    kinds = {x._spec_.dtype for each in listed for x in each if isinstance(x, Tensor)}
    floating = {each for each in kinds if each._differentiable}
    return floating.pop() if len(floating) == 1 and floating <= HALVES else None
