"""Lets deferred execution replay the outermost call of a transform, as it does a module's."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._core import deferral, marks
from rushlight._core.state import state

F = TypeVar("F", bound=Callable[..., object])


def replayable(transform: F, function: object = None) -> F:
    """`function` is what it transforms. Without one it is a decorator, and calls give `func`."""

    @marks.made_for_each_use
    def call(*args: Any, **kwargs: Any) -> object:
        if deferral.queue is not None and state.stack.is_empty:
            given = (args[0] if args else kwargs.get("func")) if function is None else function
            *outer, inmost = transform.__code__, *_sources_of(given)
            if replay := deferral.replayer_of(inmost, tuple(map(id, outer))):
                return replay(types.SimpleNamespace(forward=transform), args, kwargs)
        return transform(*args, **kwargs)

    return cast(F, functools.wraps(transform)(call) if function is None else call)


def _sources_of(function: object) -> list[types.CodeType | type]:
    """What stays the same when it is made again: its code or class, and that of what it wraps."""
    sources: list[types.CodeType | type] = []
    seen: set[int] = set()
    while function is not None and id(function) not in seen:
        seen.add(id(function))
        if isinstance(function, functools.partial):
            sources.append(functools.partial)
            function = function.func
        elif isinstance(function, types.FunctionType | types.MethodType):
            sources.append(getattr(function, "__code__", type(function)))
            function = getattr(function, "__wrapped__", None)
        else:
            break
    return sources if function is None and sources else [*sources, type(function)]
