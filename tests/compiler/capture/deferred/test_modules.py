import gc
import sys
import threading
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.lazy_tape import LazyTape
from rushlight._compiler.capture.deferred.scope import queue
from rushlight.autograd import grad
from rushlight.nn import functional as F
from tests.compiler.deferring import assert_deferral_agrees, counted, waiting

STEPS = 14
CLOSE = {"rtol": 1e-9, "atol": 1e-11}


@pytest.fixture(autouse=True)
def small_modules_are_replayed_and_nothing_is_built(monkeypatch):
    monkeypatch.setattr(tuning, "RUNS_BEFORE_BUILD", 100)
    monkeypatch.setattr(tuning, "MIN_MODULE_CALLS", 3)
    monkeypatch.setattr(tuning, "MIN_REPEATED", 1)


def replays(module):
    history = queue.modules.histories.get(id(module))
    return history.replays if history else 0


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.first, self.last, self.body = nn.Linear(3, 4), nn.Linear(4, 3), body
        self.scale = 0.5
        self.double()

    def forward(self, x):
        return self.body(self, x)


def smooth(net, x):
    return net.last(net.first(x).tanh() * net.scale).tanh()


def viewed(net, x):
    return smooth(net, x[:, [2, 0, 1]] + x.flip(1)).repeat(1, 2)[:, 1:4]


def written(net, x):
    h = net.first(x).sin()
    h[:, :2] *= x[:, 1:]
    return net.last(h.relu_()).sigmoid()


def with_neighbours(net, x):
    pairs = ((x[:, None] - x[None]).detach().square().sum(2) < 3).nonzero()
    messages = net.first(x[pairs[:, 0]] - 2 * x[pairs[:, 1]]).tanh()
    return net.last(messages.new_zeros(len(x), 4).index_add(0, pairs[:, 1], messages))


def with_all_pairs(net, x):
    left, right = rl.triu_indices(len(x), len(x), 1)
    return smooth(net, x).index_add(0, left, x[right].cos())


def with_counts(net, x):
    count = int((x[:, 0] > -9).sum() + (x[:, 1] > 0).sum())
    extra = rl.arange(count).double().sum() / (x[:, 2] > -9).sum().item()
    return smooth(net, x) + extra * rl.tensor([1.0, 2.0, 3.0])


def with_a_branch(net, x):
    return smooth(net, x) if x.abs().max() < 50 else x


def with_dropout(net, x):
    return net.last(F.dropout(net.first(x).tanh(), 0.3)) + 0.1 * rl.randn_like(x)


def with_a_choice(net, x):
    h = net.first(x)
    return smooth(net, x) * h.gather(1, h.argmax(1, keepdim=True))


def with_a_solve(net, x):
    return rl.linalg.solve(rl.eye(3).double() * 4 + net.last.weight[:, :3], smooth(net, x).T).T * 2


def with_forces(net, x):
    return grad(smooth(net, x).square().sum(), x, create_graph=True)[0] * 2


def storing(net, x):
    net.hidden = net.first(x).tanh()
    return net.last(net.hidden * net.hidden)


BODIES = [
    smooth,
    viewed,
    written,
    with_neighbours,
    with_all_pairs,
    with_counts,
    with_a_branch,
    with_dropout,
    with_a_choice,
    with_a_solve,
    with_forces,
    storing,
]


def plain(net, x, log):
    net(x).square().mean().backward()


def third_order(net, x, log):
    (slope,) = grad(net(x).sin().sum(), x, create_graph=True)
    (curve,) = grad(slope.square().sum(), x, create_graph=True)
    curve.square().mean().backward()


def reading_first(net, x, log):
    y = net(x)
    with rl.no_grad():
        log.append(y.tolist())
    (slope,) = grad(y.square().sum(), x, create_graph=True)
    log.append(slope.detach().numpy().copy())
    slope.square().sum().backward()


def hooking(net, x, log):
    y = net(x)
    (slope,) = grad(y.square().sum(), x, create_graph=True)
    y.register_hook(lambda gradient: log.append(gradient.clone()) or 2 * gradient)
    slope.square().sum().backward()


def by_the_result(net, x, log):
    y = net(x)
    (slope,) = grad(y.square().sum(), x, create_graph=True)
    log.append(grad(slope.square().sum(), [y, x]))


def looking(net, x, log):
    y = net(x)
    log.append([y.is_leaf, y.requires_grad, len(y.grad_fn.next_functions)])
    log.append(sum(map(ord, type(y.grad_fn).__name__)))
    y.sum().backward()


def twice(net, x, log):
    loss = net(net(x) + x).square().mean()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


class Halve(rl.autograd.Function):
    forward = staticmethod(lambda ctx, x: x / 2)
    backward = staticmethod(lambda ctx, gradient: gradient / 2)


def after_a_function(net, x, log):
    (slope,) = grad(net(Halve.apply(x).sin()).square().sum(), x, create_graph=True)
    slope.square().sum().backward()


def training(body, use, nets, steps=STEPS):
    def program():
        nets.append(net := Net(body))
        log = []
        for step in range(steps):
            x = rl.randn(5 + step % 4, 3).double().requires_grad_()
            use(net, x, log)
            log += [x.grad, [each.grad for each in net.parameters()]]
            net.zero_grad()
        return log

    return program


USES = [third_order, reading_first, hooking, by_the_result, looking, twice, after_a_function]


@pytest.mark.parametrize(
    ("body", "use"),
    [(body, use) for body in BODIES for use in (plain, third_order)]
    + [(body, use) for body in (smooth, viewed, with_neighbours) for use in USES[1:]],
)
def test_a_replayed_module_gives_what_its_python_does(body, use):
    assert_deferral_agrees(training(body, use, nets := []), **CLOSE)
    assert replays(nets[-1]) >= STEPS // 2


@pytest.mark.parametrize("body", [smooth, with_neighbours, with_forces])
def test_built_code_serves_all_its_sizes(body, monkeypatch):
    monkeypatch.setattr(tuning, "RUNS_BEFORE_BUILD", 3)
    accounts = assert_deferral_agrees(training(body, plain, [], steps=20), **CLOSE)
    assert accounts.segments["built"] >= 10


@pytest.mark.parametrize("use", [plain, third_order, reading_first, after_a_function])
def test_its_nodes_are_not_made(use):
    with counted():
        net = Net(smooth)
        for step in range(2 * STEPS):
            options = {"autospec": True, "side_effect": LazyTape._make}
            with mock.patch.object(LazyTape, "_make", **options) as made:
                use(net, rl.randn(5 + step % 4, 3).double().requires_grad_(), [])
    assert replays(net) and not made.called


def warmed(net, *args):
    for _ in range(6):
        net(*args)
    assert replays(net)
    return net


def ones(rows=5):
    return rl.ones(rows, 3).double()


def test_a_replay_is_one_entry_of_the_log():
    with counted():
        net, x = warmed(Net(smooth), ones()), ones()
        before = waiting()
        net(x)
        assert waiting() == before + 1


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net, "scale", 3.0),
        lambda net: setattr(net, "body", viewed),
        lambda net: setattr(net, "last", nn.Linear(4, 3).double()),
        lambda net: setattr(net.first.weight, "data", rl.randn(3, 4).double().T),
        lambda net: net.first.weight.detach().mul_(2),
        lambda net: net.first.register_forward_hook(lambda module, args, y: 2 * y),
        lambda net: net.requires_grad_(False),
    ],
)
def test_a_change_to_the_module_is_noticed(change):
    def program():
        net, log = Net(smooth), []
        for step in range(STEPS):
            if step == 6:
                change(net)
            log.append((y := net(ones()), y.requires_grad))
        return log

    assert_deferral_agrees(program, **CLOSE)


def counting(net, x):
    net.scale += 1
    return net.inner(x)


def logging(net, x):
    net.log.append(len(x))
    return net.inner(x)


def reading(net, x):
    return net.inner(x) * float(x.sum())


def with_a_function(net, x):
    return Halve.apply(net.inner(x))


def with_statistics(net, x):
    return net.norm(net.inner(x))


@pytest.mark.parametrize("body", [counting, logging, reading, with_a_function, with_statistics])
def test_python_with_effects_runs_and_its_children_are_replayed(body):
    nets = []

    def program():
        nets.append(net := Net(body))
        net.inner, net.norm, net.log = Net(smooth), nn.BatchNorm1d(3).double(), []
        results = [net(rl.randn(5, 3).double()) for _ in range(STEPS)]
        return results, net.scale, net.log, net.norm.state_dict()

    assert_deferral_agrees(program, **CLOSE)
    assert not replays(nets[-1]) and replays(nets[-1].inner)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 3)

    def forward(self, ids):
        noise = rl.rand(3)
        return (self.table(ids + 1) * noise).sin().cos()


def test_a_bad_index_is_raised_at_its_line_after_the_draws_before_it():
    def program():
        net, log = Lookup(), []
        for step in range(STEPS):
            try:
                log.append(net(rl.tensor([0, 1, 9 if step == 9 else 2])))
            except IndexError as error:
                frames = rl.tensor(0)
                while error.__traceback__:
                    frames += error.__traceback__.tb_frame.f_code is Lookup.forward.__code__
                    error.__traceback__ = error.__traceback__.tb_next
                log.append(frames)
        return log

    assert_deferral_agrees(program)


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("written", ["result", "input", "weight"])
def test_a_write_to_what_it_saved_is_refused(written, flushes):
    with counted():
        net = Net(smooth)
        for step in range(STEPS):
            x = ones().requires_grad_() * 2
            y = net(x)
            loss = y.sum()
            if flushes:
                queue.flush()
            if step < STEPS - 1:
                loss.backward()
        with rl.no_grad():
            {"result": y, "input": x, "weight": net.last.weight}[written].add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()
    assert replays(net)


def test_a_write_to_a_weight_that_only_a_gradient_saved_is_refused():
    with counted():
        net = Net(lambda net, x: net.last(net.first(x * 2)))
        for step in range(STEPS):
            x = ones().requires_grad_()
            loss = grad(net(x).sum(), x, create_graph=True)[0].square().sum()
            if step < STEPS - 1:
                loss.backward()
        net.last.weight.detach().add_(1)
        net.first.weight.detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()


@pytest.mark.parametrize("flushes", [False, True])
def test_backward_sees_data_that_was_replaced_meanwhile(flushes):
    def program():
        net, log = Net(smooth), []
        for step in range(STEPS):
            array = np.full((5, 3), 0.1 * step)
            loss = net(rl.from_numpy(array)).sum()
            if flushes:
                loss.detach().numpy()
            if step % 4 == 3:
                array += 1
                net.last.weight.data = net.last.weight.data * 2
            loss.backward()
            log.append(net.first.weight.grad.clone())
        return log

    assert_deferral_agrees(program, **CLOSE)


def test_a_result_that_feeds_another_has_its_whole_gradient():
    def both(net, x):
        hidden = net.first(x).tanh()
        return {"hidden": hidden, "out": net.last(hidden), "spare": (hidden * net.first.bias).exp()}

    def use(net, x, log):
        results = net(x)
        if len(x) == 6:
            results["hidden"].retain_grad()
        (results["out"].sum() + results["hidden"].square().sum()).backward(retain_graph=len(x) > 6)
        log.append(results["hidden"].grad if len(x) == 6 else None)
        if len(x) > 6:
            log.append(grad(results["spare"].sum(), net.first.bias))

    assert_deferral_agrees(training(both, use, nets := []), **CLOSE)
    assert replays(nets[-1])


def test_a_result_may_be_written_in_place():
    def use(net, x, log):
        net(x).add_(x).relu_().sum().backward()

    body = lambda net, x: net.last(net.first(x).tanh())
    assert_deferral_agrees(training(body, use, nets := []), **CLOSE)
    assert replays(nets[-1])


def test_integers_that_it_returns_are_the_callers_own():
    with counted():
        net = warmed(Net(lambda net, x: (smooth(net, x), rl.arange(len(x)) * 2)), ones())
        net(ones())[1].zero_()
        assert net(ones())[1].tolist() == [0, 2, 4, 6, 8]


def test_results_in_inference_mode_are_marked():
    with counted(), rl.inference_mode():
        assert warmed(Net(smooth), ones())(ones()).is_inference()


def test_a_warning_is_given_on_every_call():
    net = Net(lambda net, x: F.softmax(smooth(net, x)))
    with counted(), warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        for _ in range(STEPS):
            net(ones())
    assert len(given) == STEPS


def test_a_debugger_sees_every_call():
    codes, before = [], sys.gettrace()
    with counted():
        net = warmed(Net(smooth), ones())
        sys.settrace(lambda frame, event, argument: codes.append(frame.f_code))
        try:
            net(ones())
        finally:
            sys.settrace(before)
    assert smooth.__code__ in codes


def test_another_thread_may_call_it_and_differentiate_its_result():
    with counted():
        net, results = warmed(Net(smooth), ones()), []
        loss = net(ones()).sum()
        work = lambda: results.extend(grad(x, net.first.bias) for x in (loss, net(ones()).sum()))
        (thread := threading.Thread(target=work)).start()
        thread.join()
    rl.testing.assert_close(*results)


def test_it_keeps_no_module_and_no_tensor_alive():
    gc.disable()
    try:
        with counted():
            net, x = warmed(Net(smooth), ones()), ones()
            gc.collect()  # of what the recordings left
            y = net(x)
            queue.flush()
            alive = [weakref.ref(each) for each in (net, net.first.weight, x, y)]
            del net, x, y
            assert not any(each() is not None for each in alive)
            assert not queue.modules.histories
    finally:
        gc.enable()


def test_a_loop_that_reads_nothing_is_still_cut(monkeypatch):
    monkeypatch.setattr(tuning, "SEGMENT_CALLS", 64)
    with counted(), rl.no_grad():
        net, x = Net(smooth), ones()
        for _ in range(200):
            x = net(x)
        assert replays(net) and waiting() < 64
