"""What a profiler collects."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name

__all__ = ["DeviceType", "EventList", "FunctionEvent"]


class DeviceType(enum.Enum):
    """Where an event took its time. Simulated GPUs take theirs on the CPU."""

    CPU = 0
    CUDA = 1


@dataclass
class FunctionEvent:
    """A call, or the sum of several. Times are in microseconds."""

    key: str
    start: float
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    count: int = 1
    input_shapes: Any = ()
    device_type = DeviceType.CPU

    @property
    def name(self) -> str:
        """The operator, or the label that `record_function` was given."""
        return self.key

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / self.count


class EventList(list[FunctionEvent]):
    """Events in the order in which they began."""

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """One event for each name, or for each name and shapes, with the totals."""
        totals: dict[Any, FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else ()
            empty = FunctionEvent(event.key, event.start, count=0, input_shapes=shapes)
            total = totals.setdefault((event.key, repr(shapes)), empty)
            total.count += event.count
            total.cpu_time_total += event.cpu_time_total
            total.self_cpu_time_total += event.self_cpu_time_total
        return EventList(totals.values())

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The events as text, the greatest first by the attribute `sort_by`."""
        if sort_by not in (None, "count", "cpu_time", "cpu_time_total", "self_cpu_time_total"):
            raise NotImplementedError(f"sorting by {sort_by!r} is not implemented")
        rows = sorted(self, key=lambda each: -getattr(each, sort_by)) if sort_by else self
        width = max((len(each.key) for each in rows), default=4)
        lines = [f"{'name':{width}} {'self, us':>12} {'total, us':>12} {'calls':>7}"]
        lines += [
            f"{each.key:{width}} {each.self_cpu_time_total:12.1f} {each.cpu_time_total:12.1f} "
            f"{each.count:7} {each.input_shapes or ''}".rstrip()
            for each in rows[: None if row_limit < 0 else row_limit]
        ]
        return "\n".join(lines)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for a trace viewer."""
        import json  # here, since this module loads with the package

        spans = [
            {"name": x.key, "ph": "X", "ts": x.start, "dur": x.cpu_time_total, "pid": 0, "tid": 0}
            for x in self
        ]
        with open(path, "w") as file:
            json.dump({"traceEvents": spans}, file)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
