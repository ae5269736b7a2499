"""A story takes `wrap` and yields what it sees, which must be the same if `wrap` compiles."""

import contextlib
import warnings
from unittest import mock

import rushlight as rl
from rushlight._compiler.capture.function import Compiled
from rushlight._compiler.capture.variant import Variant
from rushlight.compiler import CompileWarning
from rushlight.testing import assert_close

CALLS = 6  # enough to pass from recording into replay


def table():
    """A dict of cases, and a decorator that adds a function to it."""
    cases = {}
    return cases, lambda case: cases.setdefault(case.__name__, case)


def vector():
    return rl.randn(4)


@contextlib.contextmanager
def replays():
    """Gives a list that grows with each replay, or check of one under RUSHLIGHT_VERIFY."""
    seen = []

    def counted(owner, name):
        method = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *args: seen.append(name) or method(*args))

    with counted(Variant, "replay"), counted(Compiled, "_verify"):
        yield seen


@contextlib.contextmanager
def compile_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", CompileWarning)
        yield caught


def settled(fast, *args):
    """Call `fast` until it replays, and return what that gives."""
    with replays() as seen:
        for _ in range(CALLS):
            result = fast(*args)
            if seen:
                return result
    raise AssertionError("the function is not replayed")


def snapshot(value):
    if isinstance(value, rl.Tensor):
        return value.detach().clone(), value.requires_grad, value.is_leaf
    if isinstance(value, dict):
        return {key: snapshot(each) for key, each in value.items()}
    return [snapshot(each) for each in value] if isinstance(value, (tuple, list)) else value


def _tell(story, wrap):
    rl.manual_seed(0)
    with replays() as seen:
        told = [(snapshot(each), len(seen)) for each in story(wrap)]
    return [each for each, _ in told], [count for _, count in told]


def assert_same_story(story, *, is_replayed=True):
    """A replayed story ends in a replay. Any other gives exactly one warning, which is returned."""
    with compile_warnings() as caught:
        actual, counts = _tell(story, lambda function: rl.compile(function, fullgraph=is_replayed))
    assert_close(actual, _tell(story, lambda function: function)[0], rtol=1e-4, atol=1e-5)
    if is_replayed:
        assert counts[-1] > counts[-2], "the last call was not replayed"
        return None
    (warning,) = caught
    return warning
