from unittest import mock

import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight.autograd._tape import PrimitiveNode
from tests.autograd.folding import every_rule_run
from tests.compiler.deferring import assert_deferral_agrees, counted


class Cube(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x, log):
        ctx.save_for_backward(x)
        ctx.log = log
        return x**3, x.sin()

    @staticmethod
    def backward(ctx, first, second):
        (x,) = ctx.saved_tensors
        ctx.log.append(-1)
        return 3 * Square.apply(x) * first + x.cos() * second, None


class Square(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


def deep(x, weight):
    for _ in range(5):
        x = (x @ weight).tanh() + 0.5 * x
    return x


def custom(x, first, second, log):
    h = deep(x, first)
    return deep(Cube.apply(h, log)[0] + h, second)


def hooked(x, first, second, log):
    h = deep(x, first)
    h.register_hook(lambda g: log.append(second.grad is None) or 2 * g)
    return deep(h, second)


def written(x, first, second, log):
    h = deep(x, first).clone()
    h[:, :1] = Cube.apply(x, log)[1][:, 1:2] * h[:, 2:].clone()
    return deep(h, second)


def partly_empty(x, first, second, log):
    h, none = deep(x, first), rl.arange(0)
    return deep(h.index_add(0, none, deep(h[none], second)), second)


def first_order(y, x):
    return y.square().mean()


def second_order(y, x):
    return rl.autograd.grad(y.sum(), x, create_graph=True)[0].square().mean() + y.mean()


def third_order(y, x):
    (slope,) = rl.autograd.grad(y.sum(), x, create_graph=True)
    return second_order(slope, x)


def seeded_with_history(y, x):
    return rl.autograd.grad(y, x, y.sin(), create_graph=True)[0].square().mean()


def training(forward, loss_of, hooks_leaves=False, steps=14):
    def program():
        weights, log = [(0.3 * rl.randn(3, 3)).double().requires_grad_() for _ in range(2)], []
        for at, each in enumerate(weights * hooks_leaves):
            each.register_post_accumulate_grad_hook(lambda _, at=at: log.append(at))
        for step in range(steps):
            x = (0.3 * rl.randn(4 + step % 5, 3)).double().requires_grad_()
            loss_of(forward(x, *weights, log), x).backward()
            log += [each.grad.tolist() for each in (x, *weights)]
            for each in weights:
                each.grad = None
        return log

    return program


@pytest.fixture(autouse=True)
def nothing_is_built(monkeypatch):
    monkeypatch.setattr(tuning, "RUNS_BEFORE_BUILD", 100)


@pytest.mark.parametrize("forward", [custom, hooked, written, partly_empty])
@pytest.mark.parametrize("loss_of", [first_order, second_order, third_order, seeded_with_history])
@pytest.mark.parametrize("hooks_leaves", [False, True])
def test_a_pass_in_stages_does_what_the_engine_does(forward, loss_of, hooks_leaves):
    assert_deferral_agrees(training(forward, loss_of, hooks_leaves), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("forward", "loss_of"),
    [
        (custom, first_order),
        (custom, second_order),
        (hooked, second_order),
        (written, second_order),
        (partly_empty, first_order),
    ],
)
def test_most_rules_no_longer_run(forward, loss_of):
    def rules(steps):
        options = {"autospec": True, "side_effect": PrimitiveNode.apply}
        with every_rule_run(), mock.patch.object(PrimitiveNode, "apply", **options) as spy:
            training(forward, loss_of, steps=steps)()
        return spy.call_count

    eager = rules(1)
    with rl.deferred():
        rules(15)
        assert rules(1) < eager / 4


def test_stages_free_what_they_have_used():
    def program():
        weights = [rl.randn(3, 3, requires_grad=True) for _ in range(2)]
        for _ in range(6):
            loss = custom(rl.randn(4, 3), *weights, []).sum()
            loss.backward(retain_graph=True)
            loss.backward()
            with pytest.raises(RuntimeError, match="a second time"):
                loss.backward()
        return weights[0].grad.tolist()

    assert_deferral_agrees(program)


@pytest.mark.parametrize("flushes", range(4, 12))
def test_a_pause_may_begin_between_two_stages(flushes, monkeypatch):
    def reading(x, first, second, log):
        h = deep(x, first)
        h.register_hook(lambda g: log.append(g.sum().item()))
        return deep(h, second)

    program = training(reading, first_order, steps=8)
    rl.manual_seed(0)
    expected = program()
    monkeypatch.setattr(tuning, "TRIAL_FLUSHES", flushes)
    rl.manual_seed(0)
    with counted(is_thrifty=True):
        rl.testing.assert_close(program(), expected)
