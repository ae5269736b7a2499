"""Padding and pooling in each dimension, and the helpers that libraries build layers on."""

import math

import pytest
import torch

import rushlight
from tests.ops.oracle import assert_same

LAYERS = {
    "AdaptiveAvgPool2d": ((3, None),),
    "AdaptiveAvgPool3d": ((2, None, 3),),
    "AdaptiveMaxPool1d": (3,),
    "AdaptiveMaxPool2d": ((3, 2),),
    "AvgPool1d": (3, 2, 1),
    "AvgPool3d": (2, 1, 1),
    "ConstantPad1d": ((1, 2), 0.5),
    "ConstantPad3d": (1, -2.0),
    "LPPool1d": (2, 2),
    "LPPool2d": (2, 2, 1),
    "ReflectionPad1d": ((2, 1),),
    "ReflectionPad2d": ((1, 2, 0, 3),),
    "ReflectionPad3d": (1,),
    "ReplicationPad1d": (2,),
    "ReplicationPad2d": ((1, 2, 0, 3),),
    "ReplicationPad3d": ((1, 0, 2, 1, 0, 1),),
    "ZeroPad1d": ((2, -1),),
}


def input_of(library, layer_name):
    shape = (1, 2, *[4] * int(layer_name[-2]))
    return library.arange(math.prod(shape)).double().sin().view(shape).requires_grad_()


def with_gradient(y, x):
    y.square().sum().backward()
    return y, x.grad


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    def run(library):
        x = input_of(library, name)
        return with_gradient(getattr(library.nn, name)(*LAYERS[name])(x), x)

    assert_same(run(rushlight), run(torch))


@pytest.mark.parametrize("name", ["MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d"])
def test_unpooling(name):
    def run(library):
        x = input_of(library, name)
        pool = getattr(library.nn, name.replace("Unpool", "Pool"))(2, return_indices=True)
        return with_gradient(getattr(library.nn, name)(2)(*pool(x)), x)

    assert_same(run(rushlight), run(torch))


def fans(library):
    init, weight = library.nn.init, library.empty(6, 4, 3, 2)
    chosen = [init._calculate_correct_fan(weight, mode) for mode in ("fan_in", "fan_out")]
    return init._calculate_fan_in_and_fan_out(weight), chosen


def loss_bases(library):
    bases = library.nn.modules.loss
    weighted = bases._WeightedLoss(library.tensor([1.0, 2.0]), reduction="none")
    return (
        bases._Loss(reduction="sum").reduction,
        isinstance(library.nn.MSELoss(), bases._Loss),
        isinstance(library.nn.NLLLoss(), bases._WeightedLoss),
        weighted.reduction,
        weighted.state_dict()["weight"],
    )


def apply_to_registered_child(library):
    parent = library.nn.Module()
    parent.register_module("norm", library.nn.BatchNorm1d(2))
    assert parent._apply(lambda x: x + 2) is parent
    return list(parent.state_dict().items())


def rename_while_loading(library):
    class Renamed(library.nn.PReLU):
        def _load_from_state_dict(self, state, prefix, *rest):
            state[prefix + "weight"] = state.pop(prefix + "slope")
            super()._load_from_state_dict(state, prefix, *rest)

    model = library.nn.Sequential(Renamed())
    model.load_state_dict({"0.slope": library.tensor([0.75])})
    return model[0].weight


def clip_through_the_submodule(library):
    x = library.zeros(2, requires_grad=True)
    x._grad = library.tensor([3.0, 4.0])
    return library.nn.utils.clip_grad.clip_grad_norm_(x, 1.0), x.grad, x._grad is x.grad


@pytest.mark.parametrize(
    "run",
    [fans, loss_bases, apply_to_registered_child, rename_while_loading, clip_through_the_submodule],
)
def test_helper(run):
    assert_same(run(rushlight), run(torch))
