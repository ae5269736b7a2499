"""Tensors that have no array of their own: wrappers, fakes, lazy zeros and wrapper subclasses.

Such a tensor's `_array_` is None, which is all that the hot path tests, and its `_kind_` says what
it is. It still has a spec, a storage and a version counter, so views and autograd need not ask.
"""

from __future__ import annotations

from collections.abc import Sequence
from threading import get_ident
from typing import Any, Self

import numpy as np

from rushlight._core import deferral, dtypes, hardware
from rushlight._core import tensor as tensor_base
from rushlight._core.primitive import Operand, Plan
from rushlight._core.spec import Spec
from rushlight._core.stack import Interpreter, Rank
from rushlight._core.state import pop, push, state
from rushlight._core.tensor import Array, Tensor, alias, counter_of, storage_of, wrap
from rushlight._core.warn import user_frame


class Kind:
    tensor_class: type[Tensor] | None = None

    def new(self, spec: Spec) -> Tensor:
        tensor: Tensor = tensor_base.blank(self.tensor_class or tensor_base._concrete)
        tensor._array_ = None  # type: ignore[assignment]
        tensor._spec_, tensor._kind_, tensor._offset_ = spec, self, 0
        tensor._storage_ = tensor._counter_ = tensor._inner_ = None
        tensor._node_ = tensor._view_ = tensor._grad = None
        return tensor

    def alias(self, tensor: Tensor, cls: type[Tensor] | None) -> Tensor:
        """Another tensor of this kind, to which the caller gives the same storage."""
        result = wrap(None, tensor._spec_, cls or self.tensor_class)  # type: ignore[arg-type]
        result._kind_, result._inner_ = self, tensor._inner_
        return result

    def share_attributes(self, source: Tensor, target: Tensor) -> None:
        """Give `target` whatever else `source` keeps its elements in."""

    def values(self, tensor: Tensor, how: str) -> Array:
        """The tensor's values, for Python to read by `how`."""
        raise NotImplementedError


class Valueless(Kind):
    """Fake tensors and those on the meta device. They follow every rule, and skip the kernel."""

    def __init__(self, noun: str, accepts_real_operands: bool) -> None:
        self.noun, self.accepts_real_operands = noun, accepts_real_operands

    def values(self, tensor: Tensor, how: str) -> Array:
        frame = user_frame()[0]
        error = NotImplementedError if self is META and how != "item()" else RuntimeError
        raise error(
            f"{self.noun} has no values, but {frame.f_code.co_filename}:{frame.f_lineno} "
            f"reads them, by {how}"
        )


class DryRunKind(Valueless):
    """The fakes of a dry run, which mix with real tensors and stand in for a checkpoint's."""

    def apply(self, plan: Plan, operands: Sequence[Operand], into: Tensor | None) -> Tensor:
        """Make any call, with or without its kernel."""
        raise NotImplementedError

    def claim(self, tensor: Tensor) -> object:
        """Take note of a tensor whose storage no primitive made."""
        raise NotImplementedError

    def reads_record(self, dtype: dtypes.dtype, count: int) -> bool:
        """Whether so many elements in a checkpoint are metadata, such as a count of steps."""
        raise NotImplementedError

    def saving_to(self, file: Any) -> Any:
        """What `save` may write to instead of this path or open file, or None."""
        raise NotImplementedError


def open_dry_run() -> DryRunKind | None:
    """The dry run that is under way, if any."""
    kind = state.stack.fake_kind
    return kind if isinstance(kind, DryRunKind) else None


class Subclass(Kind):
    """The kind of tensors whose class defines `__torch_dispatch__`."""

    def apply(self, plan: Plan, operands: Sequence[Operand], into: Tensor | None) -> Tensor:
        """Give a call in which one of them takes part to their handlers."""
        raise NotImplementedError

    def overrule(self, name: str, operands: Sequence[Tensor]) -> Tensor | None:
        """What their handlers make of an ATen operator that refuses these operands, if asked."""
        return None


class Composite(Subclass):
    """Sparse tensors: records of dense ones, which hold all their values and their history."""

    fields: tuple[str, ...]  # the attributes of such a record

    def assembled(self, spec: Spec, *fields: Any) -> Tensor:
        """The tensor with these values for its `fields`."""
        raise NotImplementedError

    def over(self, tensor: Any, values: Tensor) -> Tensor:
        """The tensor with other stored values."""
        raise NotImplementedError


class Indirect(Kind):
    """Views whose values are worked out from their storage's, each time that they are used."""

    def apply(self, plan: Plan, operands: Sequence[Operand], into: Tensor | None) -> Tensor:
        """Make a call, other than a view, in which one of them takes part."""
        raise NotImplementedError


class _Zero(Kind):
    def values(self, tensor: Tensor, how: str) -> Array:
        return np.broadcast_to(np.zeros((), tensor._spec_.numpy), tensor._spec_.shape)


META = Valueless("a meta tensor", accepts_real_operands=True)
ZERO = _Zero()


class Level(Kind, Interpreter):
    """An open transform. Its tensors wrap tensors from the levels beneath it.

    It unwraps a call's operands, makes calls of its own within `Beneath`, and wraps the result.
    """

    rank = Rank.TRANSFORM
    thread: int | None = None  # in which it is open

    def escaped(self, tensor: Tensor) -> Tensor:
        """What one of its tensors stands for once the level has closed."""
        return tensor._inner_  # type: ignore[return-value]

    def owns(self, value: object) -> bool:
        return isinstance(value, Tensor) and value._array_ is None and value._kind_ is self

    def wrapper(self, inner: Tensor, spec: Spec) -> Tensor:
        tensor = object.__new__(tensor_base._concrete)  # `new`, written out for speed
        tensor._array_ = tensor._node_ = tensor._view_ = tensor._grad = None  # type: ignore[assignment]
        tensor._spec_, tensor._offset_ = spec, inner._offset_
        tensor._kind_, tensor._inner_ = self, inner
        tensor._storage_ = inner._storage_ or storage_of(inner)
        tensor._counter_ = inner._counter_ or counter_of(inner)
        return tensor

    def unwrapped(self, value: Any) -> Any:
        return value._inner_ if self.owns(value) else value

    def without_closed_levels(self, value: Any) -> Any:
        """The value without the wrappers of levels that have closed, other than this one."""
        return unwrap_closed(value, self)

    def __enter__(self) -> Self:
        self.thread = get_ident()
        push(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.thread = None
        pop(self.rank)


class Beneath:
    """Runs a block with the innermost level set aside, and gradients on only if `allows_grad`."""

    __slots__ = ("_allows_grad", "_inner", "_outer", "_was_enabled")

    def __init__(self, allows_grad: bool = True) -> None:
        self._allows_grad = allows_grad

    def __enter__(self) -> None:
        outer = self._outer = state.stack  # `using`, written out for speed
        state.stack = self._inner = outer.popped(Rank.TRANSFORM)
        self._was_enabled = state.grad_enabled
        if not self._allows_grad:
            state.grad_enabled = False

    def __exit__(self, *exception: object) -> None:
        stack, state.grad_enabled = state.stack, self._was_enabled
        is_same = stack is self._inner
        state.stack = self._outer if is_same else stack.replaced(Rank.TRANSFORM, self._outer.levels)


def kind_of(value: object) -> Kind | None:
    return value._kind_ if isinstance(value, Tensor) and value._array_ is None else None


def is_composite(value: object) -> bool:
    return isinstance(kind_of(value), Composite)


def unwrap_closed(value: Any, kept: Level | None = None) -> Any:
    """The value without the wrappers of levels that have closed, down to those of `kept`."""
    while isinstance(kind := kind_of(value), Level) and not (
        kind is kept or kind in state.stack.levels
    ):
        if kind.thread not in (None, get_ident()):
            raise RuntimeError(
                "a tensor from inside grad, jvp, vmap or a nested dual level was used on another "
                "thread, where the transform cannot follow it; apply the transform in that thread"
            )
        value = kind.escaped(value)
    return value


def innermost(tensor: Tensor) -> Tensor:
    while isinstance(kind_of(tensor), Level):
        tensor = tensor._inner_  # type: ignore[assignment]
    return tensor


def values_of(tensor: Tensor, how: str) -> Array:
    if tensor._array_ is None:
        tensor = unwrap_closed(tensor)
    if tensor._array_ is None:
        return tensor._kind_.values(tensor, how)
    if (queue := deferral.listener) is not None:
        queue.flush(tensor)
    return hardware.on_host(tensor._array_)


def detached(tensor: Tensor, counter: list[int] | None = None) -> Tensor:
    """An alias without history or tangent at any level, perhaps with another version counter."""
    if tensor._array_ is None:
        tensor = unwrap_closed(tensor)
    result = alias(tensor)
    result._counter_ = counter or result._counter_
    if isinstance(kind_of(tensor), Level):
        result._inner_ = detached(tensor._inner_, counter)  # type: ignore[arg-type]
    return result
