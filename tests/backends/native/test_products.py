"""The matrix product in C."""

import math

import numpy as np
import pytest

import rushlight as rl
from rushlight._compiler import tuning
from tests.backends.native.exact import whole_numbers
from tests.compiler.replaying import assert_replay_agrees

LAYOUTS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: rl.stack([x, x + 1], -1)[..., 0],
    lambda x: x[..., :1, :].expand_as(x),
    lambda x: x[..., :1].expand_as(x),
]
PRODUCTS = [
    ((1, 2), (2, 1)),
    ((5, 7), (7, 3)),
    ((12, 256), (256, 32)),
    ((133, 257), (257, 259)),
    ((3, 20_001), (20_001, 2)),
    ((3, 7, 5), (3, 5, 17)),
    ((2, 1, 7, 5), (3, 5, 33)),
    ((2, 1, 2, 1, 2, 3, 4), (2, 1, 2, 1, 4, 3)),
    ((4, 0), (0, 3)),
    ((4, 1), (1, 3)),
]


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
@pytest.mark.parametrize(("left", "right"), PRODUCTS, ids=str)
def test_products_outside_tiles_are_exact_for_any_strides(monkeypatch, left, right, dtype):
    monkeypatch.setattr(tuning, "TILE_MIN_ROWS", math.inf)

    def make_args():
        return [
            [lay(whole_numbers(*shape, dtype=dtype)) for lay in LAYOUTS] for shape in (left, right)
        ]

    def products(lefts, rights):
        return [x @ y for x in lefts for y in rights], lefts[0].flip(-2, -1) @ rights[0].flip(-1)

    assert_replay_agrees(products, make_args, rtol=0, atol=0)


# Around the widths of vectors and panels, and the sizes of blocks.
SIZES = [2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 49, 63, 64, 65, 79, 255, 257, 289, 513]


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_eager_products_are_exact_for_any_sizes_and_strides(always_native, set_threads, dtype):
    choose = np.random.default_rng(0).choice
    for _ in range(150):
        set_threads(choose([1, 2, 5]))
        rows, columns, depth = choose(SIZES), choose(SIZES), choose([*SIZES, 2000])
        batch = (2, 3) if rows * columns * depth < 2**18 and choose(2) else ()
        x = choose(LAYOUTS)(whole_numbers(*batch, rows, depth, dtype=dtype))
        y = choose(LAYOUTS)(whole_numbers(*batch, depth, columns, dtype=dtype))
        assert np.array_equal((x @ y).numpy(), x.contiguous().numpy() @ y.contiguous().numpy())


@pytest.mark.parametrize("columns", [3, 16, 21, 70])
def test_what_is_not_finite_stays_in_its_row_and_column(always_native, columns):
    x, y = rl.ones(13, 300), rl.ones(300, columns)
    x[-1, 7], y[290, -1] = math.inf, math.nan
    expected = rl.full((13, columns), 300.0)
    expected[-1], expected[:, -1] = math.inf, math.nan
    rl.testing.assert_close(x @ y, expected, rtol=0, atol=0, equal_nan=True)
