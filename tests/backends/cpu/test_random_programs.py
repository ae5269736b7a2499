"""Random programs over batches of rows: products, views, writes, reductions and gradients."""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import rushlight as rl
from tests.compiler.deferring import assert_deferral_agrees
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree

WIDTHS = (1, 2, 3, 8, 12, 20, 70)


class Chooser:
    """Like `random.Random`, but in Python, which a compiled function may use."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.state >> 11) / 2**53

    def randrange(self, count):
        return int(self.random() * count)

    def choice(self, items):
        return items[self.randrange(len(items))]


def fit(x, width):
    """`x` with this many columns."""
    return x[:, :width] if x.shape[1] >= width else x.repeat(1, width)[:, :width]


def written(x, y, choose):
    x = x.clone()
    start = choose.randrange(x.shape[1])
    choose.choice(
        [
            lambda: x[:, start:].mul_(y[:, :1]),
            lambda: x[1::2].add_(1),
            lambda: x.t()[start].copy_(y[:, 0]),
            lambda: x[:, start].zero_(),
            lambda: x[0].sin_(),
        ]
    )()
    return x


def grouped(x, choose):
    """Rows seen as a three-dimensional tensor."""
    parts = choose.choice([n for n in (1, 2, 4, 5) if x.shape[1] % n == 0])
    cube = x.reshape(len(x), parts, -1)
    return choose.choice(
        [
            lambda: cube.sum(1),
            lambda: cube.amax(2),
            lambda: cube.transpose(1, 2).flatten(1),
            lambda: (cube - cube.mean((0, 2), keepdim=True)).flatten(1),
            lambda: (cube @ cube.mT).flatten(1).tanh(),
        ]
    )()


def operations(weight, choose):
    def product(x, y):
        columns = choose.choice(WIDTHS)
        w = (
            weight(x.shape[1], columns)
            if choose.random() < 0.5
            else weight(columns, x.shape[1]).t()
        )
        return (x @ w / x.shape[1] ** 0.5 + weight(1, columns)).tanh()

    return [
        *[product] * 6,
        lambda x, y: x * fit(y, x.shape[1]),
        lambda x, y: x + y[:, :1].sigmoid(),
        lambda x, y: rl.where(x > 0.1, x, fit(y, x.shape[1]) * 0.5),
        lambda x, y: rl.cat([x, y], 1)[:, :40],
        lambda x, y: x[:, choose.randrange(x.shape[1]) :: choose.choice([1, 2])],
        lambda x, y: x - x.mean(0),
        lambda x, y: x / (x.square().sum(1, keepdim=True) + 1),
        lambda x, y: x.softmax(choose.choice([0, 1])),
        lambda x, y: x.flip(choose.choice([0, 1])) + x,
        lambda x, y: x.roll(1, 0),
        lambda x, y: x @ (x.t() @ y / len(x)).tanh(),
        lambda x, y: x.t().contiguous().t().cos(),
        lambda x, y: x[rl.arange(len(x)) // 2],
        lambda x, y: x * x.sum().tanh(),
        lambda x, y: (x.double() * 2).to(x.dtype),
        lambda x, y: x.cumsum(1).tanh(),
        lambda x, y: x[:1].expand_as(x) * y[:, :1],
        lambda x, y: rl.cat([x, x * 2]).tanh().view(2, *x.shape).sum(0),
        lambda x, y: written(x, y, choose),
        lambda x, y: grouped(x, choose),
    ]


def program(seed):
    def run(x, store):
        choose, weights = Chooser(seed), []

        def weight(rows, columns):
            start = choose.randrange(100)
            view = store.detach()[start : start + rows * columns].view(rows, columns)
            weights.append(view.requires_grad_())
            return view

        table, values = operations(weight, choose), [x.detach().requires_grad_()]
        for _ in range(3 + choose.randrange(10)):
            values.append(choose.choice(table)(choose.choice(values[-2:]), choose.choice(values)))
            if choose.random() < 0.15:
                (slope,) = rl.autograd.grad(values[-1].sin().sum(), values[0], create_graph=True)
                values.append(slope.tanh() + values[0])
        loss = values[-1].square().mean() + choose.choice(values).mean()
        gradients = rl.autograd.grad(loss, [values[0], *weights], materialize_grads=True)
        with rl.no_grad():
            for each, gradient in zip(weights[: choose.randrange(3)], gradients[1:], strict=False):
                each.sub_(gradient, alpha=0.1)
            if choose.random() < 0.3:
                x.copy_(fit(values[-1], x.shape[1]) * 1)
        return loss.detach(), choose.choice(values).detach(), gradients

    return run


FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "20")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@FUZZ
@given(
    seed=st.integers(0, 2**30),
    rows=st.sampled_from([100, 3, 16, 20, 33, 70, 801]),
    width=st.sampled_from(WIDTHS[:-1]),
    dtype=st.sampled_from([rl.float64, rl.float32]),
)
def test_replay_gives_what_eager_gives(seed, rows, width, dtype):
    def make_args():
        return rl.randn(rows, width, dtype=dtype), rl.randn(6000, dtype=dtype)

    tolerance = 1e-8 if dtype is rl.float64 else 2e-3
    assert_replay_agrees(program(seed), make_args, rtol=tolerance, atol=tolerance)


@settings(FUZZ, max_examples=FUZZ.max_examples // 2)
@given(
    seed=st.integers(0, 2**30),
    first=st.sampled_from([101, 5, 23]),
    width=st.sampled_from(WIDTHS[:-1]),
)
def test_rows_may_change_when_compiled_and_when_deferred(seed, first, width):
    def make_args(rows):
        return rl.randn(rows, width, dtype=rl.float64), rl.randn(6000, dtype=rl.float64)

    function, sizes = program(seed), [first, first + 6, first + 14, 131, 77, 801, 64, 3, 2, 17, 1]
    assert assert_sizes_agree(function, make_args, sizes, rtol=1e-7, atol=1e-8) >= 3

    def loop():
        results = (function(*make_args(rows)) for rows in sizes)
        return [(loss.item(), *rest) for loss, *rest in results]

    assert assert_deferral_agrees(loop, rtol=1e-7, atol=1e-8).segments["built"] >= 2
