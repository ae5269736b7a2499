"""Gradients through a compiled function: eager's at any order, and replayed."""

import gc
import weakref

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.autograd import Function, grad
from rushlight.autograd._tape import PrimitiveNode
from rushlight.testing import assert_close
from tests.autograd.folding import every_rule_run
from tests.compiler.replaying import body_runs

CALLS = 7


def eager_rules(use, fast):
    """How many derivative rules run in Python."""
    with every_rule_run(), body_runs(PrimitiveNode.apply) as runs:
        use(fast, 99)
    return len(runs)


def leaf(*shape, seed=0):
    values = rl.randn(shape, dtype=rl.float64, generator=rl.Generator().manual_seed(seed))
    return values.requires_grad_()


def agree(use, function):
    """`use(function, seed)` gives the same with the compiled function, long after it replays."""
    fast = rl.compile(function, fullgraph=True)
    for seed in range(CALLS):
        assert_close(use(fast, seed), use(function, seed))
    return fast


def test_a_module_replays_both_passes_at_third_order():
    net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).double()

    def train(model, seed):
        net.zero_grad()
        x = leaf(20, 2, seed=seed)
        (first,) = grad(model(x).sum(), x, create_graph=True)
        (second,) = grad(first.sum(), x, create_graph=True)
        second.square().sum().backward()
        return first, second, [each.grad for each in net.parameters()]

    fast = agree(train, net)
    assert eager_rules(train, fast) == 4  # the three sums and the square outside it


def test_detach_and_no_grad_inside_are_kept():
    def function(x):
        with rl.no_grad():
            scale = x.exp()
        return (x * scale + x.detach() * x.sin()).sum()

    def use(f, seed):
        (first,) = grad(f(x := leaf(4, seed=seed)), x, create_graph=True)
        return first, grad(first, x, rl.ones_like(x))

    fast = agree(use, function)
    assert not eager_rules(use, fast)


def test_a_result_that_depends_on_another_passes_its_gradient_through_it():
    def use(f, seed):
        hidden, loss = f(x := leaf(3, seed=seed))
        return grad(loss, (hidden, x))

    fast = agree(use, lambda x: (hidden := x.sin(), hidden.square().sum()))
    assert not eager_rules(use, fast)


def test_independent_results_are_differentiated_and_freed_apart():
    def use(f, seed):
        a, b = leaf(3, seed=seed), leaf(3, seed=seed + 1)
        first, second = f(a.exp(), b.exp())
        first.backward()
        assert b.grad is None
        second.backward()
        with pytest.raises(RuntimeError, match="second time"):
            first.backward()
        return a.grad, b.grad

    agree(use, lambda a, b: (a.sin().sum(), b.cos().sum()))


def test_a_write_is_an_error_only_for_a_gradient_that_reads_it():
    def use(f, seed):
        a, b = leaf(3, seed=seed), leaf(3, seed=seed + 1)
        loss = f(a, b)
        with rl.no_grad():
            a.add_(1)
        with pytest.raises(RuntimeError, match="inplace"):
            grad(loss, b, retain_graph=True)
        return grad(loss, a)

    agree(use, lambda a, b: (a * b).sum())


def test_a_custom_backward_runs_between_compiled_stretches():
    settings = {"slope": 2.0}

    class Scaled(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.square()

        @staticmethod
        def backward(ctx, gradient):
            (x,) = ctx.saved_tensors
            return gradient * x * settings["slope"] if x.requires_grad else None

    def use(f, seed):
        loss = f(x := leaf(3, seed=seed))
        settings["slope"] = 2.0 if seed < 5 else 3.0
        return grad(loss, x)

    fast = agree(use, lambda x: Scaled.apply(x.sin()).exp().sum())
    assert not eager_rules(use, fast)


def test_a_second_derivative_goes_through_a_saved_output_that_was_not_used():
    class Sinh(Function):
        @staticmethod
        def forward(ctx, x):
            up, down = x.exp(), (-x).exp()
            ctx.save_for_backward(up, down)
            return (up - down) / 2, up, down

        @staticmethod
        def backward(ctx, gradient, of_up, of_down):
            up, down = ctx.saved_tensors
            return gradient * (up + down) / 2 + of_up * up - of_down * down

    def use(f, seed):
        (first,) = grad(f(x := leaf(3, seed=seed)), x, create_graph=True)
        (second,) = grad(first.sum(), x)
        assert_close(second, x.detach().sinh())
        return second

    agree(use, lambda x: Sinh.apply(x)[0].sum())


def test_batched_gradients_and_writes_through_views():
    def function(x):
        y = x.exp().clone()
        y[1:].mul_(x[:2])
        return y

    def use(f, seed):
        y = f(x := leaf(3, seed=seed))
        return grad(y, x, rl.eye(3).double(), True, is_grads_batched=True), grad(y.sum(), x)

    agree(use, function)


def test_a_cpu_scalar_gets_its_gradient_on_the_cpu(gpus):
    def use(f, seed):
        scale, x = leaf(seed=seed), leaf(4, seed=seed).cuda(1)
        (first,) = grad(f(scale, x), scale, create_graph=True)
        return first, grad(first, (scale, x))

    agree(use, lambda scale, x: (scale**2 * x).sin().sum())


def test_saved_tensors_are_freed_without_the_collector():
    fast = rl.compile(lambda x, y: (x * y).exp(), fullgraph=True)
    gc.disable()
    try:
        for seed in range(CALLS):
            other = rl.ones(3, dtype=rl.float64)
            result, saved = fast(leaf(3, seed=seed), other), weakref.ref(other)
            del other
            assert saved() is not None
            result.sum().backward()
        assert saved() is None
        result = weakref.ref(fast(leaf(3), rl.ones(3, dtype=rl.float64)))
        assert result() is None
    finally:
        gc.enable()


def test_a_write_through_a_view_that_reaches_beyond_its_parent():
    def function(x):
        y = x.clone()
        y[:2].as_strided((2,), (3,)).mul_(x[1:3])
        return y

    def use(f, seed):
        (gradient,) = grad(f(x := leaf(4, seed=seed)).sum(), x)
        assert_close(gradient, rl.stack([x[1], 1 + x[0], 1 + x[3], x[2]]).detach())
        return gradient

    agree(use, function)


@pytest.mark.parametrize(
    "view", [lambda y: y.unfold(0, 2, 1), lambda y: y.expand(2, 3), lambda y: y[None, 1:]]
)
def test_a_write_to_a_returned_view_reaches_its_base(view):
    def use(f, seed):
        result = f(x := leaf(3, seed=seed))
        result[0].mul_(5)
        return grad(result.sum(), x)

    agree(use, lambda x: view(x * 2))


def test_an_unused_input_leaves_the_graph_for_a_second_try():
    def use(f, seed):
        inputs = leaf(3, seed=seed), leaf(3)
        first, _ = f(*inputs)
        with pytest.raises(RuntimeError, match="allow_unused"):
            grad(first, inputs)
        return grad(first, inputs, materialize_grads=True)

    agree(use, lambda x, y: (x.sin().sum(), y.exp().sum()))


def test_a_seed_that_was_the_input_itself_may_later_be_another_tensor():
    def use(f, seed):
        x = leaf(3, seed=seed)
        direction = x if seed < CALLS - 1 else x.detach().requires_grad_()
        (first,) = grad(f(x), x, direction, create_graph=True)
        return grad(first.sum(), (x, direction))

    agree(use, lambda x: x.sin() * x)


def test_per_sample_gradients_of_a_module_replay():
    net = nn.Linear(3, 2).double()

    def loss(weights, x):
        return rl.func.functional_call(net, weights, x).tanh().sum()

    def use(f, seed):
        return f({name: x.detach() for name, x in net.named_parameters()}, leaf(4, 3, seed=seed))

    agree(use, rl.vmap(rl.func.grad(loss), (None, 0)))


def test_a_flat_derivative_on_the_returned_tape_replays():
    def loss_of(x):
        slope = layer(x).relu()
        for _ in range(3):
            (slope,) = rl.autograd.grad(slope.sum(), x, create_graph=True)
        return slope.cos().sum() * layer.bias.sum()

    layer, fast = rl.nn.Linear(2, 2), rl.compile(loss_of, fullgraph=True)
    for _ in range(6):
        loss = fast(rl.rand(3, 2, requires_grad=True))
        assert rl.autograd.grad(loss, layer.bias)[0].tolist() == [6, 6]
