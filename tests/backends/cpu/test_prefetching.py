import pytest

import rushlight as rl
from rushlight._backends import tuning
from tests.compiler.replaying import assert_sizes_agree, replayed


@pytest.fixture(autouse=True)
def every_region_prefetches(monkeypatch):
    monkeypatch.setattr(tuning, "MIN_PREFETCHED_BYTES", 0)


def messages(edges, weight, targets):
    filters = (edges @ weight).tanh() @ weight
    totals = filters.new_zeros(10, 16).index_add(0, targets, filters)
    return (totals[targets] * filters) @ weight


def make_args(count=200):
    return rl.randn(count, 16).double(), rl.randn(16, 16).double() / 4, rl.randint(10, (count,))


def test_it_changes_no_result_at_any_size():
    assert assert_sizes_agree(messages, make_args, [200, 333, 257, 64, 1000])


def test_it_shows_among_the_kernels():
    fast = replayed(messages, make_args)
    assert "prefetch" in str(rl.explain(fast))
