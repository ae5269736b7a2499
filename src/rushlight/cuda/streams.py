"""Streams and events. All the streams of a GPU are one queue, so none has to wait for another."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Iterator

from rushlight._core import deferral, devices, hardware
from rushlight._core.state import not_replayable
from rushlight.cuda import _devices

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "default_stream",
    "is_current_stream_capturing",
    "set_stream",
    "stream",
]


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.streams: dict[devices.device, Stream] = {}


_chosen = _Chosen()


class Event:
    """A moment in a stream's work."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timed = enable_timing
        self._seconds: float | None = None
        self._on_gpu: hardware.Event | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the present moment."""
        home = _devices.resolved(None if stream is None else stream.device)
        not_replayable("records a CUDA event")
        deferral.flush()
        self._seconds, self._on_gpu = time.perf_counter(), None
        if home in hardware.devices:
            self._on_gpu = hardware.backend.record_event(home)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to that one. A simulated GPU has the host's clock."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("both events must be made with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("both events must be recorded first")
        if self._on_gpu is not None and end_event._on_gpu is not None:
            return hardware.backend.elapsed_time(self._on_gpu, end_event._on_gpu)
        return 1000 * (end_event._seconds - self._seconds)

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._on_gpu is None or self._on_gpu.done

    def synchronize(self) -> None:
        """Wait for the work before it."""
        if self._on_gpu is not None:
            self._on_gpu.synchronize()

    def wait(self, stream: Stream | None = None) -> None:
        """Make a stream's later work wait for it."""


class Stream:
    """A queue of work on one GPU."""

    def __init__(self, device: devices.DeviceLike = None, priority: int = 0) -> None:
        self.device, self.priority = _devices.resolved(device), priority

    def query(self) -> bool:
        """Whether its work is done."""
        deferral.flush()
        return self.device not in hardware.devices or hardware.backend.is_idle(self.device)

    def synchronize(self) -> None:
        """Wait for its work."""
        _devices.synchronize(self.device)

    def wait_stream(self, stream: Stream) -> None:
        """Make its later work wait for another stream's."""

    def wait_event(self, event: Event) -> None:
        """Make its later work wait for an event."""

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, by default a new one."""
        event = event or Event()
        event.record(self)
        return event


_default_on = functools.cache(Stream)


def default_stream(device: devices.DeviceLike = None) -> Stream:
    """The stream that a GPU starts with."""
    return _default_on(_devices.resolved(device))


def current_stream(device: devices.DeviceLike = None) -> Stream:
    """The stream that this thread has chosen on a GPU."""
    return _chosen.streams.get(_devices.resolved(device)) or default_stream(device)


def is_current_stream_capturing() -> bool:
    """Always False, since no Python of yours runs while a graph is captured."""
    return False


def set_stream(stream: Stream) -> None:
    """Choose a stream, and its GPU."""
    _devices.set_device(stream.device)
    _chosen.streams[stream.device] = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    """Choose a stream, and its GPU, for a block. None changes nothing."""
    if stream is None:
        yield None
        return
    outer, _chosen.streams[stream.device] = current_stream(stream.device), stream
    try:
        with _devices.device(stream.device):
            yield None
    finally:
        _chosen.streams[stream.device] = outer
