"""Reductions take a different loop for each mix of kept and reduced axes, sizes and strides."""

import itertools
import math

import pytest

import rushlight as rl
from tests.compiler.replaying import assert_replay_agrees, replayed

AXES = [dims for count in (1, 2, 3) for dims in itertools.combinations(range(3), count)]


@pytest.mark.parametrize(
    ("dtype", "shape", "lay"),
    [
        (rl.float32, (3, 35, 101), lambda x: x),
        (rl.float64, (33, 2, 7), lambda x: x.permute(2, 0, 1)),
        (rl.int16, (4, 5, 70), lambda x: x[:, 1:, ::2]),
        (rl.bool, (3, 1, 40), lambda x: x.expand(3, 4, 40)),
    ],
)
def test_every_combination_of_axes(dtype, shape, lay):
    def reductions(x):
        return [(x.sum(dims), x.amax(dims), x.flip(2).amin(dims, True)) for dims in AXES]

    def make_args():
        x = rl.randint(-999, 999, shape)
        x = x > 0 if dtype is rl.bool else x.to(dtype)
        if dtype.is_floating_point:
            x[0, 0, 0], x[1, 1, -1], x[2, 0, 3] = math.inf, math.nan, -math.inf
        return [lay(x)]

    assert_replay_agrees(reductions, make_args, rtol=0, atol=0)


def test_long_float32_sums_lose_no_digits():
    def sums(x, w):
        return x.sum(), x.sum(0), x.t().contiguous().sum(1), (x @ w).sum(0)

    args = rl.full((500_000, 2), 0.1), rl.eye(2)
    total, *columns = replayed(sums, lambda: args)(*args)
    assert total.item() == pytest.approx(100_000, rel=1e-6)
    for each in columns:
        assert each.tolist() == pytest.approx([50_000] * 2, rel=2e-6)
