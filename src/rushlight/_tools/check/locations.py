"""Tells the user's lines from the library's, in a stack and in a traceback."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import sysconfig
import traceback
from types import FrameType
from typing import Any

from rushlight._core.warn import PACKAGE_FOLDER
from rushlight._tools.check.findings import Location

OWN_FOLDER = os.path.dirname(__file__)
_STANDARD_FOLDER = sysconfig.get_path("stdlib") + os.sep
_NUMERICS = tuple(f"{os.sep}{name}{os.sep}" for name in ("numpy", "scipy", "opt_einsum"))


@functools.cache
def is_user_file(file: str) -> bool:
    """Whether a file is the user's. An installed library is, since its author may be checking."""
    if file.startswith((PACKAGE_FOLDER, "<frozen")):
        return False
    _, is_installed, rest = file.rpartition("-packages")
    return not (rest.startswith(_NUMERICS) if is_installed else file.startswith(_STANDARD_FOLDER))


def location_of(frame: FrameType | None) -> Location:
    """The innermost of the user's lines, from `frame` outwards."""
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (
        Location("<unknown>", 0)
        if frame is None
        else Location(frame.f_code.co_filename, frame.f_lineno)
    )


def here() -> Location:
    return location_of(sys._getframe())


def definition_of(function: Any) -> Location | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not is_user_file(code.co_filename):
        return None
    return Location(code.co_filename, code.co_firstlineno)


def raised_at(error: BaseException) -> Location | None:
    """The innermost of the user's lines that the error has passed through."""
    locations = [
        Location(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)
    ]
    return next((loc for loc in reversed(locations) if is_user_file(loc.file)), None)
