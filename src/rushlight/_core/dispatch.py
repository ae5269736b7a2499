"""Calls a primitive: directly if the stack of interpreters is empty, and else through the stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from rushlight._core import deferral, tensor
from rushlight._core.faking import beside
from rushlight._core.interpreters import interpret, view_of, write
from rushlight._core.primitive import Operand, Params, Plan, Primitive, quiet
from rushlight._core.stack import IN_USE
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, View, storage_of

if TYPE_CHECKING:
    from rushlight.autograd._tape import PrimitiveNode


class Tape(Protocol):
    """What the fast path needs of autograd, which lives in a later layer."""

    def record(self, plan: Plan, operands: Sequence[Operand], result: Tensor, /) -> object:
        """Give a result its history."""

    def record_unary(self, plan: Plan, x: Tensor, result: Tensor, /) -> object:
        """The same, faster, for one operand."""

    def before_write(
        self, plan: Plan, operands: Sequence[Operand], target: Tensor, /
    ) -> PrimitiveNode | None:
        """Refuse a write, or save what it is about to destroy and return its node."""

    def after_write(self, node: PrimitiveNode, target: Tensor, /) -> None:
        """Make that node the history of the target, and of whatever it is a view of."""


F = TypeVar("F")
tape = cast(Tape, None)  # set by autograd
_ABSENT = object()


def call(
    primitive: Primitive,
    x: Any,
    y: Any = _ABSENT,
    /,
    *rest: Operand,
    into: Tensor | None = None,
) -> Tensor:
    """Apply a primitive to its operands and then its parameters, perhaps writing `into` a tensor.

    This is the fast path, for host tensors whose plan is cached while the stack is empty. It does
    what the permanent interpreters would: run or queue the kernel, and tape the call. One and two
    operands are written out, because a loop and a starred call would cost a third more.
    """
    if IN_USE and not state.stack.is_empty:
        return _through_the_stack(primitive, x, y, rest, into)
    arity = primitive.arity if isinstance(x, Tensor) and x._array_ is not None else 0
    operands: tuple[Operand, ...]
    arrays: list[Operand]
    if arity == 1:
        operands, tracked = (x,), x._node_ or x._view_
        key = (x._spec_,) if y is _ABSENT else (x._spec_, y) + rest  # noqa: RUF005 - faster
    elif arity == 2 and not isinstance(y, Tensor):
        operands, tracked, second = (x, y), x._node_ or x._view_, y
        key = (x._spec_, type(y)) + rest if rest else (x._spec_, type(y))  # noqa: RUF005
    elif arity == 2 and (second := y._array_) is not None:
        operands, tracked = (x, y), x._node_ or y._node_ or x._view_ or y._view_
        key = (x._spec_, y._spec_) + rest if rest else (x._spec_, y._spec_)  # noqa: RUF005
    elif primitive.arity == 1 and type(x) is int and not rest:  # a factory
        operands, arrays, tracked, key = (x,), [x], None, (int,) if y is _ABSENT else (int, y)
    else:
        parts = [x] if y is _ABSENT else [x, y, *rest]
        arrays = parts[: len(parts) - len(primitive.param_names)]
        operands, tracked, arity, position = tuple(arrays), None, 0, 0
        for each in operands:
            if not isinstance(each, Tensor):
                parts[position] = type(each)
            elif each._array_ is None:
                return _through_the_stack(primitive, x, y, rest, into)
            else:
                parts[position], arrays[position] = each._spec_, each._array_
                tracked = tracked or each._node_ or each._view_
            position += 1  # noqa: SIM113 - faster than enumerate
        key = tuple(parts)
    plan = primitive.plans.get(key)
    if plan is None and into is None:
        plan = primitive.plan(key)
    if plan is None or not plan.is_plain:
        return _through_the_stack(primitive, x, y, rest, into)
    if into is not None:
        if getattr(into, "_array_", None) is None:
            return _through_the_stack(primitive, x, y, rest, into)
        is_taped = (tracked or into._node_ or into._view_) and state.grad_enabled
        node = tape.before_write(plan, operands, into) if is_taped else None
        write(plan, operands, into, deferral.queue)
        if node is not None:
            tape.after_write(node, into)
        return into
    if plan.is_view:
        return link_view(plan, x, view_of(plan, x, None))
    if (queue := deferral.queue) is None:
        kernel = plan.made_kernel or plan.kernel
        result: Tensor = tensor.blank(tensor._concrete)  # `wrap`, written out for speed
        if arity == 1:
            result._array_ = quiet().run(kernel, x._array_)
        elif arity == 2:
            result._array_ = quiet().run(kernel, x._array_, second)
        else:
            result._array_ = quiet().run(kernel, *arrays)
        result._spec_, result._offset_ = plan.spec, 0
        result._storage_ = result._counter_ = result._node_ = result._view_ = result._grad = None
    else:
        result = queue.compute(plan, operands)
    if tracked and state.grad_enabled:
        if arity == 1:
            tape.record_unary(plan, x, result)
        else:
            tape.record(plan, operands, result)
    return result


def _through_the_stack(
    primitive: Primitive, x: Operand, y: Operand, rest: Params, into: Tensor | None
) -> Tensor:
    arguments = (x,) if y is _ABSENT else (x, y) + rest  # noqa: RUF005
    count = len(arguments) - len(primitive.param_names)
    result = interpret(primitive, arguments[:count], arguments[count:], into)
    if into is not None and hasattr(into._storage_, "on_write"):
        for listener in list(storage_of(into).on_write.values()):
            listener(into)
    return result


# For an operator, a number of arguments and what a call with only those comes to if the first is a
# tensor. The public wrapper goes straight there, which saves as much time as the wrapper takes.
SHORT_CUTS: dict[object, tuple[int, Callable[..., Tensor]]] = {}


def by_default(primitive: Primitive) -> Callable[[F], F]:
    """Say that an operator is just this primitive, when it is given no more than the operands."""

    def register(operator: F) -> F:
        SHORT_CUTS[operator] = primitive.arity, MethodType(call, primitive)
        return operator

    return register


def call_beside(model: Tensor, factory: Primitive, *arguments: object) -> Tensor:
    """Apply a primitive that takes no tensor. The result is fake if `model` is, in any mode."""
    if model._array_ is not None:
        return call(factory, *arguments)
    with beside(model):
        return call(factory, *arguments)


def views_of(primitive: Primitive, x: Tensor, each_call: Iterable[Params]) -> list[Tensor]:
    """`call` for many views of one tensor, with the parameters of each."""
    if x._array_ is None or (IN_USE and not state.stack.is_empty):
        return [call(primitive, x, *params) for params in each_call]
    spec, known, views = (x._spec_,), primitive.plans.get, []
    for params in each_call:
        plan = known(key := spec + params) or primitive.plan(key)
        is_plain = plan.is_plain
        views.append(
            link_view(plan, x, view_of(plan, x, None)) if is_plain else call(primitive, x, *params)
        )
    return views


def link_view(plan: Plan, source: Tensor, result: Tensor) -> Tensor:
    """Give a view its history, and note how it was made."""
    if plan.primitive.derivatives[0] is None:
        return result
    parent, tracked = source._view_, state.grad_enabled
    if tracked and (parent is not None or source._node_ is not None):
        tape.record_unary(plan, source, result)
        parent = source._view_
    view = result._view_ = View()
    view.base = base = source if parent is None else parent.base
    view.tracked = tracked and (parent is None or parent.tracked)
    view.parent = parent
    view.plan = plan
    view.base_node = base._node_
    view.version = result._counter_[0]  # type: ignore[index]
    return result
