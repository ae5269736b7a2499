"""What becomes of a subclass of `Tensor`: when it is defined, and when it is given a call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight._core import tensor as tensor_base
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._subclasses import dispatching, overriding, shadowing
from rushlight._subclasses.conversion import as_subclass
from rushlight._subclasses.overriding import Function


def keep_class(
    cls: type[Tensor], func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
) -> Any:
    """Make the call, and give the tensors in its result this class."""
    for each in types:
        if not issubclass(cls, each):
            return NotImplemented
    was_skipping, state.skips_function_subclasses = state.skips_function_subclasses, True
    try:  # `DisableTorchFunctionSubclass`, written out for speed
        result = overriding.pass_on(func, args, kwargs)
    finally:
        state.skips_function_subclasses = was_skipping
    return result if func in stored_tensor_getters() else _converted(result, cls)


@functools.cache
def stored_tensor_getters() -> tuple[Function, ...]:
    """These must give the same object each time, so their results keep their own class."""
    plain: Any = tensor_base._concrete
    return plain.grad.__get__, plain._base.__get__


def _converted(value: Any, cls: type[Tensor]) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else as_subclass(value, cls)
    if not isinstance(value, (tuple, list)) or not any(isinstance(x, Tensor) for x in value):
        return value
    parts = [_converted(each, cls) for each in value]
    return getattr(type(value), "_make", type(value))(parts)


def prepare(cls: Any) -> None:
    """Called for every subclass of `Tensor` as it is defined."""
    if cls.__module__.startswith("rushlight."):
        overriding.add_inert(cls)
        cls.__torch_function__ = overriding.no_handler  # `Tensor`'s is for users' subclasses
        return
    shadowing.hide_overrides(cls)
    if dispatching.dispatches(cls):
        from rushlight._subclasses import wrappers  # it is slow to import, and seldom needed

        if getattr(cls.__torch_function__, "__func__", None) is keep_class:
            cls.__torch_function__ = overriding.no_handler
        wrappers.prepare_class(cls)


def change_class(tensor: Tensor, cls: type[Tensor]) -> None:
    """`tensor.__class__ = cls`, which makes a wrapper of it if the class dispatches."""
    vars(object)["__class__"].__set__(tensor, cls)
    if dispatching.dispatches(cls):
        from rushlight._subclasses import wrappers

        wrappers.hide_values(tensor)
