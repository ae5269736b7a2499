"""Takes a call down the stack of interpreters, and defines the two lowest of them.

`dispatch.call` comes here unless the stack is empty and every tensor is an array in host memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from rushlight._core import deferral, devices, mutation, relocation, tensor
from rushlight._core.gpus import find_room, placed
from rushlight._core.kinds import (
    META,
    ZERO,
    DryRunKind,
    Indirect,
    Kind,
    Subclass,
    Valueless,
    kind_of,
    unwrap_closed,
)
from rushlight._core.primitive import PRIMITIVES, Operand, Params, Plan, Primitive, quiet
from rushlight._core.stack import Handler, Interpreter, Rank, make_permanent
from rushlight._core.state import Executor, Recorder, state
from rushlight._core.tensor import Tensor, counter_of, storage_of, wrap

_new, _array = object.__new__, np.ndarray


class BeneathAutograd:
    """Runs a block that stands for one primitive, so that its calls get no history or tangent."""

    __slots__ = ("_previous",)

    def __enter__(self) -> None:
        self._previous = state.grad_enabled, state.skips_dual
        state.grad_enabled, state.skips_dual = False, True

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled, state.skips_dual = self._previous


def plan_for(primitive: Primitive, operands: Sequence[Operand], params: Params) -> Plan:
    key = (
        *[each._spec_ if isinstance(each, Tensor) else each.__class__ for each in operands],
        *params,
    )
    return primitive.plans.get(key) or primitive.plan(key)


def interpret(
    primitive: Primitive, operands: Sequence[Any], params: Params, into: Tensor | None
) -> Tensor:
    """Plan a call, and give it to the top of the stack."""
    target, stack = into, state.stack
    if into is not None:
        mutation.require_tensor(into)
        target = unwrap_closed(into)
    operands, key = list(operands), [*operands, *params]
    for position, each in enumerate(operands):  # one loop, for speed
        if not isinstance(each, Tensor):
            key[position] = each.__class__  # which for a symbolic size is `int`
            continue
        if (
            each._array_ is None
            and each._kind_ is not stack.fake_kind
            and each._kind_ not in stack.levels
        ):
            each = unwrap_closed(each)
            if each._array_ is None and isinstance(each._kind_, Indirect) and each is not target:
                each = _as_read_by(primitive, each)
            operands[position] = each
        key[position] = each._spec_
    if primitive.is_advisory and (_is_transformed() or kind_of(operands[0]) not in (None, ZERO)):
        return cast(Tensor, operands[0])
    specs = tuple(key)
    result = stack.process(primitive.plans.get(specs) or primitive.plan(specs), operands, target)
    return result if into is None else into


def _as_read_by(primitive: Primitive, view: Tensor) -> Tensor:
    """An ordinary copy of an indirect view, so that the tape saves one."""
    if primitive.is_view or primitive is (copy := PRIMITIVES["_to_copy"]):
        return view
    return interpret(copy, (view,), (view._spec_.like(),), None)


def _is_transformed() -> bool:
    stack = state.stack
    is_open = stack.levels or stack.by_rank[Rank.DISPATCH_MODE] or stack.fake_kind or stack.recorder
    return bool((is_open and not state.records_plainly) or state.pulls_back)


class Kinds(Interpreter):
    """Makes views, and deals with operands that have no array. Only real work goes below it.

    A fake mode is one of these with a `fake_kind`, which every result then has.
    """

    rank = Rank.KINDS

    def __init__(self, fake_kind: Valueless | None) -> None:
        self.fake_kind = fake_kind

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        valueless, has_zero, has_real = self.fake_kind, False, False
        indirect = None
        for each in operands if into is None else (*operands, into):
            if isinstance(each, Tensor):
                if each._array_ is not None:
                    has_real = True
                elif (kind := each._kind_) is valueless:
                    pass
                elif isinstance(kind, Subclass):
                    return kind.apply(plan, operands, into)
                elif kind is ZERO:
                    has_zero = True
                elif isinstance(kind, Indirect):
                    indirect, has_real = kind, True
                elif valueless is None or valueless is META:
                    valueless = kind
        if indirect is not None and not plan.is_view:
            return indirect.apply(plan, operands, into)
        if has_zero and kind_of(into) is ZERO:
            raise RuntimeError("a lazy zero tensor cannot be written; clone() it first")
        if valueless is not None or plan.spec.device is devices.META:
            if isinstance(valueless, DryRunKind):
                return valueless.apply(plan, operands, into)
            return without_values(plan, operands, into, valueless or META, has_real)
        if plan.is_view:
            return view_of(plan, operands[0], plan.primitive.kind_of_view(operands[0]))
        if has_zero:
            is_zero = [kind_of(each) is ZERO for each in operands]
            if into is None and plan.primitive.keeps_zero and plan.primitive.keeps_zero(*is_zero):
                return ZERO.new(plan.spec)
            operands = [_dense(below, x) if kind_of(x) is ZERO else x for x in operands]
        return below(plan, operands, into)


def without_values(
    plan: Plan, operands: Sequence[Any], into: Tensor | None, kind: Valueless, has_real: bool
) -> Tensor:
    """Follow every rule of a call on fake or meta tensors, and skip its kernel."""
    if has_real and not kind.accepts_real_operands:
        raise RuntimeError(
            f"{plan.primitive} was given a real tensor among fake ones; convert it with "
            "from_tensor(), or make the FakeTensorMode with allow_non_fake_inputs=True"
        )
    if kind is META and plan.spec.device is not devices.META:
        raise NotImplementedError("a meta tensor has no values to copy to another device")
    if plan.is_view:
        return view_of(plan, operands[0], kind)
    if into is None:
        return kind.new(plan.spec)
    if into._array_ is not None:
        raise RuntimeError(f"{kind.noun} cannot be written into a real one")
    mutation.checked_writer(plan, operands, into)
    counter_of(into)[0] += 1
    return into


def view_of(plan: Plan, source: Tensor, kind: Kind | None) -> Tensor:
    """A view without history, which shares its operand's storage and version counter."""
    storage, spec = source._storage_ or storage_of(source), plan.spec
    offset = source._offset_ + plan.shift
    if kind is not None:
        result = kind.new(spec)
    elif spec.hinted is None and type(offset) is int and spec.numel:
        result = _new(tensor._concrete)  # `wrap` and `Storage.window`, written out for speed
        result._array_ = _array(spec.shape, spec.numpy, storage.memory, offset, spec.byte_strides)
        result._spec_ = spec
        result._node_ = result._view_ = result._grad = None
    else:
        result = wrap(storage.window(spec, offset), spec)
    result._storage_, result._counter_, result._offset_ = storage, source._counter_, offset
    return result


def _dense(below: Handler, zero: Tensor) -> Tensor:
    """Real zeros with the same strides, so that the plan still fits."""
    spec = zero._spec_
    memory = spec.fresh((spec.span // spec.dtype.itemsize,))
    filled = below(plan_for(PRIMITIVES["full"], (0,), (memory,)), (0,), None)
    view = plan_for(PRIMITIVES["as_strided"], (filled,), (spec.shape, spec.strides, 0))
    return view_of(view, filled, None)


class Execution(Interpreter):
    """The bottom of a stack: its recorder if it has one, or else the queue, or else the kernel."""

    rank = Rank.EXECUTION

    def __init__(self, recorder: Recorder | None) -> None:
        self.recorder = recorder

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Operand], into: Tensor | None
    ) -> Tensor:
        executor = self.recorder or deferral.queue
        if into is not None:
            return write(plan, operands, into, executor)
        return run_kernel(plan, operands) if executor is None else executor.compute(plan, operands)


class AtOnce(Execution):
    """The bottom of the stack inside a kernel, whose own calls cannot wait."""

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Operand], into: Tensor | None
    ) -> Tensor:
        return run_kernel(plan, operands) if into is None else write(plan, operands, into, None)


def run_kernel(plan: Plan, operands: Sequence[Operand]) -> Tensor:
    """Compute a result at once."""
    if plan.spec.device.type == "cuda":  # what a GPU cannot hold, the host may not either
        find_room(plan.spec)
    return placed(quiet().run(plan.kernel, *arrays_of(operands)), plan.spec)


def arrays_of(operands: Sequence[Operand]) -> list[object]:
    return [operand._array_ if isinstance(operand, Tensor) else operand for operand in operands]


def write(
    plan: Plan, operands: Sequence[Operand], target: Tensor, executor: Executor | None
) -> Tensor:
    """Check a write, make it or give it to an executor, and count it."""
    writer = plan.in_place
    if writer is None or target._storage_ is not None or target is not operands[0]:
        writer = mutation.checked_writer(plan, operands, target)
    if executor is not None:
        executor.write(plan, operands, target, writer)
    elif len(operands) == 2 and target is operands[0]:  # the next case, written out for speed
        array, y = target._array_, operands[1]
        quiet().run(writer, array, array, y._array_ if isinstance(y, Tensor) else y)
    else:
        quiet().run(writer, target._array_, *arrays_of(operands))
    (target._counter_ or counter_of(target))[0] += 1
    return target


make_permanent(Execution(None))
make_permanent(Kinds(None))
relocation.note_writers(view_of, write)
