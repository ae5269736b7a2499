"""The `__torch_dispatch__` protocol: who is offered an operator, and in what order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core.stack import Interpreter, Rank
from rushlight._core.state import state, using
from rushlight._core.tensor import Tensor
from rushlight._subclasses.overriding import (
    DisableTorchFunction,
    Function,
    candidates,
    declined_error,
)


@dataclass(eq=False)
class DispatchMode(Interpreter):
    """The place of a `TorchDispatchMode` in the stack."""

    rank = Rank.DISPATCH_MODE
    mode: Any


@contextlib.contextmanager
def no_dispatch() -> Iterator[None]:
    """In this block, operators pass by dispatch modes, fake mode and `__torch_dispatch__`."""
    previous, state.skips_dispatch = state.skips_dispatch, True
    try:
        with using(Rank.KINDS, ()):
            yield
    finally:
        state.skips_dispatch = previous


def no_handler(func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """Run an operator on the values that its arguments hold themselves, giving plain tensors."""
    with no_dispatch():
        return func(*args, **(kwargs or {}))


def dispatches(cls: type) -> bool:
    """Whether this is a class of tensors that defines `__torch_dispatch__`."""
    return issubclass(cls, Tensor) and cls.__torch_dispatch__ is not no_handler


def is_watched(tensor: Any) -> bool:
    return not state.skips_dispatch and (
        bool(state.stack.of(DispatchMode)) or dispatches(type(tensor))
    )


def offer(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Give an operator to the innermost mode, and then to each subclass until one accepts."""
    wrappers = candidates((*args, *kwargs.values()), dispatches)
    types = tuple(map(type, wrappers))
    modes = [each.mode for each in state.stack.of(DispatchMode)[-1:]]
    with DisableTorchFunction(), using(Rank.AUTOCAST, ()):  # which have had their turn
        if modes:
            with using(Rank.DISPATCH_MODE):
                result = modes[0].__torch_dispatch__(func, types, args, kwargs)
            if result is not NotImplemented:
                return result
        # A mode that declined is on again, so it sees what the subclass makes of the operator.
        for wrapper in wrappers:
            result = wrapper.__torch_dispatch__(func, types, args, kwargs)
            if result is not NotImplemented:
                return result
    raise declined_error("__torch_dispatch__", func, [*map(type, modes), *types])
