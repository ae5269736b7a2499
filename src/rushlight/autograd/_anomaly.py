"""Anomaly mode: find the forward line whose backward made a NaN."""

from __future__ import annotations

import traceback

from rushlight._core.state import not_replayable
from rushlight._core.warn import user_frame


class mode:
    enabled = False
    check_nan = True


def call_stack() -> traceback.StackSummary:
    not_replayable("runs in anomaly mode")
    return traceback.extract_stack(user_frame()[0], limit=8)


def describe(origin: traceback.StackSummary | None) -> str:
    if origin is None:
        return "Its forward call was made before anomaly mode was switched on."
    return "Its forward call was made here:\n" + "".join(origin.format()).rstrip()


def is_anomaly_enabled() -> bool:
    """Whether anomaly mode is on."""
    return mode.enabled


class set_detect_anomaly:
    """Switch anomaly mode now; as a context manager, switch it back at the end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = _switch(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(*self._previous)


class detect_anomaly:
    """Within this block an error in backward names its forward line, and a NaN is an error."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._previous = _switch(True, self._check_nan)

    def __exit__(self, *exception: object) -> None:
        _switch(*self._previous)


def _switch(enabled: bool, check_nan: bool) -> tuple[bool, bool]:
    not_replayable("switches anomaly mode")
    previous = mode.enabled, mode.check_nan
    mode.enabled, mode.check_nan = bool(enabled), bool(check_nan)
    return previous
