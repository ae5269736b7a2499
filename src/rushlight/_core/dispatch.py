"""Calls a primitive. These are the short cuts, for host tensors while nothing is watching.

Anything else takes the whole road, in `routing`. `call_unary` and `call_binary` are shorter still,
for a plan that is already cached.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core import deferral, mutation, relocation, tensor
from rushlight._core.faking import beside
from rushlight._core.kinds import Kind, Valueless
from rushlight._core.primitive import Plan, Primitive, quiet
from rushlight._core.routing import route
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, View, counter_of, storage_of, wrap

if TYPE_CHECKING:
    from rushlight.autograd.graph import Node

__all__ = [
    "Tape",
    "call",
    "call_beside",
    "call_binary",
    "call_unary",
    "install_tape",
    "link_view",
    "quiet",
]


@dataclass(frozen=True, slots=True)
class Tape:
    """What dispatch needs of differentiation, which lives in a later layer."""

    # Gives a result its history.
    record: Callable[[Plan, Sequence[Any], Tensor], object]
    # The same, faster, for one operand.
    record_unary: Callable[[Plan, Tensor, Tensor], object]
    # Refuses a write to a target, or saves what it is about to destroy and returns its node.
    before_write: Callable[[Plan, Sequence[Any], Tensor], Node | None]
    # Makes that node the history of the target, and of whatever it is a view of.
    after_write: Callable[[Node, Tensor], None]


tape: Tape
_new, _array = object.__new__, np.ndarray
_NUMBERS = frozenset((int, float))


def install_tape(functions: Tape) -> None:
    global tape
    tape = functions


def call(primitive: Primitive, *arguments: Any, into: Tensor | None = None) -> Tensor:
    """Apply a primitive to its operands and parameters, perhaps writing `into` a tensor."""
    count = len(arguments) - len(primitive.param_names)
    operands = arguments[:count]
    if state.watchers or (into is not None and getattr(into, "_array_", None) is None):
        if state.watchers == 1 and (kind := state.fake_kind) and not primitive.is_advisory:
            return _call_fake(kind, primitive, arguments, operands, into)
        result = route(primitive, operands, arguments[count:], into)
        if into is not None and hasattr(into._storage_, "on_write"):
            for listener in list(storage_of(into).on_write.values()):
                listener(into)
        return result
    key, arrays, tracked = list(arguments), list(operands), False
    position = 0
    for operand in operands:
        if isinstance(operand, Tensor):
            if operand._array_ is None:
                return route(primitive, operands, arguments[count:], into)
            key[position], arrays[position] = operand._spec_, operand._array_
            if operand._node_ is not None or operand._view_ is not None:
                tracked = True
        else:
            key[position] = type(operand)
        position += 1  # noqa: SIM113 - faster than enumerate
    specs = tuple(key)
    plan = primitive.plans.get(specs) or primitive.plan(specs)
    if not plan.is_direct:
        return route(primitive, operands, plan.params, into)
    if into is not None:
        return _write(plan, operands, arrays, into, tracked)
    if primitive.is_view:
        return _view(plan, operands[0])
    if (queue := deferral.queue) is None:
        result = wrap(quiet().run(plan.made_kernel or plan.kernel, *arrays), plan.spec)
    else:
        result = queue.compute(plan, operands)
    if tracked and state.grad_enabled:
        tape.record(plan, operands, result)
    return result


def call_beside(model: Tensor, factory: Primitive, *arguments: Any) -> Tensor:
    """Apply a primitive that takes no tensor. The result is fake if `model` is, in any mode."""
    if model._array_ is not None:
        return call(factory, *arguments)
    with beside(model):
        return call(factory, *arguments)


def call_unary(primitive: Primitive, x: Tensor, params: tuple[Any, ...] = ()) -> Tensor:
    if isinstance(x, Tensor) and x._array_ is not None and not state.watchers:
        # Concatenation is faster than unpacking.
        plan = primitive.plans.get((x._spec_,) + params if params else (x._spec_,))  # noqa: RUF005
        if plan is not None:
            if primitive.is_view:
                return _view(plan, x)
            if (queue := deferral.queue) is None:
                result = wrap(quiet().run(plan.made_kernel or plan.kernel, x._array_), plan.spec)
            else:
                result = queue.compute(plan, (x,))
            if (x._node_ is not None or x._view_ is not None) and state.grad_enabled:
                tape.record_unary(plan, x, result)
            return result
    elif state.watchers == 1 and isinstance(x, Tensor) and x._array_ is None:
        plan = primitive.plans.get(key := (x._spec_, *params)) or primitive.routed_plans.get(key)
        if plan is not None and x._kind_ is state.fake_kind:
            return _fake_result(x._kind_, plan, (x,), (x._node_ or x._view_) is not None)
    return call(primitive, x, *params)


def call_binary(primitive: Primitive, x: Any, y: Any, into: Tensor | None = None) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, Tensor) and not state.watchers:
        plan, left, right = primitive.plans.get((x._spec_, y._spec_)), x._array_, y._array_
        if plan is not None and left is not None and right is not None:
            tracked = (x._node_ or y._node_ or x._view_ or y._view_) is not None
            if into is None:
                if (queue := deferral.queue) is None:
                    result = wrap(
                        quiet().run(plan.made_kernel or plan.kernel, left, right), plan.spec
                    )
                else:
                    result = queue.compute(plan, (x, y))
                if tracked and state.grad_enabled:
                    tape.record(plan, (x, y), result)
                return result
            if into is x:
                if tracked or x._storage_ is not None or plan.in_place is None or deferral.queue:
                    return _write(plan, (x, y), (left, right), x, tracked)
                quiet().run(plan.in_place, left, left, right)
                (x._counter_ or counter_of(x))[0] += 1
                return x
    elif type(y) in _NUMBERS and isinstance(x, Tensor) and not state.watchers:
        plan, left = primitive.plans.get((x._spec_, type(y))), x._array_
        if plan is not None and left is not None:
            tracked = (x._node_ or x._view_) is not None
            if into is None:
                if (queue := deferral.queue) is None:
                    result = wrap(quiet().run(plan.made_kernel or plan.kernel, left, y), plan.spec)
                else:
                    result = queue.compute(plan, (x, y))
                if tracked and state.grad_enabled:
                    tape.record(plan, (x, y), result)
                return result
            if into is x:
                return _write(plan, (x, y), (left, y), x, tracked)
    elif state.watchers == 1 and isinstance(x, Tensor) and x._array_ is None:
        kind, tracked = x._kind_, (x._node_ or x._view_) is not None
        if not isinstance(y, Tensor):
            key: Any = x._spec_, type(y)
        elif y._array_ is None and y._kind_ is kind:
            key, tracked = (x._spec_, y._spec_), tracked or (y._node_ or y._view_) is not None
        else:
            key = None
        plan = primitive.plans.get(key) or primitive.routed_plans.get(key)
        if plan is not None and kind is state.fake_kind:
            if into is None:
                return _fake_result(kind, plan, (x, y), tracked)
            if into is x:
                return _write_fake(plan, (x, y), x, tracked)
    return call(primitive, x, y, into=into)


def _call_fake(
    kind: Valueless,
    primitive: Primitive,
    arguments: tuple[Any, ...],
    operands: tuple[Any, ...],
    into: Tensor | None,
) -> Tensor:
    """The short cut for a fake mode's own tensors, while nothing else is watching."""
    key, tracked, position = list(arguments), False, 0
    for operand in operands:
        if not isinstance(operand, Tensor):
            key[position] = type(operand)
        elif operand._array_ is None and operand._kind_ is kind:
            key[position] = operand._spec_
            if operand._node_ is not None or operand._view_ is not None:
                tracked = True
        else:
            return route(primitive, operands, arguments[len(operands) :], into)
        position += 1  # noqa: SIM113
    specs = tuple(key)
    plan = primitive.plans.get(specs) or primitive.plan(specs)
    if into is None:
        return _fake_result(kind, plan, operands, tracked)
    if not (operands and into is operands[0] and isinstance(into, Tensor)):
        return route(primitive, operands, plan.params, into)
    return _write_fake(plan, operands, into, tracked)


def _write_fake(plan: Plan, operands: Sequence[Any], into: Tensor, tracked: bool) -> Tensor:
    if plan.in_place is None or into._storage_ is not None:
        mutation.checked_writer(plan, operands, into)
    node = tape.before_write(plan, operands, into) if tracked and state.grad_enabled else None
    (into._counter_ or counter_of(into))[0] += 1
    if node is not None:
        tape.after_write(node, into)
    return into


def _fake_result(kind: Kind, plan: Plan, operands: Sequence[Any], tracked: bool) -> Tensor:
    # `Kind.new`, written out for speed.
    result: Any = _new(kind.tensor_class)  # type: ignore[arg-type]
    result._spec_, result._kind_ = plan.spec, kind
    result._array_ = result._inner_ = result._node_ = result._view_ = result._grad = None
    if plan.primitive.is_view:
        source = operands[0]
        result._storage_, result._counter_ = (
            source._storage_ or storage_of(source),
            source._counter_,
        )
        result._offset_ = source._offset_ + plan.shift
        return link_view(plan, source, result)
    result._storage_ = result._counter_ = None
    result._offset_ = 0
    if tracked and state.grad_enabled:
        if len(operands) == 1:
            tape.record_unary(plan, operands[0], result)
        else:
            tape.record(plan, operands, result)
    return result


def _view(plan: Plan, source: Tensor) -> Tensor:
    storage = source._storage_ or storage_of(source)
    # `wrap` and `Storage.window`, written out for speed.
    result, spec = _new(tensor._concrete), plan.spec
    result._spec_, result._storage_, result._counter_ = spec, storage, source._counter_
    offset = result._offset_ = source._offset_ + plan.shift
    result._node_ = result._view_ = result._grad = None
    if spec.numel:
        result._array_ = _array(spec.shape, spec.numpy, storage.memory, offset, spec.byte_strides)
    else:
        result._array_ = storage.window(spec, offset)
    return link_view(plan, source, result)


def link_view(plan: Plan, source: Tensor, result: Tensor) -> Tensor:
    """Give a view its history, and note how it was made."""
    if plan.primitive.derivatives[0] is None:
        return result
    parent, tracked = source._view_, state.grad_enabled
    if tracked and (parent is not None or source._node_ is not None):
        tape.record_unary(plan, source, result)
        parent = source._view_
    view = result._view_ = _new(View)
    view.base = base = source if parent is None else parent.base
    view.tracked = tracked and (parent is None or parent.tracked)
    view.parent = parent
    view.plan = plan
    view.base_node = base._node_
    view.version = result._counter_[0]  # type: ignore[index]
    return result


def _write(
    plan: Plan, operands: Sequence[Any], arrays: Sequence[Any], target: Tensor, tracked: bool
) -> Tensor:
    """Mutation, for every primitive: check, save for backward, write, and bump the version."""
    writer, node = mutation.checked_writer(plan, operands, target), None
    if (tracked or target._node_ is not None or target._view_ is not None) and state.grad_enabled:
        node = tape.before_write(plan, operands, target)
    if (queue := deferral.queue) is None:
        quiet().run(writer, target._array_, *arrays)
    else:
        queue.write(plan, operands, target, writer)
    (target._counter_ or counter_of(target))[0] += 1
    if node is not None:
        tape.after_write(node, target)
    return target


relocation.note_writers(call_binary, _view, _write)
