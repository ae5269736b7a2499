"""What a built graph does as a whole: its calls, its builds, its failures and its writes."""

import gc
import itertools
import re
import tracemalloc

import pytest

import rushlight as rl
from rushlight import nn
from rushlight._backends.cpu import executable as on_cpu
from rushlight._backends.native import cache, runtime
from tests.compiler.replaying import assert_replay_agrees, body_runs, replayed


def training_step():
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = rl.optim.Adam(model.parameters())

    def step(x):
        optimizer.zero_grad()
        x = x.detach().requires_grad_()
        (slope,) = rl.autograd.grad(model(x).sum(), x, create_graph=True)
        loss = (slope - x).square().mean() + model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_a_training_step_is_one_call_of_c_with_its_products_in_tiles(monkeypatch):
    plans, schedule = [], on_cpu.schedule
    monkeypatch.setattr(on_cpu, "schedule", lambda *a: plans.append(schedule(*a)) or plans[-1])
    fast = replayed(training_step(), lambda: [rl.randn(300, 2)])
    calls, run = [], runtime.load().run
    monkeypatch.setattr(runtime.load(), "run", lambda *args: calls.append(args) or run(*args))
    fast(rl.randn(300, 2))
    assert len(calls) == 1
    assert [each.function.name for each in plans[-1].launches if each.function.name] == [
        "rl_tiles",
        "rl_add_parts",
    ]


def with_an_eager_kernel_and_draws():
    return lambda x: (x + rl.rand_like(x))[rl.randint(40, (9,))].sort(0).values


def differentiated_afterwards():
    return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))


@pytest.mark.parametrize(
    ("make", "replays"),
    [
        (training_step, 10_000),
        (with_an_eager_kernel_and_draws, 1000),
        (differentiated_afterwards, 1000),
    ],
)
def test_replays_leak_nothing(make, replays):
    fast = rl.compile(make(), fullgraph=True)

    def held_after(calls):
        for _ in range(calls):
            result = fast(rl.randn(40, 2))
            if make is differentiated_afterwards:
                result.sum().backward()
        garbage = gc.collect()  # which also empties Python's lists of spare objects
        return garbage, len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    held_after(20)
    gc.disable()
    tracemalloc.start()
    try:
        _, objects, nbytes = held_after(100)
        garbage, later_objects, later_bytes = held_after(replays)
        last_bytes = held_after(replays)[2]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert int(re.search(r"([\d,]+) replayed", rl.explain(fast))[1].replace(",", "")) > replays
    assert garbage < 100  # a cycle would hold its arrays until the next collection
    assert later_objects - objects < 20
    # Less than a pointer for each replay. A leak grows in both stretches. A table of the whole
    # process that is rebuilt shows in one, since the memory that it gives back was never traced.
    assert min(later_bytes - nbytes, last_bytes - later_bytes) < 4096


def test_a_new_python_float_needs_no_new_build(monkeypatch):
    def function(x, scale):
        return (x * scale + 0.25).sin()

    fast = replayed(function, lambda: (rl.randn(13), 0.3))
    monkeypatch.setattr(cache, "library", lambda units: pytest.fail("something was built"))
    for scale in (0.7, -1e-30, float("inf")):
        assert_replay_agrees(function, lambda scale=scale: (rl.randn(13), scale), fast)


@pytest.mark.parametrize("setting", ["1", "0", ""])
def test_the_debug_switch_prints_the_graph_and_the_c(monkeypatch, capsys, setting):
    monkeypatch.setenv("RUSHLIGHT_DEBUG", setting)
    replayed(lambda x: x.tanh() + x, lambda: [rl.randn(5)])
    output, errors = capsys.readouterr()
    assert not output
    if setting == "1":
        assert "tanh(%0" in errors and "rl_tanh(" in errors and "RL_KERNEL" in errors
    else:
        assert not errors


FAILURES = {
    "index": (lambda x, n: x[n], 99, IndexError),
    "scatter": (lambda x, n: x.scatter(0, n, 1.0), -1, RuntimeError),
    "check": (lambda x, n: nn.functional.binary_cross_entropy(n / 2, n / 2), 9, RuntimeError),
    "eager kernel": (lambda x, n: 7 // n, 0, RuntimeError),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_has_just_the_effects_that_it_has_in_eager(name):
    risk, bad, error = FAILURES[name]

    def function(before, after, n):
        before.add_(rl.rand(6))
        result = risk(before, n)
        after.add_(rl.rand(6))
        return result

    def make_args(last=1):
        return rl.ones(6), rl.ones(6), rl.tensor([1, last])

    fast, outcomes = replayed(function, make_args), []
    for each in (fast, function):
        rl.manual_seed(0)
        args = make_args(bad)
        with pytest.raises(error) as caught:
            each(*args)
        outcomes.append((str(caught.value), [x.tolist() for x in args], rl.rand(2).tolist()))
    assert outcomes[0] == outcomes[1]
    args = make_args()
    with body_runs(function) as runs:
        fast(*args)
    assert not runs


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)


def leapfrog(a, b):
    total, difference = a + b, a - b
    a.copy_(difference)
    b.copy_(total)
    return total


def swap_halves(a, b):
    low = a[:10].clone()
    a[:10] = a[10:]
    a[10:] = low


def old_value_outlives_the_write(a, b):
    old = a.clone()
    a.mul_(2)
    return old, old @ a


WRITES = {
    "swap": swap,
    "leapfrog": leapfrog,
    "swap halves": swap_halves,
    "old value": old_value_outlives_the_write,
    "transpose": lambda a, b: a.copy_(a.t().clone()),
    "reverse": lambda a, b: a.add_(a.flip(0)),
    "shift down": lambda a, b: a[1:].copy_(a[:-1].clone()),
    "shift up": lambda a, b: a[:-1].add_(a[1:] * 2),
    "own first row": lambda a, b: a.sub_(a[0].clone()),
    "own product": lambda a, b: a.copy_(a @ a),
    "weight of a product": lambda a, b: b.copy_((a @ b).tanh()),
    "permutation": lambda a, b: a.copy_(a[rl.arange(20) * 7 % 20]),
    "one value twice": lambda a, b: b.copy_(a.sin_()).clone(),
}
PLACES = {
    "apart": lambda: (rl.randn(20, 20), rl.randn(20, 20)),
    "interleaved": lambda: rl.randn(20, 40).split(20, 1),
}


@pytest.mark.parametrize(("name", "places"), list(itertools.product(WRITES, PLACES)))
def test_writes_to_arguments_never_spoil_what_is_still_to_be_read(name, places):
    assert_replay_agrees(WRITES[name], PLACES[places], rtol=1e-4, atol=1e-4)


def test_arguments_that_overlap_see_each_other_s_writes():
    def function(a, b):
        a.mul_(2)
        b.add_(1)
        return a + b

    def make_args():
        x = rl.randn(50)
        return x[:40], x[10:]

    assert_replay_agrees(function, make_args)
