import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.autograd import _fusing

CALLS = {
    "layer_norm": lambda F, x, y, w: F.layer_norm(x, x.shape[-1:], y[0, 0], None),
    "group_norm": lambda F, x, y, w: F.group_norm(x, 2, w, w),
    "batch_norm": lambda F, x, y, w: F.batch_norm(x, None, None, w, w, True),
    "rms_norm": lambda F, x, y, w: F.rms_norm(x.mT, (4,), w),
    "huber": lambda F, x, y, w: F.huber_loss(x, y, delta=0.7),
    "mse": lambda F, x, y, w: F.mse_loss(x, y.detach(), reduction="none"),
    "logits": lambda F, x, y, w: F.binary_cross_entropy_with_logits(x, y.detach().sigmoid()),
    "glu": lambda F, x, y, w: F.glu(x, 1),
}


@pytest.fixture(autouse=True)
def _fuses_small_tensors(monkeypatch):
    monkeypatch.setattr(_fusing, "MIN_GENERATED", 1)


def story(t, call):
    rng = np.random.default_rng(0)
    shapes = (20, 4, 30), (20, 4, 30), (4,)
    inputs = [t.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]
    result = call(t.nn.functional, *inputs)
    assert t is torch or "Fused" in {x.name()[:5] for x in nodes(result)}
    loss, options = result.sin().sum(), {"materialize_grads": True, "retain_graph": True}
    first = t.autograd.grad(loss, inputs, **options)
    (slope,) = t.autograd.grad(loss, inputs[0], create_graph=True)
    second = t.autograd.grad(slope.square().sum(), inputs, **options)
    return [each.detach().numpy() for each in (result, *first, *second)]


def nodes(result):
    return [result.grad_fn, *(node for node, _ in result.grad_fn.next_functions if node)]


@pytest.mark.parametrize("name", CALLS)
def test_values_and_two_orders_of_derivatives_are_pytorchs(name):
    for ours, theirs in zip(story(rl, CALLS[name]), story(torch, CALLS[name]), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def test_running_statistics_follow_and_a_batch_of_gradients_is_taken():
    x = rl.randn(20, 4, 30, dtype=rl.float64, requires_grad=True)
    layer, seeds = rl.nn.BatchNorm1d(4, momentum=1.0).double(), rl.randn(2, 20, 4, 30).double()
    result = layer(x)
    rl.testing.assert_close(layer.running_var, x.detach().var((0, 2)))
    each = [rl.autograd.grad(result, x, seed, retain_graph=True)[0] for seed in seeds]
    together = rl.autograd.grad(result, x, seeds, is_grads_batched=True)[0]
    rl.testing.assert_close(together, rl.stack(each))


def test_a_bias_may_be_written_before_the_backward_pass():
    x, bias = rl.randn(20, 4, dtype=rl.float64, requires_grad=True), rl.zeros(4).double()
    result = rl.nn.functional.batch_norm(x, None, None, None, bias, True)
    bias.add_(1)
    rl.testing.assert_close(rl.autograd.grad(result.sum(), x)[0], rl.zeros_like(x))
