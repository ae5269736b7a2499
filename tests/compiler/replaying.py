"""Helpers that make sure a result really comes from a replay."""

import contextlib
import sys

import rushlight as rl
from rushlight.testing import assert_close

WARM_UP = 5


@contextlib.contextmanager
def body_runs(function):
    runs = []

    def watch(frame, event, argument):
        if event == "call" and frame.f_code is function.__code__:
            runs.append(frame.f_lineno)

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield runs
    finally:
        sys.setprofile(previous)


def replayed(function, make_args, fast=None):
    """A compiled `function` that has been called until it no longer runs its body."""
    fast = fast or rl.compile(function, fullgraph=True)
    for _ in range(WARM_UP):
        args = make_args()
        with body_runs(function) as runs:
            fast(*args)
        if not runs:
            return fast
    raise AssertionError("the function is not replayed")


def assert_replay_agrees(function, make_args, fast=None, **tolerances):
    """Results and arguments afterwards, on values that the recording never saw."""
    fast = replayed(function, make_args, fast)
    outcomes = []
    for each in (fast, function):
        rl.manual_seed(1234)
        args = make_args()
        with body_runs(function) as runs:
            outcomes.append((each(*args), args, rl.rand(1)))
        assert bool(runs) == (each is function)
    assert_close(*outcomes, equal_nan=True, **tolerances)
    return fast


def assert_sizes_agree(function, make_args, sizes, fast=None, **tolerances):
    """One call for each size, against eager. Gives how many of them ran no Python."""
    fast, replays = fast or rl.compile(function), 0
    for seed, size in enumerate(sizes):
        outcomes = []
        for each in (fast, function):
            rl.manual_seed(seed)
            args = make_args(size)
            with body_runs(function) as runs:
                outcomes.append((each(*args), args, rl.rand(1)))
            replays += not runs
        assert_close(*outcomes, equal_nan=True, check_stride=True, **tolerances)
    return replays
