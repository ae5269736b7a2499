"""`x[k]` in a compiled function is a view whenever a caller could tell."""

import types

import pytest

import rushlight as rl
from tests.compiler.capture.guards.stories import assert_same_story, replays

kept = types.SimpleNamespace(row=None)


def stored(x, k):
    kept.row = x[k]
    return kept.row


PICKS = {
    "returned": lambda x, k: x[k],
    "a part": lambda x, k: x[:, k][1:],
    "detached": lambda x, k: x[k].detach(),
    "twice": lambda x, k: x[k][k],
    "stored": stored,
    "beside its source": lambda x, k: ((y := x * 2)[k], y),
}


@pytest.mark.parametrize("pick", PICKS.values(), ids=PICKS)
def test_a_write_through_the_result_reaches_its_source(pick):
    def story(wrap):
        x, fast = rl.arange(36.0).view(6, 6), wrap(pick)
        for k in (2, 2, 3, 0, 4, -1, 5, 2, 3, 4, 5, 2):
            result = fast(x, rl.tensor(k))
            (result[0] if isinstance(result, tuple) else result).add_(100)
            yield x, result

    assert_same_story(story)


def test_a_pick_that_is_returned_only_later_is_a_view_at_once():
    def function(x, k, returns_it):
        row = x[k]
        if returns_it:
            return row
        return row * 2

    x, fast = rl.zeros(3, 2), rl.compile(function)
    for returns_it in [False] * 5 + [True] * 5:
        fast(x, rl.tensor(2), returns_it).add_(1)
    assert x[2].tolist() == [5, 5]


def test_picks_that_stay_inside_replay_for_any_position():
    fast, x = rl.compile(lambda x, k: (x * 2)[k] + x[k][k]), rl.arange(9.0).view(3, 3)
    with replays() as seen:
        for k in (0, 0, 0, 1, 2, -1):
            assert rl.equal(fast(x, rl.tensor(k)), 2 * x[k] + x[k, k])
    assert len(seen) == 4


INSIDE = {
    "a copy is written": lambda x, k: x[:, k].contiguous().add_(1).sum(),
    "a reshaped copy is written": lambda x, k: x.view(2, 3, 6)[:, k % 3].reshape(-1).zero_().sum(),
    "an alias sees a write": lambda x, k: (row := x[k].detach(), x.add_(1)) and row * 1,
    "an alias is written": lambda x, k: x[k].detach().add_(1).sum(),
    "a stride is read": lambda x, k: x * x[:, k].stride(0),
}


@pytest.mark.parametrize("function", INSIDE.values(), ids=INSIDE)
def test_a_pick_that_stays_inside_acts_as_a_view(function):
    def story(wrap):
        x, fast = rl.arange(36.0).view(6, 6), wrap(function)
        for k in (2, 2, 2, 5, 2, 5):
            yield fast(x, rl.tensor(k)), x

    assert_same_story(story)
