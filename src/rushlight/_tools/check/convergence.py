"""Tells the error of a method from a wrong formula.

A solver's error shrinks when it is made to work harder. So the numbers that the subject can reach
are tightened one at a time, and those that make it do more work for much the same result are kept.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import re
import sys
from collections.abc import Iterator, Sequence
from types import FrameType

import numpy as np

from rushlight._core.tensor import Array
from rushlight._core.warn import PACKAGE_FOLDER
from rushlight._tools.check.differences import Trial, norm
from rushlight._tools.check.findings import Outcome, note
from rushlight._tools.check.harness import Harness, array_of
from rushlight._tools.check.locations import is_user_file
from rushlight._tools.check.sandbox import Setting
from rushlight._tools.check.slopes import Slopes
from rushlight._tools.check.snapshot import Slot

_ROUNDED_CONSTANT = 5e-4  # the relative error of one with four digits, or of a guard such as 1e-6
_LARGEST_ERROR = 0.45  # beyond which a gradient is of no use, whatever the cause
_MOST_TRIED, _LARGEST_COUNT = 24, 1000
_MORE_WORK, _TOO_MUCH_WORK = 1.02, 40  # relative to the subject's own
_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_STEP = re.compile(r"(.*_)?(dt|h|step|step_?size)")


class _TooMuchWork(BaseException):
    pass


def method_error(slopes: Slopes, wrong: Trial) -> Outcome | None:
    """A note if there is evidence that the formula is right."""
    harness = slopes.harness
    if not harness.has_loop and wrong.error > 10 * _ROUNDED_CONSTANT:
        return None
    error = slopes.comparison.typical_error(wrong)
    is_measurable = slopes.precision.tolerance < _ROUNDED_CONSTANT
    if is_measurable and error <= _ROUNDED_CONSTANT and wrong.error < 10 * _ROUNDED_CONSTANT:
        return note(f"off by about {error or wrong.error:.3%}, as a rounded constant would make it")
    if not harness.has_loop or not 0 < error <= _LARGEST_ERROR:
        return None
    if not (slots := [slot for each in _effective(harness) for slot in each]):
        return None
    errors = [error]
    for level in (1, 2, 3) if all(map(_is_tolerance, slots)) else (1, 2):
        tighter = type(slopes)(harness, _tightened(harness, slots, level))
        tighter.precision = slopes.precision
        try:
            errors.append(tighter.comparison.typical_error(wrong))
        except Exception:
            return None
        if errors[-1] <= min(_ROUNDED_CONSTANT, error / 3):
            break
    else:
        if not errors[-1] <= min(0.35 * error, 0.7 * errors[-2]):
            return None
    names = ", ".join(dict.fromkeys(each.name or f"the number {each.value}" for each in slots))
    evidence = f"tightening {names} makes it {errors[-1]:.2%}"
    return note(f"off by {error:.2%}, which is a solver's error: {evidence}")


def _is_tolerance(slot: Slot) -> bool:
    return type(slot.value) is float and not _STEP.fullmatch(slot.name)


def _tightened(harness: Harness, slots: Sequence[Slot], level: int) -> Setting:
    def factor(slot: Slot) -> float:
        return 1 / 30 if _is_tolerance(slot) else 4 if type(slot.value) is int else 1 / 4

    changes = tuple((each, each.value * factor(each) ** level) for each in slots)
    return dataclasses.replace(harness.precise, changes=changes)


def _candidates(harness: Harness) -> list[list[Slot]]:
    """Equal numbers change together, as both passes may have one, and so do all tolerances."""
    groups, tolerances = collections.defaultdict(list), []
    written = " ".join(each.source for each in set(harness.trace.locations))
    names, numbers = set(re.findall(r"\w+", written)), set(map(float, _NUMBER.findall(written)))
    for slot in sorted(harness.sandbox.slots, key=lambda each: not each.is_movable):
        if not (slot.is_movable or (slot.name in names if slot.name else slot.value in numbers)):
            continue
        is_count = type(slot.value) is int and (not slot.name) < slot.value <= _LARGEST_COUNT
        if type(slot.value) is float and slot.value > 0 and "tol" in slot.name.lower():
            tolerances.append(slot)
        elif is_count or (type(slot.value) is float and 0 < slot.value <= 0.5):
            groups[slot.value, bool(slot.name)].append(slot)
    return list(filter(None, [tolerances, *groups.values()]))[:_MOST_TRIED]


def _effective(harness: Harness) -> Iterator[list[Slot]]:
    _measured(harness, harness.precise, math.inf)  # which fills caches
    work, outputs = _measured(harness, harness.precise, math.inf)
    for slots in _candidates(harness):
        with contextlib.suppress(Exception, _TooMuchWork):
            setting = _tightened(harness, slots, 2 if _is_tolerance(slots[0]) else 1)
            more, found = _measured(harness, setting, _TOO_MUCH_WORK * work)
            if more > _MORE_WORK * work and all(
                x.shape == y.shape and norm(x - y) <= 0.5 * norm(y)
                for x, y in zip(found, outputs, strict=True)
            ):
                again, _ = _measured(harness, setting, _TOO_MUCH_WORK * work)
                if again > _MORE_WORK * work:  # and not only to fill other caches
                    yield slots


def _works_for_user(frame: FrameType | None) -> bool:
    """Whether it is the user's, or that of a library such as SciPy which the user called."""
    while frame is not None and not frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        if is_user_file(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def _measured(harness: Harness, setting: Setting, limit: float) -> tuple[int, list[Array]]:
    """The calls that both passes make outside Rushlight, and the outputs.

    Unlike the time, or Rushlight's own calls, they do not depend on what is in its caches.
    """
    calls = 0

    def count(frame: FrameType, event: str, _: object) -> None:
        nonlocal calls
        if event in ("call", "c_call"):
            calls += _works_for_user(frame.f_back if event == "call" else frame)
        if calls > limit:
            raise _TooMuchWork

    try:
        run = harness.whole_run(setting, prepare=lambda _: sys.setprofile(count))
    finally:
        sys.setprofile(None)
    return calls, [np.nan_to_num(array_of(each)) for each in harness.compared(run)]
