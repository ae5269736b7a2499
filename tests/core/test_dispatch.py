"""The fast path does what the stack's permanent interpreters do."""

import pytest

import rushlight as rl
from rushlight._core.stack import Interpreter, Rank
from rushlight._core.state import using


class Idle(Interpreter):
    rank = Rank.OBSERVER


def through_a_view(x, y):
    x = x.clone()
    x[1:].mul_(y[1:])
    return x


CALLS = {
    "one operand": lambda x, y: x.tanh(),
    "parameters": lambda x, y: x.sum(0, True),
    "two operands": lambda x, y: x * y,
    "a number": lambda x, y: x * 2.0,
    "a number first": lambda x, y: 2.0 - x,
    "two operands and parameters": lambda x, y: x.gather(0, y.argsort()),
    "three operands": lambda x, y: rl.addcmul(x, y, y),
    "any number": lambda x, y: rl.cat([x, y, x]),
    "a view": lambda x, y: x[1:],
    "in place": lambda x, y: x.clone().add_(y),
    "in place, with a number": lambda x, y: x.clone().mul_(3),
    "out": lambda x, y: rl.mul(x.detach(), y, out=rl.empty(0)),
    "a write through a view": through_a_view,
}


def outcome(function):
    x, y = rl.arange(3.0, requires_grad=True), rl.tensor([2.0, 0.5, 1.0])
    result = function(x, y)
    slope = result.requires_grad and rl.autograd.grad(result.sum(), x)[0].tolist()
    name = result.grad_fn and result.grad_fn.name()
    return result.tolist(), result.stride(), result._version, result._is_view(), name, slope


@pytest.mark.parametrize("function", CALLS.values(), ids=CALLS)
def test_both_paths_give_the_same_tensor(function):
    with using(Idle.rank, (Idle(),)):
        expected = outcome(function)  # which also caches the plans
    assert outcome(function) == expected
