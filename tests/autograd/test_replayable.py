import functools

import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred.scope import queue
from rushlight.autograd import functional
from rushlight.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vmap
from tests.compiler.deferring import assert_deferral_agrees, network

STEPS = 12


@pytest.fixture(autouse=True)
def nothing_is_built(monkeypatch):
    monkeypatch.setattr(tuning, "RUNS_BEFORE_BUILD", 100)
    monkeypatch.setattr(tuning, "MIN_MODULE_CALLS", 3)
    monkeypatch.setattr(tuning, "MIN_QUEUED_EARLY", 3)


def energy(net, x):
    return net(x).sin().sum()


def per_sample(net, x):
    def loss(parameters, x):
        return functional_call(net, parameters, x).sin().sum()

    return vmap(grad(loss), (None, 0))(dict(net.named_parameters()), x)["0.weight"]


def accelerations(net, x):
    def of_one(x):
        mass = hessian(energy, 1)(net, x) + 4 * rl.eye(3)
        return rl.linalg.solve(mass, grad(energy, 1)(net, x))

    return vmap(of_one)(x)


USES = {
    "hessians": lambda net, x: vmap(hessian(lambda x: energy(net, x)))(x),
    "of_a_module": lambda net, x: vmap(jacfwd(net))(x),
    "of_a_partial": lambda net, x: vmap(jacrev(functools.partial(energy, net)))(x),
    "of_a_method": lambda net, x: vmap(jacrev(net.forward), chunk_size=100)(x),
    "forward": lambda net, x: jvp(net, (x,), (x.cos(),))[1],
    "draws": lambda net, x: vmap(lambda x: net(x + rl.randn(3)), randomness="different")(x),
    "on_the_tape": lambda net, x: functional.hessian(lambda x: energy(net, x), x[0], True),
    "product": lambda net, x: functional.vjp(func=net, inputs=x, v=x[:, :1], create_graph=True)[1],
    "per_sample": per_sample,
    "accelerations": accelerations,
}


def replays():
    histories = queue.modules.histories
    return max((each.replays for key, each in histories.items() if type(key) is tuple), default=0)


def training(use, counts):
    def program():
        net, log = network().double(), []
        for step in range(STEPS):
            result = use(net, rl.randn(5 + step % 3, 3).double(), step)
            result.square().sum().backward()
            log += [result.detach(), [each.grad for each in net.parameters()]]
            net.zero_grad()
        counts.append(replays())
        return log

    return program


@pytest.mark.parametrize("name", USES)
def test_a_replayed_transform_gives_what_its_python_does(name):
    assert_deferral_agrees(training(lambda net, x, _: USES[name](net, x), counts := []))
    assert counts[-1] >= STEPS // 3


CHANGES = {
    "in_dims": lambda net, x, late: vmap(jacrev(net), late)(x[:3]),
    "out_dims": lambda net, x, late: vmap(jacrev(net), 0, 2 * late)(x[:3]),
    "argnums": lambda net, x, late: grad(lambda a, b: energy(net, a * b.sin()), late)(x, x + 1),
    "closure": lambda net, x, late: vmap(grad(lambda x: energy(net, x * (0.5 + late))))(x),
    "operator": lambda net, x, late: vmap(jacrev([rl.sin, rl.cos][late]))(net(x)),
    "defaults": lambda net, x, late: vmap(grad(lambda x, n=2 + late: energy(net, x**n)))(x),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_how_it_was_made_is_noticed(name):
    def use(net, x, step):
        return CHANGES[name](net, x, int(step >= STEPS - 2))

    assert_deferral_agrees(training(use, []))


def test_a_function_that_changes_python_state_still_runs():
    calls = []

    def use(net, x, step):
        return vmap(grad(lambda x: calls.append(step) or energy(net, x)))(x)

    assert_deferral_agrees(training(use, []))
    assert calls == 2 * list(range(STEPS))


def test_a_singular_matrix_raises_at_the_call():
    solve = vmap(lambda a, b: rl.linalg.solve((a.sin() * 2).tanh() * 3, b).cos().exp())

    def program():
        results = [solve(rl.randn(4, 2, 2), rl.randn(4, 2)) for _ in range(STEPS)]
        with pytest.raises(rl.linalg.LinAlgError):
            solve(rl.zeros(4, 2, 2), rl.ones(4, 2))
        return results

    assert_deferral_agrees(program)
    assert replays() >= STEPS // 2
