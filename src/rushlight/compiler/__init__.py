"""`torch.compiler`: the switches of `compile`."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from rushlight._compiler.capture.deferred.scope import queue
from rushlight._compiler.capture.deferred.warmup import end_warmup
from rushlight._compiler.capture.function import Compiled
from rushlight._compiler.capture.refusal import CompileWarning
from rushlight._core.marks import Calls
from rushlight._core.missing import missing_name
from rushlight._core.naming import publish as _publish
from rushlight._core.state import not_replayable

__calls__ = Calls.INTERNAL
__all__ = [
    "CompileWarning", "allow_in_graph", "assume_constant_result", "cudagraph_mark_step_begin",
    "disable", "is_compiling", "is_dynamo_compiling", "is_exporting", "list_backends", "reset",
]  # fmt: skip

T = TypeVar("T")

_reports_compiling = False


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Mark a function that must run as Python, so that whatever calls it is not replayed."""
    if fn is None:
        return functools.partial(disable, reason=reason)

    @functools.wraps(fn, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        not_replayable(f"calls a function marked with compiler.disable ({reason or 'no reason'})")
        return fn(*args, **kwargs)

    return run


def allow_in_graph(fn: T) -> T:
    """The function itself, which is recorded like any other."""
    return fn


def assume_constant_result(fn: T) -> T:
    """The function itself. Nothing is assumed: what it reads is guarded as usual."""
    return fn


def cudagraph_mark_step_begin() -> None:
    """A hint. Results of compiled calls own their memory, so a step needs no mark."""


def list_backends(exclude_tags: Iterable[str] | None = ("debug", "experimental")) -> list[str]:
    """The names that `compile` accepts as its `backend`, all of which mean the same."""
    debugging = [] if "debug" in (exclude_tags or ()) else ["aot_eager", "eager"]
    return sorted(["cudagraphs", "inductor", *debugging])


def is_dynamo_compiling() -> bool:
    """Always False, since no bytecode is ever interpreted."""
    return False


def is_compiling() -> bool:
    """False, except under `check`. A recording is an eager call, and must take eager's paths."""
    return _reports_compiling


def is_exporting() -> bool:
    """Always False."""
    return False


def reset() -> None:
    """Forget what compiled functions and deferred execution have recorded. The disk cache stays."""
    for compiled in list(Compiled.instances):
        compiled.reset()
    end_warmup()
    queue.forget()


_publish(__name__, __all__)

if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
