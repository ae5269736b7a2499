from collections import OrderedDict

import pytest

import rushlight
from rushlight import nn


def described(module):
    return repr(module), len(module), module.state_dict()


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_list_operations(agree, kind):
    def story(library):
        nn = library.nn
        layers = getattr(nn, kind)().append(nn.Linear(2, 2))
        layers.extend([nn.Tanh(), nn.Tanh(), nn.Linear(2, 3), nn.ReLU()])
        results = [described(layers), described(layers[1:4]), repr(layers[-2])]
        layers.insert(1, nn.Sequential(nn.Linear(2, 2)))
        layers[-1] = nn.Sigmoid()
        results += [described(layers), repr(layers.pop(0)), described(layers + layers[:1])]
        del layers[1:3]
        layers += layers[:1]
        return results, described(layers)

    agree(story)


def test_named_sequential(agree):
    def story(library):
        nn = library.nn
        model = nn.Sequential(OrderedDict(first=nn.Linear(2, 2), squash=nn.Tanh()))
        x = library.rand(3, 2)
        return described(model), described(model[1:]), model.first(x), (2 * model)(x)

    agree(story)


def test_appending_to_a_slice_replaces_nothing():
    tail = nn.Sequential(nn.Tanh(), nn.ReLU())[1:].append(nn.Sigmoid())
    assert [type(layer) for layer in tail] == [nn.ReLU, nn.Sigmoid]


def test_module_dict(agree):
    def story(library):
        nn = library.nn
        layers = nn.ModuleDict({"b": nn.Linear(1, 2), "a": nn.Tanh()})
        layers.update([("c", nn.Linear(2, 1))])
        layers["d"] = layers.pop("a")
        results = [described(layers), list(layers), "a" in layers, repr(list(layers.items()))]
        del layers["b"]
        return results, described(layers)

    agree(story)


def test_parameter_list(agree):
    def story(library):
        values = library.nn.ParameterList([library.rand(2, 3), "label"])
        values += [library.nn.Parameter(library.rand(1), requires_grad=False)]
        values[0] = library.rand(4, 2)
        return described(values), described(values[1:]), list(values), values[-1]

    agree(story)


def test_parameter_dict(agree):
    def story(library):
        values = library.nn.ParameterDict({"b": library.rand(2), "a": library.rand(1)})
        values.update(OrderedDict(z=library.rand(1), note="text"))
        results = [values.pop("b"), values.get("b", 0), values.setdefault("c", library.rand(1))]
        return results, list(values.items()), values.copy().state_dict(), "z" in values

    agree(story)


def test_parameter_dict_shows_dtypes_and_sizes():
    values = nn.ParameterDict({"a": rushlight.ones(2, 3)})
    assert "(a): Parameter containing: [torch.float32 of size 2x3]" in repr(values)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn: nn.Sequential([nn.Tanh()]),
        lambda nn: nn.Sequential(nn.Tanh())[1],
        lambda nn: nn.Sequential(nn.Tanh())["0"],
        lambda nn: nn.Sequential(nn.Tanh()).insert(3, nn.Tanh()),
        lambda nn: nn.Sequential() + nn.Tanh(),
        lambda nn: nn.Sequential() * 0,
        lambda nn: nn.ModuleList(nn.Tanh()),
        lambda nn: nn.ModuleList([nn.Tanh()])[-2],
        lambda nn: nn.ModuleList([nn.Tanh()])(1),
        lambda nn: nn.ModuleDict({"a.b": nn.Tanh()}),
        lambda nn: nn.ModuleDict({"keys": nn.Tanh()}),
        lambda nn: nn.ModuleDict()["absent"],
        lambda nn: nn.ParameterList(nn.Linear(2, 2).weight),
        lambda nn: nn.ParameterList()[0],
        lambda nn: nn.ParameterDict()["absent"],
        lambda nn: nn.ParameterDict({1: 2}),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn))


def test_operators_of_containers(agree):
    def story(library):
        repeated = alias = library.nn.Sequential(library.nn.Tanh(), library.nn.ReLU())
        repeated *= 2
        first = library.nn.ParameterDict({"a": library.ones(1)})
        joined = first | first.fromkeys("bc", library.zeros(1))
        return repr(alias), list(reversed(joined)), joined.popitem(), list(joined), list(first)

    agree(story)
