"""Hooks, reparametrizations and parallel modules inside compiled steps."""

import copy

import pytest

import rushlight
from rushlight import nn
from rushlight.nn.utils import parametrizations, prune
from rushlight.testing import assert_close
from tests.compiler.replaying import WARM_UP, body_runs

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def hooked():
    layer = nn.Linear(3, 3)
    layer.register_full_backward_pre_hook(lambda _, g: (g[0] * 2,))
    layer.register_full_backward_hook(lambda _, g, h: (g[0] + h[0],))
    return layer


LAYERS = {
    "backward hooks": hooked,
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(3, 3)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(3, 3)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(3, 3), orthogonal_map="cayley"),
    "old weight norm": lambda: nn.utils.weight_norm(nn.Linear(3, 3)),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(3, 3)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(3, 3), "weight", 3),
    "lazy": lambda: nn.LazyLinear(3),
    "parallel": lambda: nn.DataParallel(nn.Linear(3, 3).cuda(), output_device=-1),
}


def train(build, prepare):
    rushlight.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), build())
    optimizer = rushlight.optim.SGD(model.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        model(x).sin().sum().backward()
        optimizer.step()

    run = prepare(step, model)
    for _ in range(WARM_UP + 1):
        with body_runs(nn.Sequential.forward) as runs:
            run(rushlight.randn(4, 3))
    return model.state_dict(), runs


def whole(step, model):
    return rushlight.compile(step, fullgraph=True)


def in_place(step, model):
    model.compile(fullgraph=True)
    return step


@pytest.mark.parametrize("prepare", [whole, in_place])
@pytest.mark.parametrize("name", LAYERS)
def test_training_replays(name, prepare, gpus):
    (actual, runs), (expected, _) = (
        train(LAYERS[name], each) for each in (prepare, lambda s, _: s)
    )
    assert not runs
    assert_close(actual, expected)


def test_hooks_added_after_recording_are_noticed():
    layer, x = nn.Tanh(), rushlight.zeros(2, requires_grad=True)
    slope = rushlight.compile(lambda: rushlight.autograd.grad(layer(x).sum(), x)[0])
    every = nn.modules.module
    for register in (
        lambda: layer.register_backward_hook(lambda _, g, __: (g[0] * 2,)),
        lambda: layer.register_full_backward_pre_hook(lambda _, g: (g[0] * 2,)),
        lambda: every.register_module_forward_hook(lambda _, __, y: y * 2),
    ):
        assert [slope()[0].item() for _ in range(WARM_UP)] == [1] * WARM_UP
        with register():
            assert [slope()[0].item() for _ in range(2)] == [2, 2]


def test_module_compiled_in_place_keeps_its_keys_and_copies_uncompiled():
    layer, x = nn.Linear(2, 2), rushlight.ones(2)
    layer.compile()
    twin = copy.deepcopy(layer)
    nn.init.zeros_(twin.weight)
    assert list(layer.state_dict()) == ["weight", "bias"]
    assert twin(x).equal(twin.bias) and not layer(x).equal(layer.bias)
