"""Quotients in derivative rules whose divisor may be 0: a length, or a gap between eigenvalues.

There the chain rule meets 0/0. A term is then 0 only if a *change of the input* in it is 0, as for
an atom's distance from itself, and otherwise it is NaN. A *gradient* of 0 is not enough: it may
vanish just as fast as the divisor, as that of `norm(x) ** 2` does, and leave a finite limit.

A rule gets a gradient in reverse mode and a change in forward mode, and its own derivative swaps
the two again. So there are two primitives, each the transpose of the other.
"""

from __future__ import annotations

import numpy as np

from rushlight._core import scalars
from rushlight._core.dispatch import call
from rushlight._core.scalars import Expression
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise
from rushlight._primitives.pointwise_helpers import select


def quotient(g: Tensor, change: Tensor | int, divisor: Tensor, is_change: bool = False) -> Tensor:
    """`g * (change / divisor)`, where `g` is a gradient or else a change too."""
    return call(change_quotient if is_change else gradient_quotient, g, change, divisor)


def kink(g: Tensor, change: Tensor, is_there: Tensor, is_change: bool) -> Tensor:
    """A slope of 0, which has no derivative where `is_there`. There `change` must be 0."""
    return quotient(select(is_there, g), select(is_there, change), ~is_there, is_change)


def _primitive(name: str, of_change: bool) -> Pointwise:
    """`x * (change / divisor)`. Where that must be NaN it is multiplied by 0, for both parts."""

    def compute(x: Array, change: Array, divisor: Array) -> Array:
        result = x * (change / divisor)
        if np.count_nonzero(divisor) == divisor.size:
            return result
        is_still = (change == 0) | (x == 0) if of_change else change == 0
        return np.where(divisor == 0, np.where(is_still, 0, result * 0), result)

    def scalar(x: Expression, change: Expression, divisor: Expression) -> Expression:
        is_still = (change == 0) | (x == 0) if of_change else change == 0
        result = x * (change / divisor)
        return scalars.select(divisor == 0, scalars.select(is_still, 0, result * 0), result)

    def by_x(g: Tensor, change: Tensor, divisor: Tensor, is_forward: bool) -> Tensor:
        return quotient(g, change, divisor, is_forward == of_change)

    def by_change(g: Tensor, x: Tensor, divisor: Tensor, is_forward: bool) -> Tensor:
        return quotient(g, x, divisor, is_forward) if of_change else quotient(x, g, divisor)

    def by_divisor(
        g: Tensor, x: Tensor, change: Tensor, divisor: Tensor, is_forward: bool
    ) -> Tensor:
        if of_change:
            return -quotient(g, quotient(x, change, divisor, True), divisor, is_forward)
        return -quotient(x, quotient(g, change, divisor, True), divisor)

    rules = by_x, by_change, by_divisor
    return Pointwise(
        name, "x, change, divisor", compute, *rules, kinds="fc", scalar=scalar, scalar_kinds="f"
    )


gradient_quotient = _primitive("gradient_quotient", of_change=False)
change_quotient = _primitive("change_quotient", of_change=True)
