"""The whole road of a call: levels, autograd, modes and subclasses, zeros, recorder, and the end.

`dispatch` comes here unless nothing is watching and every tensor is an array in host memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import deferral, devices, mutation, relocation
from rushlight._core.gpus import find_room, placed
from rushlight._core.kinds import META, ZERO, Indirect, Kind, Rehearsal, Valueless, current, kind_of
from rushlight._core.primitive import PRIMITIVES, Plan, Primitive, quiet
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, counter_of, storage_of, wrap

Step = Callable[[Plan, Sequence[Any], Tensor | None], Tensor]


class later:
    """The steps of the road that later layers supply."""

    autograd: Step  # plain autograd, which goes on to `beneath_autograd`
    handlers: Step  # dispatch modes and subclasses, set before the first of either is made


class Subclass(Kind):
    """The kind of tensors whose class defines `__torch_dispatch__`."""


class BeneathAutograd:
    """Runs a block that stands for one primitive, so that its calls get no history or tangent."""

    __slots__ = ("_previous",)

    def __enter__(self) -> None:
        self._previous = state.grad_enabled, state.skips_dual
        state.grad_enabled, state.skips_dual = False, True

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled, state.skips_dual = self._previous


def plan_for(primitive: Primitive, operands: Sequence[Any], params: tuple[Any, ...]) -> Plan:
    key = (
        *[each._spec_ if isinstance(each, Tensor) else each.__class__ for each in operands],
        *params,
    )
    return primitive.plans.get(key) or primitive.plan(key)


def route(
    primitive: Primitive, operands: Sequence[Any], params: tuple[Any, ...], into: Tensor | None
) -> Tensor:
    target = into
    if into is not None:
        mutation.require_tensor(into)
        target = current(into)
    operands, levels = list(operands), state.levels
    key = [*operands, *params]
    for position, each in enumerate(operands):  # `current` and `plan_for`, in one loop for speed
        if not isinstance(each, Tensor):
            key[position] = each.__class__  # which for a symbolic size is `int`
            continue
        if each._array_ is None and each._kind_ not in levels:
            each = operands[position] = current(each)
            if each._array_ is None and isinstance(each._kind_, Indirect) and each is not target:
                each = operands[position] = _as_read_by(primitive, each)
        key[position] = each._spec_
    if primitive.is_advisory and (_is_transformed() or kind_of(operands[0]) not in (None, ZERO)):
        return operands[0]
    plan = primitive.plans.get(specs := tuple(key)) or primitive.plan(specs)
    result = (
        levels[-1].call(plan, operands, target)
        if levels
        else later.autograd(plan, operands, target)
    )
    return result if into is None else into


def _as_read_by(primitive: Primitive, view: Tensor) -> Tensor:
    """An ordinary copy, so that the tape saves one."""
    if primitive.is_view or primitive is (copy := PRIMITIVES["_to_copy"]):
        return view
    return route(copy, (view,), (view._spec_.like(),), None)


def _is_transformed() -> bool:
    watching = state.levels or state.modes or state.fake_kind or state.recorder
    return bool(watching or state.pulls_back)


def beneath_autograd(plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
    """The result has no history. A view shares its operand's storage and version counter."""
    valueless, has_zero, has_real = state.fake_kind, False, False
    indirect = None
    for each in operands if into is None else (*operands, into):
        if isinstance(each, Tensor):
            if each._array_ is not None:
                has_real = True
            elif isinstance(kind := each._kind_, Subclass):
                return later.handlers(plan, operands, into)
            elif kind is ZERO:
                has_zero = True
            elif isinstance(kind, Indirect):
                indirect, has_real = kind, True
            elif valueless is None or valueless is META:
                valueless = kind
    if state.modes:
        return later.handlers(plan, operands, into)
    if indirect is not None and not plan.primitive.is_view:
        return indirect.apply(plan, operands, into)
    if has_zero and kind_of(into) is ZERO:
        raise RuntimeError("a lazy zero tensor cannot be written; clone() it first")
    if valueless is not None or plan.spec.device is devices.META:
        if isinstance(valueless, Rehearsal):
            return valueless.apply(plan, operands, into)
        return _without_values(plan, operands, into, valueless or META, has_real)
    if plan.primitive.is_view:
        return _view(plan, operands[0], plan.primitive.kind_of_view(operands[0]))
    if has_zero:
        is_zero = [kind_of(each) is ZERO for each in operands]
        if into is None and plan.primitive.keeps_zero and plan.primitive.keeps_zero(*is_zero):
            return ZERO.new(plan.spec)
        operands = [_dense(x) if zero else x for x, zero in zip(operands, is_zero, strict=True)]
    if state.profiler is not None:
        with state.profiler._timing(
            f"aten::{plan.primitive}{'' if into is None else '_'}", operands
        ):
            result = _compute(plan, operands) if into is None else _write(plan, operands, into)
            deferral.flush()
            return result
    return _compute(plan, operands) if into is None else _write(plan, operands, into)


def _without_values(
    plan: Plan, operands: Sequence[Any], into: Tensor | None, kind: Valueless, has_real: bool
) -> Tensor:
    if has_real and not kind.accepts_real_operands:
        raise RuntimeError(
            f"{plan.primitive} was given a real tensor among fake ones; convert it with "
            "from_tensor(), or make the FakeTensorMode with allow_non_fake_inputs=True"
        )
    if kind is META and plan.spec.device is not devices.META:
        raise NotImplementedError("a meta tensor has no values to copy to another device")
    if plan.primitive.is_view:
        return _view(plan, operands[0], kind)
    if into is None:
        return kind.new(plan.spec)
    if into._array_ is not None:
        raise RuntimeError(f"{kind.noun} cannot be written into a real one")
    mutation.checked_writer(plan, operands, into)
    counter_of(into)[0] += 1
    return into


def _view(plan: Plan, source: Tensor, kind: Kind | None) -> Tensor:
    storage, offset = storage_of(source), source._offset_ + plan.shift
    result = (
        wrap(storage.window(plan.spec, offset), plan.spec) if kind is None else kind.new(plan.spec)
    )
    result._storage_, result._counter_, result._offset_ = storage, source._counter_, offset
    return result


def _dense(zero: Tensor) -> Tensor:
    """Real zeros with the same strides, so that the plan still fits."""
    spec = zero._spec_
    memory = spec.fresh((spec.span // spec.dtype.itemsize,))
    filled = _compute(plan_for(PRIMITIVES["full"], (0,), (memory,)), (0,))
    view = plan_for(PRIMITIVES["as_strided"], (filled,), (spec.shape, spec.strides, 0))
    return _view(view, filled, None)


def _compute(plan: Plan, operands: Sequence[Any]) -> Tensor:
    taker = state.recorder or deferral.queue
    return run_kernel(plan, operands) if taker is None else taker.compute(plan, operands)


def run_kernel(plan: Plan, operands: Sequence[Any]) -> Tensor:
    """The end of the road."""
    if plan.spec.device.type == "cuda":  # what a GPU cannot hold, the host may not either
        find_room(plan.spec)
    return placed(quiet().run(plan.kernel, *arrays_of(operands)), plan.spec)


def arrays_of(operands: Sequence[Any]) -> list[Any]:
    return [operand._array_ if isinstance(operand, Tensor) else operand for operand in operands]


def _write(plan: Plan, operands: Sequence[Any], target: Tensor) -> Tensor:
    writer = mutation.checked_writer(plan, operands, target)
    if state.recorder is not None:
        state.recorder.write(plan, operands, target, writer)
    elif (queue := deferral.queue) is not None:
        queue.write(plan, operands, target, writer)
    else:
        quiet().run(writer, target._array_, *arrays_of(operands))
    counter_of(target)[0] += 1
    return target


relocation.note_writers(_view, _write)
