"""Tensors that cross a level's boundary by other ways than arguments and results."""

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.autograd import forward_ad
from rushlight.func import grad, grad_and_value, hessian, vmap


def inside_grad(action):
    results = []
    grad(lambda x: (results.append(action(x)), x.sum())[1])(rl.ones(3))
    return results[0]


def test_a_tensor_that_outlives_its_level_is_an_ordinary_one():
    x = inside_grad(lambda x: x * 2).unsqueeze_(0).requires_grad_()
    x.square().sum().backward()
    assert x.grad.tolist() == [[4, 4, 4]]


def test_a_module_built_or_converted_inside_a_transform_still_trains():
    built, converted = inside_grad(lambda x: nn.Linear(3, 1)), nn.Linear(3, 1)
    inside_grad(lambda x: converted.double())
    for layer in (built, converted):
        layer(rl.ones(3, dtype=layer.weight.dtype)).sum().backward()
        assert layer.weight.grad.tolist() == [[1, 1, 1]]


def test_a_batch_cannot_be_given_or_taken_as_data():
    captured = rl.ones(3)
    for assign in (lambda x: setattr(captured, "data", x), lambda x: setattr(x, "data", captured)):
        with pytest.raises(RuntimeError, match="vmap"):
            vmap(assign, out_dims=None)(rl.zeros(2, 3))
    assert captured.tolist() == [1, 1, 1]


def test_a_copy_has_its_own_tangent():
    tangent = rl.ones(2)
    with forward_ad.dual_level():
        copy = rl.zeros(2).copy_(forward_ad.make_dual(rl.ones(2), tangent))
        tangent.zero_()
        assert forward_ad.unpack_dual(copy).tangent.tolist() == [1, 1]


def test_anomaly_mode_looks_at_every_sample():
    with rl.autograd.set_detect_anomaly(True):
        assert hessian(lambda x: x.square().sum())(rl.ones(2)).tolist() == [[2, 0], [0, 2]]
        with pytest.raises(RuntimeError, match="nan"):
            vmap(grad(rl.sqrt))(rl.tensor([1.0, -1.0]))


def test_lazy_zeros_do_not_reach_the_user():
    zero, x = rl._efficientzerotensor(()), rl.ones((), requires_grad=True)
    assert grad_and_value(lambda x: x * zero)(x.detach())[1].add_(1).item() == 1
    x.grad = zero
    x.backward()
    assert x.grad.item() == 1


def test_what_lies_outside_a_primal_has_no_tangent():
    primal = rl.arange(6.0)[2:4].detach()
    _, tangent = rl.func.jvp(lambda x: x.as_strided((6,), (1,), 0), (primal,), (rl.ones(2),))
    assert tangent.tolist() == [0, 0, 1, 1, 0, 0]
