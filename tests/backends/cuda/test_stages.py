"""Random steps give the CPU's results, however they fall into regions and launches."""

import os
import random

import pytest

import rushlight as rl
from rushlight._compiler.capture.function import compiled_behind
from rushlight.nn import functional
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_sizes_agree, replayed
from tests.samples import TESTS_ALL

pytestmark = pytest.mark.usefixtures("eager_on_host")
FIRST = int(os.environ.get("RUSHLIGHT_TEST_FIRST_SEED", "0"))
PROGRAMS = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", "150" if TESTS_ALL else "8"))
WIDTH = 12

# Each takes and gives matrices of one shape. `w` is a square weight, and `i` names rows.
LAYERS = [
    lambda x, y, w, i: (x @ w).tanh(),
    lambda x, y, w, i: functional.linear(x, w, w[0]).sin() * y,
    lambda x, y, w, i: x * y + 0.5,
    lambda x, y, w, i: (x + y).softmax(1),
    lambda x, y, w, i: functional.layer_norm(x + w[1], (WIDTH,), w[2], w[3]),
    lambda x, y, w, i: x - y.mean(0),
    lambda x, y, w, i: x / (1 + y.abs().amax(0)),
    lambda x, y, w, i: x * y.square().mean().tanh(),
    lambda x, y, w, i: x[i] * y,
    lambda x, y, w, i: x.index_add(0, i, y.cos()) / 2,
    lambda x, y, w, i: rl.zeros_like(x).index_add(0, i, x * y[i]).tanh(),
    lambda x, y, w, i: x.gather(1, (i % WIDTH)[:, None]) + y,
    lambda x, y, w, i: x.scatter(1, (i % WIDTH)[:, None], y[:, :1]),
    lambda x, y, w, i: rl.cat([x[:, 5:], y[:, :5]], 1),
    lambda x, y, w, i: functional.pad(x[:, 2:-1], (1, 2)) + y,
    lambda x, y, w, i: x.flip(0) - y.flip(1),
    lambda x, y, w, i: rl.cat([x[1:], y[:1]]),
    lambda x, y, w, i: (x @ (y.T @ x / len(x))).tanh(),
    lambda x, y, w, i: (x.reshape(-1, 3, 4) @ w[:4, :4] * y.reshape(-1, 4, 3).mT).flatten(1),
    lambda x, y, w, i: (x.reshape(-1, 3, 4) @ y.reshape(-1, 3, 4).mT @ w[:3, :4]).flatten(1).sin(),
    lambda x, y, w, i: x.where(y > y.amin(1, True) + 0.25, w[4]),
    lambda x, y, w, i: x * (y > 0).sum(0) / len(x),
    lambda x, y, w, i: x.cumsum(1).sin(),
    lambda x, y, w, i: (x.T.contiguous() * w[5, :, None]).T,
]


def random_step(seed):
    """Layers, a penalty on the slope, and an update in place."""
    chooser = random.Random(seed)
    layers = [
        (chooser.choice(LAYERS), chooser.randrange(3), chooser.randrange(2))
        for _ in range(chooser.randrange(2, 7))
    ]
    is_nested = chooser.random() < 0.5

    def step(x, weights, index, count):
        values, own = [x := x.detach().requires_grad_()], weights.detach().requires_grad_()
        for layer, back, weight in layers:
            values.append(layer(values[-1], values[-1 - back % len(values)], own[weight], index))
        loss = values[-1].square().mean() + own.mean()
        if is_nested:
            (slope,) = rl.autograd.grad(values[-1].sin().sum(), x, create_graph=True)
            loss = loss + slope.tanh().square().mean()
        count.add_(1)
        weights.sub_(rl.autograd.grad(loss, own)[0] / count)
        return loss.detach(), values[len(values) // 2].detach().clone()

    return step, chooser


def arguments(rows, device):
    made = rl.randn(rows, WIDTH).double(), rl.randn(2, WIDTH, WIDTH).double() / 3
    return [*(each.to(device) for each in (*made, rl.randint(rows, (rows,)))), rl.ones(())]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
def test_a_random_step_gives_the_cpus_results(seed, capacity):
    step, chooser = random_step(seed)
    capacity(chooser.choice([3, 7, 132]), chooser.choice([2**13, 2**20]))
    rows, changes = chooser.choice([5, 64, 203, 700, 1500]), chooser.random() < 0.4
    fast = rl.compile(step)
    for call in range(7):
        outcomes = []
        for function, device in ((fast, "cuda"), (step, "cpu")):
            rl.manual_seed(call)
            given = arguments(rows + changes * (call * 37 % 50), device)
            outcomes.append([each.cpu() for each in (*function(*given), *given)])
        assert_close(*outcomes, rtol=1e-7, atol=1e-8)
    assert compiled_behind(fast).replays, rl.explain(fast)


def launches_of(fast):
    return compiled_behind(fast).cache.entries[0].executable.plan.launches


def test_forward_and_backward_share_a_region_whose_code_serves_every_batch(capacity):
    capacity(4)
    weight = rl.randn(WIDTH, WIDTH, device="cuda", requires_grad=True)

    def step(x):
        loss = (((x @ weight).tanh() @ weight).sin() @ weight).square().sum()
        return rl.autograd.grad(loss, weight)[0]

    fast, sizes = rl.compile(step), [900, 1000, 1100, 950, 2000, 700, 31]
    make_args = lambda rows: [rl.randn(rows, WIDTH, device="cuda") / 9]
    assert assert_sizes_agree(step, make_args, sizes, fast, rtol=1e-3, atol=1e-2) >= 3
    assert len(launches_of(fast)) <= 4 and "in one CUDA graph" in rl.explain(fast)


def test_an_optimizer_of_many_tensors_is_one_launch():
    """Their addresses are more than a kernel's parameter could hold."""

    def update(parameters, gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.sub_(gradient / (1 + gradient.abs()))

    make_args = lambda: [[rl.ones(1 + n, device="cuda") * k for n in range(200)] for k in (1, 3)]
    (fast := replayed(update, make_args))(*(given := make_args()))
    assert rl.cat(given[0]).unique().tolist() == [0.25] and len(launches_of(fast)) == 1


def test_an_index_out_of_range_in_a_region_writes_nothing():
    table = rl.ones(50, WIDTH, device="cuda")

    def step(index):
        table.add_((table[index] * 2).softmax(1).sum(0))

    fast = replayed(step, lambda: [rl.arange(50, device="cuda")])
    before = table.cpu()
    with pytest.raises(IndexError, match="out of bounds"):
        fast(rl.arange(50, device="cuda") * 10**9)
    assert rl.equal(table.cpu(), before)
