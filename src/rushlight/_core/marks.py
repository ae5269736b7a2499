"""Marks by which the library's code says how it is to be treated, wherever its file lies.

A module declares them, as in `__tracing__ = Tracing.KERNEL`. A package's declaration holds for all
that is in it, and the nearest one wins. Answers are cached, so a package declares its marks before
it imports its own modules.
"""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])
M = TypeVar("M", bound=enum.Enum)


class Tracing(enum.Enum):
    """`__tracing__`: what the guards of a compiled call make of the code."""

    TRUSTED = enum.auto()  # the default: not traced, though what it calls may be
    LIKE_USER_CODE = enum.auto()  # traced, since users extend it and reach into it
    KERNEL = enum.auto()  # part of a kernel: nothing beneath it is traced
    STEPS_OPTIMIZER = enum.auto()  # trusted, and uses an optimizer's state
    READS_SETTINGS = enum.auto()  # as that, and reads settings such as `lr` as plain numbers


class Calls(enum.Enum):
    """`__calls__`: whether `__torch_function__`, autocast and overrides see the code's calls."""

    FOR_THE_USER = enum.auto()  # the default: they do, as they see the user's own
    PAST_OVERRIDES = enum.auto()  # all but a subclass's overrides, for what is C++ in PyTorch
    INTERNAL = enum.auto()  # none does: the calls are the parts of one operator or rule


class Role(enum.Enum):
    """`__role__`: whose call it is when the code calls `conj`, which gives only a user a view."""

    CALLER = enum.auto()  # the default: its own
    GO_BETWEEN = enum.auto()  # that of whoever called it


class Operators(enum.Enum):
    """`__operators__`: whether small eager calls of the code's operators may be folded."""

    PLAIN = enum.auto()  # the default: they are too short to gain, or are no functions of tensors
    FOLDED = enum.auto()


# By the id of a function's code, which is quicker to hash. Holding the code keeps its id taken.
_FUNCTIONS: dict[int, tuple[Tracing, CodeType]] = {}


def traced_as(mark: Tracing) -> Callable[[F], F]:
    """Give one function of an untraced module another mark than the module's."""
    if mark is Tracing.LIKE_USER_CODE:
        raise ValueError("only a whole module can be traced like user code")

    def register(function: F) -> F:
        _FUNCTIONS[id(function.__code__)] = mark, function.__code__
        return function

    return register


# Likewise. These are trusted, and all their state is in their closures.
MADE_FOR_EACH_USE: dict[int, CodeType] = {}


def made_for_each_use(function: F) -> F:
    """Have guards compare a function by its closure, since a new one is made at each step."""
    MADE_FOR_EACH_USE[id(function.__code__)] = function.__code__
    return function


def _declared(module: str, variable: str, default: M) -> M:
    while module.startswith("rushlight."):
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        mark: M | None = namespace.get(variable)
        if mark is not None:
            return mark
        module = module.rpartition(".")[0]
    return default


@functools.cache
def tracing_of(module: str) -> Tracing:
    return _declared(module, "__tracing__", Tracing.TRUSTED)


def tracing_of_code(code: CodeType, module: str) -> Tracing:
    entry = _FUNCTIONS.get(id(code))
    return tracing_of(module) if entry is None else entry[0]


@functools.cache
def _calls_in(module: str) -> Calls:
    return _declared(module, "__calls__", Calls.FOR_THE_USER)


def calls_of(frame: FrameType | None) -> Calls:
    return _calls_in("" if frame is None else str(frame.f_globals.get("__name__")))


def folds_in(module: str) -> bool:
    return _declared(module, "__operators__", Operators.PLAIN) is Operators.FOLDED


@functools.cache
def _role_of(module: str) -> Role:
    return _declared(module, "__role__", Role.CALLER)


def caller_behind(frame: FrameType | None) -> FrameType | None:
    """The nearest frame, from this one outwards, that is no go-between."""
    while frame and _role_of(str(frame.f_globals.get("__name__"))) is Role.GO_BETWEEN:
        frame = frame.f_back
    return frame
