"""The matrix product in C."""

import math

import pytest

import rushlight as rl
from rushlight.compiler.codegen import tiling
from tests.compiler.replaying import assert_replay_agrees


def whole_numbers(*shape, dtype):
    """Their products and sums are exact, in any order."""
    return rl.randint(-4, 5, shape).to(dtype)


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
    monkeypatch.setattr(tiling, "_MIN_ROWS", math.inf)

    def make_args():
        return [
            [lay(whole_numbers(*shape, dtype=dtype)) for lay in LAYOUTS] for shape in (left, right)
        ]

    def products(lefts, rights):
        return [x @ y for x in lefts for y in rights], lefts[0].flip(-2, -1) @ rights[0].flip(-1)

    assert_replay_agrees(products, make_args, rtol=0, atol=0)
