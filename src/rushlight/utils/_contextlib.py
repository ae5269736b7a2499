"""A base for context managers that also decorate functions."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Self, TypeVar

F = TypeVar("F", bound=Callable[..., object])


class _DecoratorContextManager(contextlib.ContextDecorator):
    """Each call of a decorated function runs within a fresh `clone()`."""

    def clone(self) -> Self:
        return type(self)()

    def _recreate_cm(self) -> Self:
        return self.clone()

    def __call__(self, func: F) -> F:
        if inspect.isgeneratorfunction(func):
            raise NotImplementedError(f"decorating a generator with {type(self).__name__}")
        return super().__call__(func)
