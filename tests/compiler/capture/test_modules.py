"""Compiled modules, and modules inside compiled functions."""

import copy
import pickle

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.testing import assert_close
from tests.compiler.capture.guards.stories import CALLS, assert_same_story, settled, table, vector
from tests.compiler.replaying import assert_replay_agrees

STORIES, story = table()


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(vector())

    def forward(self, x):
        return x * self.weight


class Doubled(Scale):
    def forward(self, x):
        y = super().forward(x)
        return y * 2.0 if self.training else y


class Containers(nn.Module):
    def __init__(self):
        super().__init__()
        self.chain = nn.Sequential(Scale(), nn.Identity(), nn.Identity())
        self.layers = nn.ModuleList([nn.Identity(), nn.Identity()])
        self.heads = nn.ModuleDict({"main": nn.Identity()})
        self.extras = nn.ParameterList([nn.Parameter(vector())])

    def forward(self, x):
        for layer in [*self.layers[:-1], self.layers[-1], self.chain[:2], self.heads["main"]]:
            x = layer(x)
        return x * self.extras[0]


class Remembering(Scale):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", vector())

    def forward(self, x):
        previous, self.last = self.last, x
        self.features = [super().forward(previous)]
        return self.features[0]


class Numbered(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer0, self.layer1 = Scale(), Scale()

    def forward(self, x):
        for i in range(2):
            x = getattr(self, f"layer{i}")(x)
        return x


WAYS = {
    "module": lambda wrap, model: wrap(model),
    "bound method": lambda wrap, model: wrap(model.forward),
    "twice": lambda wrap, model: wrap(wrap(model)),
    "in a function": lambda wrap, model: (lambda inner: wrap(lambda x: inner(x)))(wrap(model)),
    "in a module": lambda wrap, model: wrap(nn.Sequential(wrap(model))),
}


@pytest.mark.parametrize(
    ("kind", "way"),
    [(Doubled, way) for way in WAYS] + [(k, "module") for k in (Containers, Remembering, Numbered)],
)
def test_training_with_backward_outside(kind, way):
    def tell(wrap):
        model = kind()
        fast, optimizer = WAYS[way](wrap, model), rl.optim.SGD(model.parameters(), lr=0.01)
        for training in (True, False, True):
            model.train(training)
            for _ in range(CALLS):
                x = vector().requires_grad_()
                y = fast(x)
                (slope,) = rl.autograd.grad(
                    y.square().sum(), x, create_graph=True, materialize_grads=True
                )
                optimizer.zero_grad()
                (y + slope).sum().backward()
                optimizer.step()
                yield y, model.state_dict()

    assert_same_story(tell)


@story
def method_shared_by_instances(wrap):
    class Model(Scale):
        forward = wrap(Scale.forward)

    for _ in range(CALLS):
        yield Model()(vector())


@story
def modes_and_attributes_set_through_the_wrapper(wrap):
    model = Doubled()
    fast = wrap(model)
    for change in (fast.eval, fast.train, lambda: setattr(fast, "weight", nn.Parameter(vector()))):
        change()
        for _ in range(CALLS):
            yield fast(vector()), fast.training, model.training, model.weight


@story
def frozen_then_converted(wrap):
    fast = wrap(Scale())
    for change in (lambda: None, lambda: fast.requires_grad_(False), fast.double):
        change()
        for _ in range(CALLS):
            yield fast(vector())


@story
def hook_that_keeps_activations(wrap):
    model, kept = nn.Sequential(Scale()), {}
    model[0].register_forward_hook(lambda layer, args, y: kept.update(y=y.detach()))
    fast = wrap(model)
    for _ in range(CALLS):
        yield fast(vector()), kept


@story
def layer_appended(wrap):
    model = nn.Sequential(Scale())
    fast = wrap(model)
    for _ in range(2):
        for _ in range(CALLS):
            yield fast(vector())
        model.append(Scale())


@story
def modes_switched_inside(wrap):
    model = Doubled()

    @wrap
    def evaluate(x):
        model.eval()
        with rl.inference_mode():
            y = model(x)
        model.train()
        return y

    for _ in range(CALLS):
        yield evaluate(vector()), model.training


@story
def moving_average_of_a_state_dict(wrap):
    model, average = Scale(), Scale()

    @wrap
    def update():
        target = average.state_dict()
        for name, value in model.state_dict().items():
            target[name].lerp_(value, 0.1)

    for _ in range(CALLS):
        yield update(), average.weight


@story
def target_network_loaded_inside(wrap):
    model, target = Scale(), Scale()
    update = wrap(lambda: target.load_state_dict(model.state_dict()))
    for _ in range(CALLS):
        model.weight.data.add_(1)
        update()
        yield target.weight


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    assert_same_story(STORIES[name])


def test_state_dict_has_pytorchs_prefix_and_loads_back():
    fast, other, x = rl.compile(Scale()), rl.compile(Scale()), vector()
    settled(fast, x)
    assert list(fast.state_dict()) == ["_orig_mod.weight"]
    fast.load_state_dict(other.state_dict())
    assert_close(settled(fast, x), x * other.weight)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copy_is_compiled_and_independent(clone):
    fast, x = rl.compile(Doubled().eval(), fullgraph=True), vector()
    before = settled(fast, x)
    other = clone(fast)
    assert_close(settled(other, x), before)
    other.weight.data.zero_()
    assert not settled(other, x).any()
    assert_close(settled(fast, x), before)


def test_length_is_the_containers():
    assert len(rl.compile(nn.Sequential(Scale(), Scale()))) == 2
    assert rl.compile(Scale())
    with pytest.raises(TypeError, match="len"):
        len(rl.compile(Scale()))


def test_functional_call_of_nested_modules_replays():
    net = rl.nn.Sequential(rl.nn.Sequential(rl.nn.Linear(2, 2)), rl.nn.Tanh())

    def function(weight):
        return rl.func.functional_call(net, {"0.0.weight": weight}, rl.ones(2))

    assert_replay_agrees(function, lambda: [rl.randn(2, 2)])
