"""Times each primitive, and the blocks that the user labels."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from rushlight._core import deferral
from rushlight._core.missing import missing_name
from rushlight._core.primitive import Plan
from rushlight._core.stack import Handler, Interpreter, Rank
from rushlight._core.state import pop, push, state
from rushlight._core.tensor import Tensor
from rushlight.autograd.profiler_util import EventList, FunctionEvent

__all__ = ["profile", "record_function"]


class profile:
    """Within the block, this thread's primitives are timed. Compiled functions run eagerly."""

    def __init__(self, enabled: bool = True, *, record_shapes: bool = False, **others: Any) -> None:
        if asked := sorted(name for name, value in others.items() if value):
            raise NotImplementedError(f"the profiler's {', '.join(asked)} is not implemented")
        self.enabled, self.record_shapes = enabled, record_shapes
        self.function_events = EventList()
        self._open: list[FunctionEvent] = []

    def __enter__(self) -> Self:
        if self.enabled:
            if state.stack.of(_Profiling):
                raise RuntimeError("this thread is already being profiled")
            push(_Profiling(self))
        return self

    def __exit__(self, *exception: object) -> None:
        if _running() is self:
            pop(_Profiling.rank)

    @contextlib.contextmanager
    def _timing(self, name: str, operands: Sequence[Any] = ()) -> Iterator[None]:
        shapes = [list(getattr(each, "shape", ())) for each in operands if self.record_shapes]
        event = FunctionEvent(name, time.perf_counter() * 1e6, input_shapes=shapes)
        self.function_events.append(event)
        self._open.append(event)
        try:
            yield
        finally:
            event.cpu_time_total = time.perf_counter() * 1e6 - event.start
            self._open.pop().self_cpu_time_total += event.cpu_time_total
            if self._open:
                self._open[-1].self_cpu_time_total -= event.cpu_time_total

    def events(self) -> EventList:
        """Every event."""
        return self.function_events

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """The totals for each name."""
        return self.function_events.key_averages(group_by_input_shape)

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """Every event, as text."""
        return self.function_events.table(sort_by, row_limit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for a trace viewer."""
        self.function_events.export_chrome_trace(path)


class _Profiling(Interpreter):
    """Times each kernel. A queued one is run at once."""

    rank = Rank.PROFILER

    def __init__(self, profiler: profile) -> None:
        self.profiler = profiler

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        name = f"aten::{plan.primitive}{'' if into is None else '_'}"
        with self.profiler._timing(name, operands):
            result = below(plan, operands, into)
            deferral.flush()
            return result


def _running() -> profile | None:
    return next((each.profiler for each in state.stack.of(_Profiling)), None)


@contextlib.contextmanager
def record_function(name: str) -> Iterator[None]:
    """Label a block, or a function, for a profiler that is running."""
    with profiler._timing(name) if (profiler := _running()) else contextlib.nullcontext():
        yield


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
