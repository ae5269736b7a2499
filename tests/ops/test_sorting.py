"""Selection and reducing scatters where samples do not reach: ties, NaN, zeros and long rows."""

import math

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.func import grad, jacfwd, jacrev, vmap
from rushlight.testing import assert_close
from tests.ops.oracle import assert_same

NAN = math.nan


def scattered(reduce, include_self=True):
    return lambda x: x[:2].scatter_reduce(
        0, rl.tensor([0, 0]), x[2:], reduce, include_self=include_self
    )


TIES = {
    "nanmedian": (rl.nanmedian, [2, NAN, 2, 5], [0.5, 0, 0.5, 0]),
    "nanmedian of only NaN": (rl.nanmedian, [NAN, NAN], [0.5, 0.5]),
    "aminmax": (lambda x: x.aminmax().min, [1, 3, 1], [0.5, 0, 0.5]),
    "cummin": (lambda x: x.cummin(0).values, [1, 3, 1, 2], [2, 0, 2, 0]),
    "fmin": (lambda x: x[:3].fmin(x[3:]), [1, NAN, 4, 1, 2, NAN], [1, 0, 1, 0, 1, 0]),
    "scatter": (scattered("amax"), [3, 0, 3, 1], [0.5, 1, 0.5, 0]),
    "scatter without self": (scattered("amin", False), [3, 0, 3, 3], [0, 1, 0.5, 0.5]),
    "scatter of NaN": (scattered("amax"), [3, 0, NAN, 4], [0, 1, 1, 0]),
}


@pytest.mark.parametrize("name", TIES)
def test_every_mode_breaks_a_tie_the_same_way(name):
    function, values, expected = TIES[name]
    x = rl.tensor(values, dtype=rl.float64)

    def total(x):
        return function(x).sum()

    assert grad(total)(x).tolist() == jacfwd(total)(x).tolist() == expected
    assert grad(lambda xs: vmap(total)(xs).sum())(rl.stack([x, x + 1])).tolist() == [expected] * 2


def test_scattered_product_is_right_at_zeros_to_the_third_order():
    x = rl.tensor([0.0, 5.0, 0.0, 0.0], dtype=rl.float64)
    third = [
        jacrev(jacrev(grad(function)))(x)
        for function in (lambda x: scattered("prod")(x)[0], lambda x: x[0] * x[2] * x[3])
    ]
    assert_close(*third)


LONG_ROWS = {
    "mode": lambda t, x: x.mode(1).values,
    "nanmedian": lambda t, x: (x / x.sign()).nanmedian(1).values,
    "cummax": lambda t, x: x.cummax(1),
    "searchsorted": lambda t, x: t.searchsorted(x.sort().values, x + 1, right=True),
    "unique": lambda t, x: (x > 6).unique(return_inverse=True, return_counts=True, dim=1),
    "scatter": lambda t, x: x.scatter_reduce(1, x.flip(1).long(), x / 4 + 0.5, "prod"),
    "masked_scatter": lambda t, x: x.masked_scatter(x > 3, x.t()),
}


@pytest.mark.parametrize("name", LONG_ROWS)
def test_long_rows_with_many_ties(name):
    values = np.random.default_rng(0).integers(0, 9, (4, 77)).astype(float)
    ours, theirs = (LONG_ROWS[name](t, t.tensor(values)) for t in (rl, torch))
    assert_same(ours, theirs, strides=False)
