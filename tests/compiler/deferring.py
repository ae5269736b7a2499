"""Helpers that make sure operations really are deferred, and count how they ran."""

import contextlib
import types
from collections import Counter
from unittest import mock

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.scope import queue
from rushlight.testing import assert_close


@contextlib.contextmanager
def counted(forgets=True, is_thrifty=False):
    """Unless `is_thrifty`, it never pauses and builds whatever recurs."""
    with contextlib.ExitStack() as stack:
        segments = stack.enter_context(mock.patch.object(queue.runner, "segments", Counter()))
        if not is_thrifty:
            lavish = {"TRIAL_FLUSHES": 2**62, "BUILD_COST": 0, "BUILD_COST_PER_CALL": 0}
            stack.enter_context(mock.patch.multiple(tuning, MAX_BUILT_SEGMENTS=1024, **lavish))
        if forgets:
            rl.compiler.reset()
        with rl.deferred():
            yield types.SimpleNamespace(segments=segments)


def waiting():
    return len(queue.segment.log)


def assert_deferral_agrees(program, **tolerances):
    """Runs a program both ways from one seed, and gives the accounts."""
    rl.manual_seed(0)
    expected = program(), rl.rand(1)
    rl.manual_seed(0)
    with counted() as accounts:
        actual = program(), rl.rand(1)
    assert_close(actual, expected, equal_nan=True, **tolerances)
    return accounts


def network():
    return rl.nn.Sequential(rl.nn.Linear(3, 8), rl.nn.Tanh(), rl.nn.Linear(8, 1))
