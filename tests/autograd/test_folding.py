from unittest import mock

import pytest

import rushlight as rl
from rushlight._backends import tuning
from rushlight.autograd._tape import PrimitiveNode
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.autograd.folding import folding
from tests.compiler.deferring import counted


def is_folded(tensor):
    return type(tensor._node_).__name__ == "FoldedNode"


def normalized(x, weight):
    return F.layer_norm(x, (3,), weight).sin(), F.softmax(F.normalize(x), 1)


def writes_an_argument(x, weight):
    y = F.layer_norm(x, (3,), copy := weight.clone())
    copy.add_(1)
    y.sum().backward()


def writes_what_is_not_saved(x, weight):
    y = F.layer_norm(copy := x.clone(), (3,), None, weight)
    y.mul_(2), copy.add_(1)
    return rl.autograd.grad(y.square().sum(), (x, weight))


def writes_a_saved_result(x, weight):
    F.softmax(x, 1).mul_(2).sum().backward()


def runs_backward_twice(x, weight):
    total = F.layer_norm(x, (3,), weight).sum()
    total.backward()
    total.backward()


def differentiates_by_the_result(x, weight):
    y = F.softmax(x, 1)
    (slope,) = rl.autograd.grad(y.square().sum(), x, create_graph=True)
    return rl.autograd.grad(slope.square().sum(), (y, x))


def batches_the_gradients(x, weight):
    y = F.layer_norm(x, (3,), weight)
    return rl.autograd.grad(y, (x, weight), rl.randn(5, 4, 3), is_grads_batched=True)


def looks_at_the_graph(x, weight):
    y, seen = F.layer_norm(x, (3,), weight), []
    y.grad_fn.register_hook(lambda inputs, _: seen.extend(inputs))
    y.square().sum().backward()
    return seen, [len(type(node).__name__) for node, _ in y.grad_fn.next_functions], x.grad


def takes_one_tensor_twice(x, weight):
    return rl.autograd.grad((F.cosine_similarity(x, x) + F.cosine_similarity(x, x * x)).sum(), x)


def draws(x, weight):
    return rl.autograd.grad(F.dropout(x).square().sum(), x), rl.rand(1)


def fails_on_its_values(x, weight):
    F.cross_entropy(x, rl.tensor([0, 1, 2, 0]))
    F.cross_entropy(x, rl.tensor([0, 1, 2, 7]))


def writes_what_a_rule_reads(x, weight):
    y = (copy := x.clone()) * weight
    copy.add_(1)
    y.sum().backward()


def changes_a_number(x, weight):
    return [rl.autograd.grad((x * factor).sum(), x)[0].reciprocal() for factor in (0.0, -0.0, 2.0)]


def wants_other_gradients(x, weight):
    total = (x * weight).sin().sum()
    return [rl.autograd.grad(total, y, retain_graph=True) for y in (x, weight, (x, weight))]


def gives_a_saved_tensor_other_strides(x, weight):
    y = x.sin()
    x.data = x.data.T.contiguous().T
    return rl.autograd.grad(y.sum(), x)


def writes_a_constant_gradient(x, weight):
    return rl.autograd.grad(x.floor().sum(), x)[0].add_(1)


def outcome(program):
    rl.manual_seed(0)
    try:
        return program(rl.randn(4, 3, requires_grad=True), rl.randn(3, requires_grad=True))
    except (RuntimeError, IndexError) as error:
        return [ord(letter) for letter in type(error).__name__]


@pytest.mark.parametrize(
    "program",
    [
        normalized,
        writes_an_argument,
        writes_what_is_not_saved,
        writes_a_saved_result,
        runs_backward_twice,
        differentiates_by_the_result,
        batches_the_gradients,
        looks_at_the_graph,
        takes_one_tensor_twice,
        draws,
        fails_on_its_values,
        writes_what_a_rule_reads,
        changes_a_number,
        wants_other_gradients,
        gives_a_saved_tensor_other_strides,
        writes_a_constant_gradient,
    ],
)
def test_a_folded_call_acts_as_the_plain_one(program):
    with folding(False):
        expected = outcome(program)
    with folding(True):
        for _ in range(3):
            assert_close(outcome(program), expected, rtol=0, atol=0)


def test_a_call_is_folded_once_it_recurs_and_until_its_nodes_are_needed():
    x = rl.randn(7, 5, requires_grad=True)
    results = [F.layer_norm(x, (5,)) for _ in range(tuning.LONGEST_FOLDING_PAUSE + 200)]
    assert not is_folded(results[0]) and is_folded(results[-1])
    rl.autograd.grad(results[-1].sum(), x, create_graph=True)
    assert not is_folded(F.layer_norm(x, (5,)))


def test_a_rule_that_recurs_is_not_run_again():
    x, apply = rl.randn(4, 3, requires_grad=True), PrimitiveNode.apply
    with folding(True), mock.patch.object(PrimitiveNode, "apply", autospec=True) as spy:
        spy.side_effect, counts = apply, []
        for _ in range(3):
            assert_close(rl.autograd.grad(x.sin(), x, rl.ones(4, 3))[0], x.cos())
            counts.append(spy.call_count)
    assert 0 < counts[0] == counts[2]


def test_a_warning_comes_every_time():
    with folding(True), pytest.warns(UserWarning) as caught:
        for _ in range(4):
            F.mse_loss(rl.ones(3, 1, requires_grad=True), rl.ones(3))
    assert len(caught) == 4


def test_a_folded_call_waits_for_a_queued_gradient():
    x, scale = rl.randn(4, 3, requires_grad=True), rl.randn(4, 3)
    (expected,) = rl.autograd.grad((F.layer_norm(x, (3,)) * scale).sin().sum(), x)
    with folding(True):
        results = [F.layer_norm(x, (3,)) for _ in range(8)][1:]
    assert all(map(is_folded, results))
    with counted():
        for result in results:
            assert_close(rl.autograd.grad((result * scale).sin().sum(), x)[0], expected)


def test_a_queued_pass_gives_a_folded_call_its_second_derivative():
    def curvature(y):
        (slope,) = rl.autograd.grad(y.sin().sum(), x, create_graph=True)
        return rl.autograd.grad(slope.square().sum(), x)[0]

    x = rl.randn(4, 3, requires_grad=True)
    with folding(True):
        plain, folded = (F.layer_norm(x, (3,)) for _ in range(2))
    assert is_folded(folded)
    with counted():
        assert_close(curvature(folded), curvature(plain))
