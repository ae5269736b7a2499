"""The placeholder that a program gets when it reads a tensor that has no values.

Every float is 0.5: finite, not zero, and neither a converged loss nor an exploding gradient. A
boolean or an integer is worked out from that, so `isnan(x).any()` is false, `isfinite(x).all()` is
true, and `loss < best` agrees with `loss.item() < best`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight.core import devices
from rushlight.core.primitive import Plan, quiet
from rushlight.core.spec import Spec, make_spec
from rushlight.core.tensor_base import Array, Tensor
from rushlight.primitives.families import Pointwise

FLOAT = 0.5
# For the primitives that only pick or move elements, which operand those come from.
_SOURCES = {"copy": 1, "full": 0, "full_like": 1, "random": 1} | dict.fromkeys(
    ("_to_copy", "amax", "amin", "cat", "flip", "gather", "index", "index_put", "scatter"), 0
)


def _guess_of(operand: Any) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    spec = operand._spec
    if operand._array is not None:
        return operand._array[(0,) * spec.ndim].item() if spec.numel else 0
    if spec.dtype._differentiable:
        return FLOAT
    guess = getattr(getattr(operand._storage, "allocation", None), "guess", None)
    return spec.dtype._kind == "b" if guess is None else guess  # 0 is a valid index


def guess_for(plan: Plan, operands: Sequence[Any]) -> Any:
    """One number for all the elements of a boolean or integer result, or None."""
    name = plan.primitive.name
    if name in _SOURCES:
        return _guess_of(operands[_SOURCES[name]])
    if name == "sum":
        return _guess_of(operands[0]) * (operands[0]._spec.numel // max(plan.spec.numel, 1))
    if name in ("eq", "ne") and operands[0] is not operands[1] and _compares_labels(operands):
        return True  # so that no class, expert or token is skipped
    if not isinstance(plan.primitive, Pointwise):
        return None
    stand_ins = [
        make_spec((), each.dtype, devices.CPU) if isinstance(each, Spec) else each
        for each in plan.operands
    ]
    key = (*stand_ins, *plan.params)
    values = [
        _as_array(_guess_of(operand), spec) if isinstance(spec, Spec) else operand
        for operand, spec in zip(operands, stand_ins, strict=True)
    ]
    try:
        kernel = (plan.primitive.plans.get(key) or plan.primitive.plan(key)).kernel
        return quiet().run(kernel, *values).item()
    except (ArithmeticError, RuntimeError):  # such as a division by a guess of 0
        return None


def _compares_labels(operands: Sequence[Any]) -> bool:
    tensors = [each._spec for each in operands if isinstance(each, Tensor)]
    return all(spec.dtype._kind == "i" for spec in tensors) and any(spec.ndim for spec in tensors)


def _as_array(guess: Any, spec: Spec) -> Array:
    return quiet().run(np.asarray(guess).astype, spec.numpy)


def decides_a_shape(how: str) -> bool:
    return any(word in how for word in ("nonzero", "unique", "bincount", "counts"))


def placeholder(tensor: Tensor, how: str) -> Array:
    """Where values decide a shape, they select every element once."""
    spec, guess = tensor._spec, _guess_of(tensor)
    if "unique" in how:
        return np.arange(math.prod(spec.shape)).reshape(spec.shape)
    if "nonzero" in how or "counts" in how:
        guess = 1
    return np.broadcast_to(_as_array(guess, spec), spec.shape)
