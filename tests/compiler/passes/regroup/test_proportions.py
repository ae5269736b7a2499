"""Passes that repeat others but for a factor in each row are dropped, whatever the layers."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.passes.regroup import regrouping
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.passes.regroup.test_regrouping import (
    FUZZ,
    LAYERS,
    arguments,
    burgers,
    laplacian,
    products_per_layer,
    random_equation,
    training,
)
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree, replayed

COUPLED = {
    "layer_norm": LAYERS["normalised"],
    "rms_norm": lambda h, w, b: F.rms_norm(h @ w, b.shape, b + 1).sin(),
    "softmax": lambda h, w, b: 4 * (h @ w + b).softmax(1),
    "leaky": lambda h, w, b: F.leaky_relu(F.layer_norm(h @ w, b.shape), 0.3) ** 3,
}
CLOSE = {"rtol": 1e-8, "atol": 1e-10}


@pytest.fixture
def without_polynomials(always_regrouped, monkeypatch):
    monkeypatch.setattr(regrouping, "_by_polynomials", lambda program, _: program)
    monkeypatch.setattr(tuning, "REGROUP_ENOUGH_LEFT", 0)


@pytest.mark.parametrize("name", COUPLED)
@pytest.mark.parametrize(("equation", "most"), [(laplacian, 14), (burgers, 11)])
def test_layers_that_couple_a_row_s_elements_need_few_products(programs, name, equation, most):
    step = training(equation, [COUPLED[name]] * 2)
    assert_replay_agrees(step, lambda: arguments(300, 48, 2, rl.float64), **CLOSE)
    assert products_per_layer(programs[-1], 48, 2) <= most


def test_the_rows_may_change(programs):
    step, sizes = training(laplacian, [COUPLED["layer_norm"]] * 2), [300, 411, 333, 2, 65]
    make_args = lambda rows: arguments(rows, 48, 2, rl.float64)
    assert assert_sizes_agree(step, make_args, sizes, **CLOSE) == 3
    assert len(programs) == 1 and products_per_layer(programs[0], 48, 2) <= 14


@pytest.mark.parametrize("value", [math.inf, math.nan, 1e25])
def test_a_row_that_is_not_finite_gives_eager_s_results(value):
    step = training(laplacian, [COUPLED["layer_norm"]])
    make_args = lambda: arguments(300, 48, 1, rl.float32)
    fast, (x, y, weights) = replayed(step, make_args), make_args()
    x[7] = value
    assert_close(fast(x, y, weights), step(x, y, weights), equal_nan=True, rtol=1e-2, atol=1e-3)


@FUZZ
@given(
    seed=st.integers(0, 2**30),
    names=st.lists(st.sampled_from(sorted(LAYERS | COUPLED)), min_size=1, max_size=2),
    rows=st.sampled_from([40, 16]),
    width=st.sampled_from([5, 16, 1]),
    outputs=st.sampled_from([1, 3]),
)
def test_random_equations(without_polynomials, seed, names, rows, width, outputs):
    step = training(random_equation(seed), [(LAYERS | COUPLED)[name] for name in names])
    make_args = lambda: arguments(rows, width, len(names), rl.float64, outputs)
    assert_replay_agrees(step, make_args, rtol=1e-7, atol=1e-8)
