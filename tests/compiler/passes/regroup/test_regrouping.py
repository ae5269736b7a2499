"""Regrouped programs give eager's results, with fewer matrix products."""

import math
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight._compiler import ir
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.backends.cpu.test_random_programs import Chooser, program
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree, body_runs, replayed

FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "12")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
LAYERS = {
    "tanh": lambda h, w, b: (h @ w + b).tanh(),
    "sine": lambda h, w, b: F.linear(h, w, b).sin(),
    "sigmoid": lambda h, w, b: (h @ w).sigmoid(),
    "silu": lambda h, w, b: F.silu(h @ w + b),
    "gelu": lambda h, w, b: F.gelu(h @ w + b),
    "softplus": lambda h, w, b: F.softplus(h @ w + b),
    "residual": lambda h, w, b: h + (h @ w + b).tanh(),
    "normalised": lambda h, w, b: F.layer_norm(h @ w, b.shape, b + 1, b).tanh(),
    "gated": lambda h, w, b: (h @ w).tanh() * (h @ w.t() + b).sigmoid(),
    "square": lambda h, w, b: 0.25 * (h @ w + h).square(),
    "relu": lambda h, w, b: (h @ w + b).relu() ** 3 / 4,
}


def slope(y, x):
    return rl.autograd.grad(y, x, rl.ones_like(y), create_graph=True, materialize_grads=True)[0]


def network(points, weights, layers):
    first, last, *hidden = weights
    h = (points @ first).tanh()
    for layer, w, b in zip(layers, hidden[::2], hidden[1::2], strict=True):
        h = layer(h, w, b)
    return h @ last


def arguments(rows, width, depth, dtype, outputs=1):
    shapes = [(2, width), (width, outputs), *[(width, width), (width,)] * depth]
    weights = [rl.randn(shape, dtype=dtype) / width**0.5 for shape in shapes]
    return rl.rand(rows, 1, dtype=dtype), rl.rand(rows, 1, dtype=dtype), weights


def burgers(u, x, y):
    return slope(u, y) + u * slope(u, x) - 0.01 * slope(slope(u, x), x)


def laplacian(u, x, y):
    return slope(slope(u, x), x) + slope(slope(u, y), y)


def biharmonic(u, x, y):
    return laplacian(laplacian(u, x, y), x, y)


def training(equation, layers):
    def step(x, y, weights):
        x, y, *weights = (each.detach().requires_grad_() for each in (x, y, *weights))
        residual = equation(network(rl.cat([x, y], 1), weights, layers), x, y)
        loss = (residual - x.detach()).square().mean()
        return loss.detach(), rl.autograd.grad(loss, [x, *weights], materialize_grads=True)

    return step


def products_per_layer(program, width, depth):
    shapes = [
        node.shape + node.inputs[0].shape for node in program.nodes if node.op == ir.Product()
    ]
    return (
        sum(shape.count(width) >= 2 and 2 not in shape and 1 not in shape for shape in shapes)
        / depth
    )


@pytest.mark.parametrize("name", ["tanh", "sine", "silu", "gelu", "residual"])
@pytest.mark.parametrize(("equation", "most"), [(burgers, 10), (biharmonic, 36)])
def test_nested_reverse_mode_needs_as_few_products_as_forward_mode(programs, name, equation, most):
    step = training(equation, [LAYERS[name]] * 2)
    assert_replay_agrees(step, lambda: arguments(300, 24, 2, rl.float64), rtol=1e-9, atol=1e-11)
    assert products_per_layer(programs[-1], 24, 2) <= most + (name == "gelu") / 2


def test_regrouping_is_as_good_when_the_rows_change(programs):
    step, sizes = training(burgers, [LAYERS["tanh"]] * 2), [300, 411, 333, 2, 65, 900]
    make_args = lambda rows: arguments(rows, 24, 2, rl.float64)
    assert assert_sizes_agree(step, make_args, sizes, rtol=1e-9, atol=1e-11) == 4
    assert len(programs) == 1 and products_per_layer(programs[0], 24, 2) <= 10


def random_equation(seed):
    def equation(u, x, y):
        choose, known = Chooser(seed), [(0, u[:, :1]), (0, u[:, -1:])]
        for _ in range(2 + choose.randrange(5)):
            (order, a), (other, b) = choose.choice(known[-2:]), choose.choice(known)
            if order < 3 and choose.random() < 0.7:
                known.append((order + 1, slope(a, choose.choice([x, y]))))
            else:
                both = [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: 3 * a - x * b]
                known.append((max(order, other), choose.choice(both)(a, b)))
        return known[-1][1] + choose.choice([-1, 2, 0.3]) * choose.choice(known)[1]

    return equation


@FUZZ
@given(
    seed=st.integers(0, 2**30),
    names=st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=2),
    rows=st.sampled_from([40, 16, 130]),
    width=st.sampled_from([5, 16, 1]),
    outputs=st.sampled_from([1, 3]),
)
def test_random_equations(always_regrouped, seed, names, rows, width, outputs):
    step = training(random_equation(seed), [LAYERS[name] for name in names])
    make_args = lambda: arguments(rows, width, len(names), rl.float64, outputs)
    assert_replay_agrees(step, make_args, rtol=1e-7, atol=1e-8)


@FUZZ
@given(
    seed=st.integers(0, 2**30), rows=st.sampled_from([20, 70]), width=st.sampled_from([1, 3, 20])
)
def test_random_programs(always_regrouped, seed, rows, width):
    make_args = lambda: (rl.randn(rows, width).double(), rl.randn(6000).double())
    assert_replay_agrees(program(seed), make_args, rtol=1e-8, atol=1e-8)


def test_products_with_a_common_operand_become_one(programs):
    def function(x, a, first, second):
        return rl.autograd.grad([x @ a, x @ a], x, [first, second])

    rows = lambda: rl.randn(500, 48).double()
    make_args = lambda: [rows().requires_grad_(), rl.randn(48, 48).double(), rows(), rows()]
    assert_replay_agrees(function, make_args)
    assert sum(node.op == ir.Product() for node in programs[-1].nodes) == 1


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("where", range(4))
def test_values_that_are_not_finite_give_eager_s_results_and_still_replay(value, where):
    def function(x, y, a, b):
        return x @ a + y @ a, x @ b + x @ -a.t()

    make_args = lambda: [rl.ones(shape) for shape in [(500, 48)] * 2 + [(48, 48)] * 2]
    fast, args = replayed(function, make_args), make_args()
    args[where][3, 4], args[1][3, 5], args[0][3, 5] = value, -value, 1.0
    with body_runs(function) as runs:
        actual = fast(*args)
    assert not runs
    assert_close(actual, function(*args), equal_nan=True)


def test_a_difference_is_not_multiplied_out(always_regrouped):
    def function(x, y, w):
        return (x @ w - y @ w).square(), (x @ w + -y @ w).square()

    def make_args():
        x = rl.randint(2**13, 2**14, (20, 4)).float()
        return x, x + rl.randint(3, (20, 4)), rl.eye(4)

    assert_replay_agrees(function, make_args, rtol=0, atol=0)


def test_a_small_product_is_not_made_as_the_difference_of_large_ones(always_regrouped):
    def function(large, small, v, w):
        a, b = large @ v, small @ w
        return (a + b) @ w, a @ w, b @ w

    make_args = lambda: (rl.rand(20, 4), 1e-9 * rl.rand(20, 4), rl.rand(4, 4), rl.rand(4, 4))
    assert_replay_agrees(function, make_args, rtol=1e-5, atol=0)


def test_a_chain_of_sums_that_the_user_wrote_keeps_its_grouping(always_regrouped):
    def slope(weight, x):
        y = (x @ weight).tanh()
        return rl.autograd.grad((y * y.sin()).sum(), x)[0]

    def function(x):
        products = x @ weight + -(x @ frozen) + (1e-7 * x) @ other
        return products, slope(weight, x) + -slope(frozen, x) + 1e-7 * slope(other, x)

    weight, other, x = rl.randn(8, 8), rl.randn(8, 8), rl.randn(64, 8, requires_grad=True)
    fast, frozen = rl.compile(function, fullgraph=True), weight.clone()
    for _ in range(4):
        rl.testing.assert_close(fast(x), function(x), rtol=1e-3, atol=1e-11)


def test_weights_in_one_tensor_are_different_functions(always_regrouped):
    def function(x):
        (slope,) = rl.autograd.grad((x * x.sin()).sum(), x)
        return slope @ stack[0] + -(slope @ stack[1]) + 1e-7 * (slope @ stack[2])

    stack, x = rl.randn(2, 8, 8)[[0, 0, 1]], rl.randn(64, 8, requires_grad=True)
    fast = rl.compile(function, fullgraph=True)
    for _ in range(4):
        rl.testing.assert_close(fast(x), function(x), rtol=1e-3, atol=1e-11)


@pytest.mark.parametrize("unit", [1e-25, rl.full((64, 1), 1e-25)], ids=["number", "rows"])
def test_extreme_scales_that_cancel_do_not_underflow(always_regrouped, unit):
    function = lambda x: ((x * unit) @ weight * (1 / unit)).square()
    weight, fast = rl.randn(8, 8), rl.compile(function, fullgraph=True)
    for _ in range(30):
        rl.testing.assert_close(fast(x := rl.randn(64, 8)), function(x), rtol=1e-3, atol=1e-4)


def test_what_a_selection_hides_stays_hidden():
    def function(x, w, mask):
        hidden = rl.where(mask > 0, (x @ w) * mask.sqrt(), 0)
        return hidden @ w + (2 * hidden) @ w + (3 * hidden) @ w

    make_args = lambda: [rl.randn(rows, 64, dtype=rl.float64) for rows in (600, 64, 600)]
    fast = assert_replay_agrees(function, make_args)
    assert "ran again without the regrouping" in str(rl.explain(fast))
