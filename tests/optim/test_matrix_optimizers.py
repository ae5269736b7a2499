"""Adafactor and Muon, which treat a matrix as more than its elements."""

import pytest
import torch

import rushlight as rl
from tests.compiler.replaying import WARM_UP
from tests.ops.oracle import assert_same

MATRICES = [(5, 3), (2, 4)]
CASES = [
    ("Adafactor", [*MATRICES, (2, 3, 2), (3,), ()], {}),
    ("Adafactor", MATRICES, {"lr": 0.6, "d": 1.5, "weight_decay": 0.1, "maximize": True}),
    ("Adafactor", MATRICES, {"eps": (0.3, 2.0), "beta2_decay": -0.5}),
    ("Muon", MATRICES, {"lr": 0.02}),
    ("Muon", MATRICES, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 3}),
]


def train(lib, name, shapes, options, prepare=lambda step: step):
    lib.manual_seed(0)
    params = [lib.rand(shape, dtype=lib.float64, requires_grad=True) for shape in shapes]
    optimizer = getattr(lib.optim, name)(params, **options)
    scheduler = lib.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    @prepare
    def step():
        optimizer.zero_grad()
        sum((param * 3).sin().sum() for param in params).backward()
        optimizer.step()

    for _ in range(WARM_UP + 2):
        step()
        scheduler.step()
    return params, [sorted(optimizer.state[param].items()) for param in params]


@pytest.mark.parametrize(("name", "shapes", "options"), CASES, ids=str)
def test_steps_are_pytorchs(name, shapes, options):
    tolerance = 2e-3 if name == "Muon" else 0  # it works in bfloat16
    expected = train(torch, name, shapes, options)
    assert_same(train(rl, name, shapes, options), expected, tolerance=tolerance)


@pytest.mark.parametrize("name", ["Adafactor", "Muon"])
def test_step_compiles(name):
    compiled = train(rl, name, MATRICES, {}, lambda step: rl.compile(step, fullgraph=True))
    assert_same(compiled, train(rl, name, MATRICES, {}), tolerance=1e-4)


def test_muon_refuses_a_vector():
    with pytest.raises(ValueError, match="only real matrices"):
        rl.optim.Muon([rl.ones(3, requires_grad=True)])
