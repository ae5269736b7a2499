"""Helpers for pointwise definitions and for derivative rules. `pointwise` re-exports them."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._backends.arrays import branchless
from rushlight._backends.tuning import SLOW_FUNCTION_WORK
from rushlight._core import scalars
from rushlight._core.devices import CPU, device
from rushlight._core.dispatch import call
from rushlight._core.placement import any_scalar
from rushlight._core.primitive import PRIMITIVES, Plan
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array, Tensor
from rushlight._primitives.families import Pointwise, Promote, Scalar

TO_FLOAT, TO_BOOL = Promote.TO_FLOAT, Promote.TO_BOOL
REAL = "bif"


def select(condition: Any, x: Any, y: Any = 0) -> Tensor:
    """`where`, for derivative rules: multiplying by a mask would turn infinity into NaN."""
    return call(where, condition, x, y)


def squared(x: Tensor) -> Any:
    """`x ** 2`, for a formula with no derivative that is constant, so none needs `connected`."""
    return call(PRIMITIVES["square_in_a_formula"], x)


def flat(g: Tensor) -> Tensor:
    """The derivative of a step function."""
    return g.new_zeros(g.shape)


def early(plan: Plan) -> int:
    """`is_generated` for a function that NumPy computes one element at a time, or in steps."""
    return SLOW_FUNCTION_WORK


def floating(
    name: str, compute: Any, derivative: Any, scalar: Scalar | None = None, kinds: str = "fc"
) -> Pointwise:
    """A pointwise primitive of one operand, which takes integers as floats."""
    return Pointwise(name, "x", compute, derivative, promote=TO_FLOAT, kinds=kinds, scalar=scalar)


def promoted(operand: Any, g: Tensor) -> Tensor:
    """A saved operand, which may be a number or of a lower dtype, as a tensor of `g`'s dtype."""
    return operand.to(g.dtype) if isinstance(operand, Tensor) else g.new_full((), operand)


@functools.cache
def scipy_special() -> Any:
    """`scipy.special`, at first use: it takes longer to import than all of this library."""
    return importlib.import_module("scipy.special")


def from_scipy(name: str) -> Callable[..., Array]:
    return lambda *arrays: getattr(scipy_special(), name)(*arrays)


def from_table(table: Callable[[Array], Array], name: str) -> Callable[[Array], Array]:
    """A function that has a table for float32, and comes from SciPy for float64."""
    return lambda x: table(x) if x.itemsize == 4 else getattr(scipy_special(), name)(x)


class _Where(Pointwise):
    def home(self, specs: Sequence[Spec]) -> device:
        """The first device that is not the CPU, even if only a scalar is there."""
        return next((spec.device for spec in specs if spec.device is not CPU), CPU)


where = _Where(
    "where",
    "condition, x, y",
    branchless.where,
    None,
    lambda g, condition: select(condition, g, 0),
    lambda g, condition: select(condition, 0, g),
    conditions=1,
    scalar=scalars.select,
    elsewhere=dict.fromkeys(("condition", "x", "y"), any_scalar),
    rounds_once=True,
)
