"""Warnings that point at the user's line."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import warnings
from types import FrameType

from rushlight._core.state import not_replayable, state

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_USERS = PACKAGE_FOLDER, contextlib.__file__, pickle.__file__


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside the library, and how many calls lie between it and here."""
    frame, depth = sys._getframe(), 0
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_place() -> tuple[str, int]:
    frame = user_frame()[0]
    return frame.f_code.co_filename, frame.f_lineno


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first line outside the library."""
    if state.records_plainly:
        not_replayable("warns")
    warnings.warn(message, category, stacklevel=user_frame()[1])
