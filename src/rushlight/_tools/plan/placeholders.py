"""The placeholder that a program gets when it reads a tensor that has no values.

Every float is 0.5: finite, not zero, and neither a converged loss nor an exploding gradient. A
boolean or an integer is worked out from that, so `isnan(x).any()` is false, `isfinite(x).all()` is
true, and `loss < best` agrees with `loss.item() < best`. Choices, such as those of `argmax` and
`topk`, go round all the candidates, so that each class or expert gets its share.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import devices
from rushlight._core.primitive import Plan, Rule, quiet
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array, Storage, Tensor, storage_of
from rushlight._primitives.families import Pointwise

FLOAT = 0.5
_BAD_GUESS = ArithmeticError, IndexError, RuntimeError  # such as a division by a guess of 0
# For the primitives that only pick or move elements, which operand those come from.
_SOURCES = {"copy": 1, "full": 0, "full_like": 1, "random": 1} | dict.fromkeys(
    ("_to_copy", "amax", "amin", "cat", "flip", "gather", "index", "index_put", "scatter", "stack"),
    0,
)


def _guess_of(operand: Any) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    spec = operand._spec_
    if (elements := _elements_of(operand)) is not None:
        return elements[(0,) * spec.ndim].item() if spec.numel else 0
    if spec.dtype._differentiable:
        return FLOAT
    guess = getattr(getattr(operand._storage_, "allocation", None), "guess", None)
    return spec.dtype._kind == "b" if guess is None else guess  # 0 is a valid index


def guess_for(plan: Plan, operands: Sequence[Any]) -> Any:
    """One number for all the elements of a boolean or integer result, or None."""
    name = plan.primitive.name
    if name in _SOURCES:
        return _guess_of(operands[_SOURCES[name]])
    if name == "sum":
        return _guess_of(operands[0]) * (operands[0]._spec_.numel // max(plan.spec.numel, 1))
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
    except _BAD_GUESS:
        return None


def _compares_labels(operands: Sequence[Any]) -> bool:
    tensors = [each._spec_ for each in operands if isinstance(each, Tensor)]
    return all(spec.dtype._kind == "i" for spec in tensors) and any(spec.ndim for spec in tensors)


def _as_array(guess: Any, spec: Spec) -> Array:
    return quiet().run(np.asarray(guess).astype, spec.numpy)


def _elements_of(tensor: Tensor) -> Array | None:
    elements = getattr(getattr(tensor._storage_, "allocation", None), "elements", None)
    return tensor._array_ if elements is None else elements.window(tensor._spec_, tensor._offset_)


def _arguments(operands: Sequence[Any]) -> list[Any] | None:
    """What to give a kernel, if every operand is real or has a placeholder for each element."""
    found = [_elements_of(each) if isinstance(each, Tensor) else each for each in operands]
    return None if any(each is None for each in found) else found


def _choices(plan: Plan) -> Array | None:
    name, source, shape = plan.primitive.name, plan.operands[0], plan.spec.shape
    if name in ("argmax", "argmin"):
        return np.arange(plan.spec.numel).reshape(shape) % (source.numel // plan.spec.numel)
    if name in ("argsort", "argtopk"):
        dim = plan.params[name == "argtopk"]
        rows = np.arange(plan.spec.numel).reshape(*shape[:dim], *shape[dim + 1 :], shape[dim])
        return np.moveaxis(rows % source.shape[dim], -1, dim)
    return None


def elements_for(plan: Plan, operands: Sequence[Any]) -> Storage | None:
    """The elements of a result that is a choice, or comes only of choices and real tensors."""
    if not (operands and plan.spec.numel):
        return None
    arguments = _arguments(operands)
    try:
        values = _choices(plan) if arguments is None else quiet().run(plan.kernel, *arguments)
    except _BAD_GUESS:
        return None
    if values is None:
        return None
    elements = Storage(np.empty(plan.spec.span, np.uint8))
    elements.window(plan.spec, 0)[...] = values
    return elements


def elements_after(writer: Rule, operands: Sequence[Any], into: Tensor) -> Storage | None:
    """As `elements_for`, for the whole storage of a tensor that is written."""
    arguments, target = _arguments(operands), _elements_of(into)
    if arguments is None or target is None:
        return None
    storage = storage_of(into)
    elements = storage.allocation.elements or Storage(storage.memory.copy())
    try:
        quiet().run(writer, elements.window(into._spec_, into._offset_), *arguments)
    except _BAD_GUESS:
        return None
    return elements


def decides_a_shape(how: str) -> bool:
    return any(word in how for word in ("nonzero", "unique", "bincount", "counts"))


def placeholder(tensor: Tensor, how: str) -> Array:
    """The values to give for a read. Those that decide a shape select every element once."""
    if (elements := _elements_of(tensor)) is not None:
        return elements
    spec, guess = tensor._spec_, _guess_of(tensor)
    if "unique" in how:
        return np.arange(math.prod(spec.shape)).reshape(spec.shape)
    if "nonzero" in how or "counts" in how:
        guess = 1
    return np.broadcast_to(_as_array(guess, spec), spec.shape)
