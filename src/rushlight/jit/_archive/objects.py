"""The base classes of what an archive holds."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

from rushlight._core import marks
from rushlight.jit import _calling
from rushlight.jit._script import RecursiveScriptModule

if TYPE_CHECKING:
    from rushlight.jit._archive.program import Program

__tracing__ = marks.Tracing.LIKE_USER_CODE


class Archived:
    """An object whose class an archive defines. Its pickle carries the source."""

    __slots__ = ()
    _program: ClassVar[Callable[[], Program]]  # a function, which `compile` does not look into

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        cls = type(self)
        make, name = cls._program().instance, f"{cls.__module__}.{cls.__name__}"
        if isinstance(self, enum.Enum):
            return make, (name, self.value)
        if isinstance(self, tuple):
            return make, (name, *self)
        return make, (name,), self.__getstate__()


class ArchivedModule(Archived, RecursiveScriptModule):
    """A module of an archive."""

    __call__ = _calling.call

    def __getitem__(self, key: int | str) -> object:
        """A child by name or position, which is how the source indexes a container."""
        return self._modules[key] if isinstance(key, str) else list(self._modules.values())[key]


class HookedModule(ArchivedModule):
    """Runs the hooks that were scripted with it. Its parent's source calls them by itself."""

    _before: ClassVar[Sequence[Callable[..., object]]]
    _after: ClassVar[Sequence[Callable[..., object]]]

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        for hook in self._before:
            if (given := hook(self, args)) is not None:
                args = given if isinstance(given, tuple) else (given,)
        output = _calling.call(self, *args, **kwargs)
        for hook in self._after:
            if (given := hook(self, args, output)) is not None:
                output = given
        return output
