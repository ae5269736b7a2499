"""Outer products that are only summed are never made."""

import itertools
import math

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.compiler.replaying import assert_replay_agrees, assert_sizes_agree, replayed


def clipped_gradients(weights, x):
    def loss(weights, row):
        return (weights[1] @ (weights[0] @ row).tanh()).sin().sum()

    gradients = rl.vmap(rl.func.grad(loss), (None, 0))(weights, x)
    norms = sum(each.flatten(1).square().sum(1) for each in gradients).sqrt()
    shares = (1 / norms).clamp(max=1)
    return norms, [
        rl.einsum("b,b...->...", shares, gradients[0]),
        (shares[:, None, None] * gradients[1]).mean(0),
    ]


def make_args():
    return [rl.randn(40, 30) / 5, rl.randn(20, 40) / 5], rl.randn(50, 30)


def test_per_sample_gradients_are_not_made(programs):
    assert_replay_agrees(clipped_gradients, make_args, rtol=1e-4, atol=1e-5)
    assert max(node.numel for node in programs[-1].nodes if node.inputs) <= 50 * 40


@pytest.mark.parametrize("value", [math.inf, math.nan, 1e30])
def test_a_sample_that_is_not_finite_gives_eager_s_results(value):
    fast, (weights, x) = replayed(clipped_gradients, make_args), make_args()
    x[7, 3] = value
    expected = clipped_gradients(weights, x)
    assert_close(fast(weights, x), expected, equal_nan=True, rtol=1e-4, atol=1e-5)


def test_every_way_to_sum_a_product_of_broadcasts(always_regrouped):
    subsets = [dims for count in (1, 2, 3, 4) for dims in itertools.combinations(range(4), count)]

    def sums(a, b, c):
        products = (
            a * b,
            (a * b).square(),
            a * b * c,
            (a.transpose(0, 1) * b[:1]).flatten(1)[..., None, None],
        )
        return [each.sum(dims) for each in products for dims in subsets], a.flip(0) * b

    shapes = (3, 4, 1, 6), (3, 1, 5, 6), (3, 1, 1, 1)
    make_args = lambda: [rl.randint(-4, 5, shape).double() for shape in shapes]
    assert_replay_agrees(sums, make_args, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "small", "large"), [(rl.float32, 1e-22, 1e4), (rl.float64, 1e-170, 1e100)]
)
@pytest.mark.parametrize("dims", [(1, 2), 0])
def test_no_side_underflows_where_the_whole_does_not(always_regrouped, dtype, small, large, dims):
    function = lambda x, y: (x[:, :, None] * y[:, None, :]).square().sum(dims)
    x, y = (size * (1 + rl.rand(16, 8, dtype=dtype)) for size in (small, large))
    fast = rl.compile(function, fullgraph=True)
    for _ in range(4):
        rl.testing.assert_close(fast(x, y), function(x, y), rtol=1e-4, atol=0)


def clipped_on_sequences(weights, x):
    def loss(weights, sequence):
        hidden = (sequence @ weights[0].T).tanh()
        return ((hidden.cumsum(0) @ weights[1].T).sin() @ weights[2].T).mean(0).cos().sum()

    gradients = rl.vmap(rl.func.grad(loss), (None, 0))(weights, x)
    first, second, third = (each.flatten(1) for each in gradients)
    norms = (first.square().sum(1) + second.norm(dim=1) ** 2 + (third * third).sum(1)).sqrt()
    shares = (1 / norms).clamp(max=1)
    return norms, [shares @ first, (shares[:, None] * second).mean(0), shares @ third]


def sequences(length=5, count=12):
    shapes = (40, 30), (50, 40), (60, 50)
    return [rl.randn(shape) / 7 for shape in shapes], rl.randn(count, length, 30)


def test_per_sample_gradients_of_sequences_are_not_made(programs):
    assert_replay_agrees(clipped_on_sequences, sequences, rtol=1e-4, atol=1e-5)
    assert max(node.numel for node in programs[-1].nodes if node.inputs) <= 12 * 5 * 60


def test_those_of_long_sequences_are_less_work_than_their_gram_matrices(programs):
    assert_replay_agrees(clipped_on_sequences, lambda: sequences(70), rtol=1e-3, atol=1e-4)
    assert all(node.numel != 12 * 70 * 70 for node in programs[-1].nodes)


def test_the_number_and_length_of_sequences_may_change():
    make_args = lambda size: sequences(size % 5 + 2, size)
    sizes = [12, 13, 21, 9, 30, 2]
    assert assert_sizes_agree(clipped_on_sequences, make_args, sizes, rtol=1e-4, atol=1e-5)


def test_a_norm_whose_gram_matrices_cancel_keeps_its_digits():
    function = lambda a, b: (a.mT @ b).square().sum((1, 2))
    fast = replayed(function, lambda: (rl.randn(8, 2, 40), rl.randn(8, 2, 40)))
    a, b = rl.randn(8, 1, 40).repeat(1, 2, 1), rl.randn(8, 1, 40) * rl.tensor([[1], [-0.999]])
    assert_close(fast(a, b), function(a, b), rtol=1e-3, atol=0)


def test_every_way_to_sum_a_stack_of_products(always_regrouped):
    subsets = [dims for count in (1, 2, 3, 4) for dims in itertools.combinations(range(4), count)]

    def sums(a, b, c):
        forms = (
            lambda x: x,
            lambda x: x.square() * c,
            lambda x: x * x.mT.mT.clone(),
            lambda x: x.mT * c,
            lambda x: x[:, 1:, ::2] * x[:, :1, ::2],
        )
        cases = enumerate(itertools.product(forms, subsets))
        return [form((a + n) @ b).sum(dims) for n, (form, dims) in cases]

    shapes = (3, 2, 12, 2), (3, 2, 2, 10), (3, 1, 1, 1)
    make_args = lambda: [rl.randint(1, 5, shape).double() for shape in shapes]
    assert_replay_agrees(sums, make_args, rtol=0, atol=0)
