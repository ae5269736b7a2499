"""What the wrapper of public functions does besides asking handlers."""

import copy
import inspect
import operator
import pickle

import pytest
import torch

import rushlight as rl

NAMES = [
    *(name for name in rl.__all__ if inspect.isbuiltin(getattr(torch, name, None))),
    *(f"nn.functional.{name}" for name in dir(rl.nn.functional) if name[0] != "_"),
    *(
        f"{space}.{name}"
        for space in ("linalg", "fft", "special")
        for name in getattr(rl, space).__all__
    ),
]


def binds(function):
    return inspect.ismethod(type("Holder", (), {"act": function})().act)


def test_operators_bind_as_methods_only_where_pytorchs_do():
    operators = [x for x in NAMES if hasattr(operator.attrgetter(x)(rl), "__wrapped__")]
    assert len(operators) > 600
    wrong = [
        x for x in operators if len({binds(operator.attrgetter(x)(y)) for y in (rl, torch)}) > 1
    ]
    assert wrong == []


@pytest.mark.parametrize("name", ["tanh", "nn.functional.gelu", "nn.functional.relu", "linalg.inv"])
def test_a_public_function_keeps_its_identity_and_description(name):
    function = operator.attrgetter(name)(rl)
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert function.__name__ == name.rpartition(".")[2] and function.__doc__
    assert next(iter(inspect.signature(function).parameters)) in ("input", "A")


@pytest.mark.parametrize(
    "make",
    [
        lambda t, x: t.sum(x, axis=1, keepdims=True),
        lambda t, x: x.flip(0).narrow(axis=1, start=0, length=1),
        lambda t, x: t.mean(a=x, axis=0),
        lambda t, x: t.mul(x1=x, x2=x),
        lambda t, x: t.exp(x=x),
        lambda t, x: t.linalg.vector_norm(x=x, axis=1),
        lambda t, x: t.tensor(x.size(axis=1)),
    ],
)
def test_numpys_names_for_arguments(make):
    ours, theirs = (make(t, t.arange(6.0).view(2, 3)) for t in (rl, torch))
    torch.testing.assert_close(torch.from_numpy(ours.numpy()), theirs)


def test_both_names_for_one_argument_are_refused():
    with pytest.raises(TypeError, match="dim or axis, not both"):
        rl.ones(2).sum(dim=0, axis=0)
    with pytest.raises(TypeError, match="axis"):
        rl.ones(2).sin(axis=0)
