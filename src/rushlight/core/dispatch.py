"""The one road from a primitive to its result: rules, recorder, kernel, and then the tape.

`call` is the whole road. `call_unary` and `call_binary` are short cuts for a cached plan with
nothing watching, and take the whole road otherwise.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight.core import dtypes, geometry, tensor_base
from rushlight.core.primitive import Plan, Primitive
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, View, counter_of, rebind, storage_of, wrap

if TYPE_CHECKING:
    from rushlight.autograd.graph import Node


@dataclass(frozen=True, slots=True)
class Level:
    """What dispatch needs of differentiation, which lives in a later layer."""

    # Gives a result its history.
    record: Callable[[Plan, Sequence[Any], Tensor], object]
    # Refuses a write to a target, or saves what it is about to destroy and returns its node.
    before_write: Callable[[Plan, Sequence[Any], Tensor], Node | None]
    # Makes that node the history of the target, and of whatever it is a view of.
    after_write: Callable[[Node, Tensor], None]


tape: Level
_new, _array = object.__new__, np.ndarray

# Overflow and division by zero are values, whatever the user has told NumPy. Running a kernel in
# a copy of this context costs a tenth of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
quiet = _QUIET.copy


def install_tape(level: Level) -> None:
    global tape
    tape = level


def call(primitive: Primitive, *arguments: Any, into: Tensor | None = None) -> Tensor:
    """Apply a primitive to its operands and parameters, perhaps writing `into` a tensor."""
    operands = arguments[: len(arguments) - len(primitive.param_names)]
    key, arrays, tracked = list(arguments), list(operands), False
    position = 0
    for operand in operands:
        if isinstance(operand, Tensor):
            key[position], arrays[position] = operand._spec, operand._array
            if operand._node is not None or operand._view is not None:
                tracked = True
        else:
            key[position] = type(operand)
        position += 1  # noqa: SIM113 - faster than enumerate
    specs = tuple(key)
    plan = primitive.plans.get(specs) or primitive.plan(specs)
    if into is not None:
        return _write(plan, operands, arrays, into, tracked)
    if primitive.is_view:
        return _view(plan, operands[0])
    if state.recorder is None:
        result = wrap(quiet().run(plan.kernel, *arrays), plan.spec)
    else:
        result = state.recorder.compute(plan, operands)
    if tracked and state.grad_enabled:
        tape.record(plan, operands, result)
    return result


def call_unary(primitive: Primitive, x: Tensor, params: tuple[Any, ...] = ()) -> Tensor:
    if isinstance(x, Tensor) and state.recorder is None:
        # Concatenation is faster than unpacking.
        plan = primitive.plans.get((x._spec,) + params if params else (x._spec,))  # noqa: RUF005
        if plan is not None:
            if primitive.is_view:
                return _view(plan, x)
            result = wrap(quiet().run(plan.kernel, x._array), plan.spec)
            if (x._node is not None or x._view is not None) and state.grad_enabled:
                tape.record(plan, (x,), result)
            return result
    return call(primitive, x, *params)


def call_binary(primitive: Primitive, x: Any, y: Any, into: Tensor | None = None) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, Tensor) and state.recorder is None:
        plan = primitive.plans.get((x._spec, y._spec))
        if plan is not None:
            tracked = (x._node or y._node or x._view or y._view) is not None
            if into is None:
                result = wrap(quiet().run(plan.kernel, x._array, y._array), plan.spec)
                if tracked and state.grad_enabled:
                    tape.record(plan, (x, y), result)
                return result
            if into is x and plan.in_place and x._storage is None and not tracked:
                quiet().run(plan.in_place, x._array, x._array, y._array)
                (x._counter or counter_of(x))[0] += 1
                return x
            return _write(plan, (x, y), (x._array, y._array), into, tracked)
    return call(primitive, x, y, into=into)


def run_kernel(plan: Plan, operands: Sequence[Any]) -> Tensor:
    """The end of the road, for a recorder."""
    arrays = [operand._array if isinstance(operand, Tensor) else operand for operand in operands]
    return wrap(quiet().run(plan.kernel, *arrays), plan.spec)


def _view(plan: Plan, source: Tensor) -> Tensor:
    storage = source._storage or storage_of(source)
    # `wrap` and `Storage.window`, written out for speed.
    result, spec = _new(tensor_base._concrete), plan.spec
    result._spec, result._storage, result._counter = spec, storage, source._counter
    offset = result._offset = source._offset + plan.shift
    result._node = result._view = result._grad = None
    if spec.numel:
        result._array = _array(spec.shape, spec.numpy, storage.memory, offset, spec.byte_strides)
    else:
        result._array = storage.window(spec, offset)
    if plan.primitive.derivatives[0] is None:
        return result
    parent, tracked = source._view, state.grad_enabled
    if tracked and (source._node is not None or parent is not None):
        tape.record(plan, (source,), result)
        parent = source._view
    view = result._view = _new(View)
    view.base = base = source if parent is None else parent.base
    view.tracked = tracked and (parent is None or parent.tracked)
    view.parent = parent
    view.plan = plan
    view.base_node = base._node
    view.version = result._counter[0]  # type: ignore[index]
    return result


def _write(
    plan: Plan, operands: Sequence[Any], arrays: Sequence[Any], target: Tensor, tracked: bool
) -> Tensor:
    """Mutation, for every primitive: check, save for backward, write, and bump the version."""
    if not isinstance(target, Tensor):
        raise TypeError(f"out must be a tensor, not {type(target).__name__}")
    in_place = bool(operands) and target is operands[0]
    writer = plan.in_place if in_place else plan.writers.get(target._spec)
    if writer is None:
        if not in_place and not target._spec.numel and target._spec.shape != plan.spec.shape:
            resized = plan.spec.fresh(dtype=target._spec.dtype)
            rebind(target, wrap(np.empty(resized.shape, resized.dtype._numpy), resized))
        _check_target(plan, target)
        writer = plan.primitive.writer(plan, target._spec, in_place)
        if in_place:
            plan.in_place = writer
        else:
            plan.writers[target._spec] = writer
    storage = target._storage
    if storage is not None:
        if not target._array.flags.writeable:
            raise RuntimeError(f"{plan.primitive} cannot write into read-only memory; clone it")
        for operand in operands:
            if operand is not target and getattr(operand, "_storage", None) is storage:
                _check_overlap(plan, operand, target)
    node = None
    if (tracked or target._node is not None or target._view is not None) and state.grad_enabled:
        node = tape.before_write(plan, operands, target)
    if state.recorder is None:
        quiet().run(writer, target._array, *arrays)
    else:
        value = state.recorder.compute(plan, operands)
        quiet().run(np.copyto, target._array, value._array, "unsafe")
        state.recorder.write(target, value)
    (target._counter or counter_of(target))[0] += 1
    if node is not None:
        tape.after_write(node, target)
    return target


def _check_target(plan: Plan, target: Tensor) -> None:
    result, spec = plan.spec, target._spec
    if result.shape != spec.shape:
        raise RuntimeError(
            f"{plan.primitive} gives shape {result.shape}, "
            f"which cannot be written into a tensor of shape {spec.shape}"
        )
    if not dtypes.can_cast(result.dtype, spec.dtype):
        raise RuntimeError(
            f"{plan.primitive} gives {result.dtype}, which can't be cast to the {spec.dtype} "
            "of the tensor it is written into"
        )
    # Filling writes one value everywhere, so there the order of the writes cannot matter.
    is_fill = plan.primitive.name == "copy" and not getattr(plan.operands[1], "ndim", 0)
    if spec.repeats_elements and not is_fill:
        raise RuntimeError(
            f"{plan.primitive} cannot write into an expanded tensor, where several elements "
            "share one memory location; clone() it first"
        )


def _check_overlap(plan: Plan, operand: Tensor, target: Tensor) -> None:
    """Refuse an operand that the write itself would change part of the way through."""
    read, written = operand._spec, target._spec
    if not (read.is_dense and written.is_dense and read.numel > 1 and written.numel):
        return
    shift = operand._offset - target._offset
    is_same = (
        not shift
        and read.shape == written.shape
        and geometry.same_layout(read.shape, read.strides, written.strides)
    )
    if not is_same and -read.span < shift < written.span and (shift or read.shape == written.shape):
        raise RuntimeError(
            f"{plan.primitive} reads some of the memory that it writes, in another arrangement; "
            "clone() the operand first"
        )
