"""Has small eager calls folded from their second time, or never."""

import contextlib
from unittest import mock

from rushlight._core.state import note_a_new_setting
from rushlight.autograd import _engine, _folding


def every_rule_run():
    """For a test that counts rules: none is repeated from a record of small eager calls."""
    return mock.patch.object(_engine, "pulled", lambda node, *rest: node.apply(*rest))


@contextlib.contextmanager
def folding(is_on):
    note_a_new_setting()  # so that no earlier fold is found
    for history in _folding.HISTORIES:
        history.skips = history.pause = 0 if is_on else 10**9
    try:
        with mock.patch.multiple(_folding, CALLS_BEFORE_FOLDING=0, MAX_FOLDS=10**9):
            yield
    finally:
        for history in _folding.HISTORIES:
            history.reset()
