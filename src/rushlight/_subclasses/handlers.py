"""Gives a primitive to dispatch modes and wrapper subclasses, beneath autograd."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Self

from rushlight._core import interpreters, mutation
from rushlight._core.dispatch import call
from rushlight._core.kinds import Subclass, kind_of
from rushlight._core.primitive import Plan
from rushlight._core.stack import Handler, Rank
from rushlight._core.state import pop, push, state, using
from rushlight._core.tensor import Tensor, counter_of, storage_of
from rushlight._primitives import copies
from rushlight._subclasses import dispatching
from rushlight._subclasses.aten import OpOverload, aten
from rushlight._subclasses.aten_spelling import spelled
from rushlight._subclasses.conversion import alias_with_attributes


class TorchDispatchMode:
    """Subclass this and define `__torch_dispatch__`, to see every operator in a `with` block.

    The mode is off inside its own handler. It belongs to the thread that entered it.
    """

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_dispatch__")

    def __enter__(self) -> Self:
        push(_DispatchMode(self))
        return self

    def __exit__(self, *exception: object) -> None:
        pop(Rank.DISPATCH_MODE)


class _DispatchMode(dispatching.DispatchMode):
    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        return handle(plan, operands, into)


def return_and_correct_aliasing(func: OpOverload, args: Any, kwargs: Any, out: Any) -> Any:
    """What a wrapper's handler should return: the tensor written if there is one, or else `out`.

    A view is made to share its operand's storage afterwards, whether or not this is called.
    """
    return (kwargs or {}).get("out", args[0]) if func._schema.is_mutable else out


def _is_wrapper(value: Any) -> bool:
    return isinstance(kind_of(value), Subclass)


def handle(plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
    """Give a primitive, as an ATen operator, to the modes and to its operands' classes."""
    if state.skips_dispatch:
        return _unhandled(plan, operands, into)
    with interpreters.BeneathAutograd():
        if into is not None:
            return _write(plan, operands, into)
        if plan.primitive is copies.constant:  # ATen makes the tensor first, and then shows it
            result = aten.lift_fresh._run(_unhandled(plan, operands, None))
        elif plan.primitive.name == "connect":  # its second operand is for autograd alone
            result = operands[0].clone()
        else:
            result = dispatching.offer(*spelled(plan, operands, None))
        if not isinstance(result, Tensor):
            raise TypeError(
                f"__torch_dispatch__ returned {type(result).__name__} for {plan.primitive}"
            )
        # Autograd is about to give it a history, which must not show through another reference.
        unshared = object()
        if sys.getrefcount(result) > sys.getrefcount(unshared) or hasattr(result, "_dual_"):
            result = alias_with_attributes(result)
        result._node_ = result._view_ = None
        return (
            _as_view(plan, operands[0], result) if plan.primitive.is_view else _laid(plan, result)
        )


def overrule(name: str, operands: Sequence[Tensor]) -> Tensor | None:
    """Autograd has no rule for this call, so it stays on, and follows what the handler does."""
    if state.skips_dispatch:
        return None
    result: Tensor = dispatching.offer(getattr(aten, name).default, tuple(operands), {})
    return result


def _write(plan: Plan, operands: Sequence[Any], target: Tensor) -> Tensor:
    func, args, kwargs = spelled(plan, operands, target)
    if _is_wrapper(target):  # nothing beneath will look at the wrapper itself
        mutation.checked_writer(plan, operands, target)
    version = counter_of(target)[0]
    dispatching.offer(func, args, kwargs)
    counter_of(target)[0] = version + 1
    return target


def _as_view(plan: Plan, source: Tensor, result: Tensor) -> Tensor:
    if _is_wrapper(result) and result._inner_ is None:
        result._storage_, result._offset_ = storage_of(source), source._offset_ + plan.shift
    storage_of(result)
    result._counter_ = counter_of(source)
    return result


def _laid(plan: Plan, result: Tensor) -> Tensor:
    """Operators and the tape count on a plain result having the strides of its plan."""
    if (
        result._spec_ is plan.spec
        or result._array_ is None
        or not result._spec_.is_alike(plan.spec)
    ):
        return result
    with dispatching.no_dispatch():
        return call(copies.convert, result, plan.spec)


def _unhandled(plan: Plan, operands: Sequence[Any], into: Tensor | None) -> Tensor:
    with using(Rank.DISPATCH_MODE, ()):
        result = state.stack.below_modes(plan, list(map(_own_values, operands)), _own_values(into))
    return result if into is None else into


def _own_values(value: Any) -> Any:
    if not _is_wrapper(value):
        return value
    if value._inner_ is None:
        raise RuntimeError(
            f"{type(value).__name__} is a wrapper without values of its own, so an operator "
            "cannot pass by its __torch_dispatch__; unwrap it first"
        )
    value._inner_._counter_ = value._counter_
    return value._inner_
