"""The `__torch_dispatch__` protocol: who is offered an operator, and in what order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._subclasses.overriding import (
    DisableTorchFunction,
    Function,
    candidates,
    declined_error,
)


@contextlib.contextmanager
def no_dispatch() -> Iterator[None]:
    """In this block, operators pass by dispatch modes, fake mode and `__torch_dispatch__`."""
    previous = state.skips_dispatch, state.fake_kind
    state.skips_dispatch, state.fake_kind = True, None
    try:
        yield
    finally:
        state.skips_dispatch, state.fake_kind = previous


def no_handler(func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """Run an operator on the values that its arguments hold themselves, giving plain tensors."""
    with no_dispatch():
        return func(*args, **(kwargs or {}))


def dispatches(cls: type) -> bool:
    """Whether this is a class of tensors that defines `__torch_dispatch__`."""
    return issubclass(cls, Tensor) and cls.__torch_dispatch__ is not no_handler


def is_watched(tensor: Any) -> bool:
    return not state.skips_dispatch and (bool(state.modes) or dispatches(type(tensor)))


class _BeneathPublicCalls(DisableTorchFunction):
    """`__torch_function__` and autocast have had their turn."""

    def __enter__(self) -> None:
        super().__enter__()
        self._autocast, state.autocast = state.autocast, None

    def __exit__(self, *exception: object) -> None:
        state.autocast = self._autocast
        super().__exit__()


def offer(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Give an operator to the innermost mode, and then to each subclass until one accepts."""
    wrappers = candidates((*args, *kwargs.values()), dispatches)
    types, modes = tuple(map(type, wrappers)), state.modes
    with _BeneathPublicCalls():
        if modes:
            state.modes = modes[:-1]
            try:
                result = modes[-1].__torch_dispatch__(func, types, args, kwargs)
            finally:
                state.modes = modes
            if result is not NotImplemented:
                return result
        # A mode that declined is on again, so it sees what the subclass makes of the operator.
        for wrapper in wrappers:
            result = wrapper.__torch_dispatch__(func, types, args, kwargs)
            if result is not NotImplemented:
                return result
    raise declined_error("__torch_dispatch__", func, [*map(type, modes[-1:]), *types])
