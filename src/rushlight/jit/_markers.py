"""What code says to TorchScript's compiler, and asks of it. Here it all runs as Python."""

from __future__ import annotations

import builtins
import contextlib
import types
import typing
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from rushlight.futures import Future

__all__ = [
    "Error",
    "ScriptWarning",
    "TracerWarning",
    "TracingCheckError",
    "_drop",
    "_fork",
    "_overload",
    "_overload_method",
    "_script_if_tracing",
    "_unwrap_optional",
    "_wait",
    "annotate",
    "enable_onednn_fusion",
    "export",
    "fork",
    "fuser",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "optimized_execution",
    "script_if_tracing",
    "script_method",
    "set_fusion_strategy",
    "unused",
    "wait",
]

T = TypeVar("T")
P = ParamSpec("P")


class Error(Exception):
    """What a `raise` or a failed `assert` within a scripted module gives."""


class ScriptWarning(Warning):
    """For programs that filter it. Nothing issues it."""


class TracerWarning(Warning):
    """What `trace` issues if its code gives other results for the same inputs."""


class TracingCheckError(Exception):
    """For programs that catch it. Nothing raises it, since a traced function is the original."""


def export(fn: T) -> T:
    """The function or class itself."""
    return fn


interface = script_if_tracing = script_method = unused = export
_drop = _overload = _overload_method = _script_if_tracing = export


def ignore(drop: object = False, **kwargs: object) -> Callable[..., object]:
    """The function itself, as `@ignore` or as `@ignore(drop=...)`."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: T) -> T:
    """The value itself."""
    return the_value


def _unwrap_optional(x: T | None) -> T:
    if x is None:
        raise AssertionError("an optional value that must be present is None")
    return x


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


def isinstance(obj: object, target_type: typing.Any) -> bool:
    """Python's `isinstance`, which also looks into containers, as for `List[Optional[int]]`."""
    if type(target_type) is tuple:
        return any(isinstance(obj, each) for each in target_type)
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if origin is None:
        return target_type is typing.Any or builtins.isinstance(obj, target_type)
    if origin in (typing.Union, types.UnionType):
        return isinstance(obj, parts)
    if not parts:
        raise RuntimeError(f"{target_type} needs the type of its elements, as in List[int]")
    if not builtins.isinstance(obj, origin):
        return False
    if builtins.isinstance(obj, dict):
        return all(isinstance(k, parts[0]) and isinstance(v, parts[1]) for k, v in obj.items())
    if builtins.isinstance(obj, tuple) and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    is_sequence = builtins.isinstance(obj, (list, tuple))
    return not is_sequence or all(isinstance(each, parts[0]) for each in obj)


def fork(func: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Call `func` now, on this thread, and give its result as a future."""
    future: Future[T] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[T]) -> T:
    """The result of a `fork`."""
    return future.wait()


_fork, _wait = fork, wait

_fusion_strategy = [("STATIC", 2), ("DYNAMIC", 10)]


def set_fusion_strategy(strategy: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    """A speed hint, which changes nothing. Gives the one before."""
    global _fusion_strategy
    before, _fusion_strategy = _fusion_strategy, list(strategy)
    return before


def enable_onednn_fusion(enabled: bool) -> None:
    """A speed hint, which changes nothing."""


def optimized_execution(should_optimize: bool) -> contextlib.AbstractContextManager[None]:
    """A speed hint, which changes nothing."""
    return contextlib.nullcontext()


def fuser(name: str) -> contextlib.AbstractContextManager[None]:
    """A speed hint, which changes nothing."""
    return contextlib.nullcontext()
