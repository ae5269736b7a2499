"""Switches for recording gradients. Each thread has its own."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._core import marks, tensor
from rushlight._core.missing import missing_name
from rushlight._core.state import note_a_new_setting, state

__calls__ = marks.Calls.FOR_THE_USER  # the function that it is given may be a public one

F = TypeVar("F", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether this thread records operations for backward."""
    return state.grad_enabled


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return state.inference


_inferring: set[int] = set()  # the threads that are inside `inference_mode`
_switching = threading.Lock()


def _blank_with_a_mark(cls: type[Any]) -> Any:
    made = object.__new__(cls)
    if state.inference:
        made._is_inference_ = True
    return made


def _set_inference(is_on: bool) -> None:
    state.inference = is_on
    with _switching:
        (_inferring.add if is_on else _inferring.discard)(threading.get_ident())
        if not tensor.has_inference_tensors:
            note_a_new_setting()
        tensor.has_inference_tensors = True
        tensor.blank = _blank_with_a_mark if _inferring else object.__new__


class _Mode:
    """A context manager that also decorates functions and generators, with or without `()`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and callable(args[0]):
            return cls()(args[0])  # type: ignore[call-arg]
        return super().__new__(cls)

    def __init__(self, enabled: bool, inference: bool | None = None) -> None:
        self._settings = enabled, inference
        self._previous: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        enabled, inference = self._settings
        self._previous.append((state.grad_enabled, state.inference))
        if inference is not None and inference is not state.inference:
            _set_inference(inference)
        state.grad_enabled = enabled and not state.inference

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled, inference = self._previous.pop()
        if inference is not state.inference:
            _set_inference(inference)

    def __call__(self, function: F) -> F:
        settings = self._settings

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with _Mode(*settings):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                try:
                    with _Mode(*settings):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as thrown:
                    resume, message = inner.throw, thrown

        return generate if inspect.isgeneratorfunction(function) else run  # type: ignore[return-value]


class no_grad(_Mode):
    """Do not record operations for backward."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_Mode):
    """Record operations for backward, even inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_Mode):
    """As `no_grad`, but `enable_grad` cannot undo it. Its tensors can be used anywhere."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode, inference=bool(mode))


class set_grad_enabled(_Mode):
    """Switch recording now; as a context manager, switch it back at the end."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"mode must be a bool, not {type(mode).__name__}")
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._previous:
            super().__enter__()

    def __call__(self, function: F) -> F:
        if self._previous:
            self.__exit__()
        return super().__call__(function)


class set_multithreading_enabled(contextlib.ContextDecorator):
    """A speed hint that changes nothing: a backward pass runs on the thread that began it."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
