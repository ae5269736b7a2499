"""Convolutions are regrouped as matrix products are."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as rl
from rushlight._compiler import ir, tuning
from rushlight.nn import functional as F
from tests.compiler.passes.regroup.test_regrouping import FUZZ, slope
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree

CLOSE = {"rtol": 1e-9, "atol": 1e-11}
ACTIVATIONS = {"leaky_relu": F.leaky_relu, "relu": F.relu, "silu": F.silu, "tanh": rl.tanh}
LAYERS = {
    "plain": lambda h, w: F.conv2d(h, w, w[:, 0, 0, 0], padding=1),
    "strided": lambda h, w: F.conv2d(h, w, stride=2, padding=2),
    "grouped": lambda h, w: F.conv2d(h, w[:, :2], padding=2, dilation=2, groups=2),
    "transposed": lambda h, w: F.conv_transpose2d(h, w),
    "twice": lambda h, w: F.conv2d(h, w, padding=1) + F.conv_transpose2d(h, w, padding=1),
    "residual": lambda h, w: h + F.conv2d(h, w, padding=1),
    "pooled": lambda h, w: F.max_pool2d(F.conv2d(h, w, padding=2), 2),
    "mirrored": lambda h, w: F.conv2d(h.mT, w.mT, padding=1),
}


def penalised(layers, activation):
    def step(x, weights):
        x, head, *weights = (each.detach().requires_grad_() for each in (x, *weights))
        h = x
        for layer, w in zip(layers, weights, strict=True):
            h = ACTIVATIONS[activation](LAYERS[layer](h, w))
        score = h.flatten(1) @ head[: math.prod(h.shape[1:])]
        loss = F.softplus(-score).mean() + slope(score, x).square().sum((1, 2, 3)).mean()
        return loss.detach(), rl.autograd.grad(loss, [x, head, *weights], materialize_grads=True)

    return step


def arguments(samples, depth):
    shapes = [(600, 1), *[(4, 4, 3, 3)] * depth]
    return rl.randn(samples, 4, 6, 6).double(), [rl.randn(x).double() / 6 for x in shapes]


def convolutions(program):
    return sum(isinstance(node.op, ir.Convolution) for node in program.nodes)


@pytest.mark.parametrize(("activation", "each"), [("leaky_relu", 4), ("relu", 4), ("silu", 6)])
def test_a_gradient_penalty_shares_the_backward_pass(programs, monkeypatch, activation, each):
    monkeypatch.setattr(tuning, "REGROUP_MAX_LEFT", math.inf)
    step = penalised(["plain"] * 3, activation)
    assert_replay_agrees(step, lambda: arguments(32, 3), **CLOSE)
    assert convolutions(programs[-1]) <= 3 * each


def test_one_build_serves_every_batch(programs, always_regrouped):
    step, sizes = penalised(["plain", "strided"], "leaky_relu"), [32, 41, 33, 2, 65, 20]
    assert assert_sizes_agree(step, lambda samples: arguments(samples, 2), sizes, **CLOSE) == 4
    assert len(programs) == 1 and convolutions(programs[0]) == 8


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_values_that_are_not_finite_spread_as_in_eager(always_regrouped, value):
    def spoiled():
        x, weights = arguments(16, 2)
        weights[0][3] = value
        return x, weights

    assert_replay_agrees(penalised(["plain", "strided"], "relu"), spoiled, **CLOSE)


@FUZZ
@given(
    layers=st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=3),
    activation=st.sampled_from(sorted(ACTIVATIONS)),
    samples=st.sampled_from([16, 1, 21]),
)
def test_random_networks(always_regrouped, layers, activation, samples):
    step = penalised(layers, activation)
    assert_replay_agrees(step, lambda: arguments(samples, len(layers)), **CLOSE)
