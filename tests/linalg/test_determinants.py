"""A determinant is a polynomial, so its expansion gives the true derivatives everywhere."""

import itertools
import math

import pytest

import rushlight as rl
from rushlight.func import grad, jacfwd, jacrev, jvp, vmap
from rushlight.testing import assert_close


def expanded_det(x):
    total = 0
    for order in itertools.permutations(range(len(x))):
        swaps = sum(a > b for a, b in itertools.combinations(order, 2))
        total = total + (-1) ** swaps * math.prod(x[row, at] for row, at in enumerate(order))
    return total


def of_rank(rank, size, dtype=rl.float64):
    rl.manual_seed(rank)
    return rl.randn(size, rank, dtype=dtype) @ rl.randn(rank, size, dtype=dtype)


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
@pytest.mark.parametrize("rank", range(4))
def test_three_derivatives_at_every_rank(rank, mode):
    ours, truth, x = rl.det, expanded_det, of_rank(rank, 3)
    for _ in range(3):
        ours, truth = mode(ours), jacrev(truth)
        assert_close(ours(x), truth(x), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("rank", [0, 2, 3, 4])
def test_complex_derivatives_up_to_the_fifth(rank):
    def derivatives(det):
        x = of_rank(rank, 4, rl.complex128).requires_grad_()
        result = det(x)
        for _ in range(5):
            loss = (result * rl.randn_like(result)).real.sum() + x.real.exp().sum()
            (result,) = rl.autograd.grad(loss, x, create_graph=True)
            yield result

    assert_close(list(derivatives(rl.det)), list(derivatives(expanded_det)))


def test_a_singular_sample_leaves_the_others_alone():
    exact = rl.tensor([[1.0, 2, 3], [2, 4, 6], [0, 1, 5]], dtype=rl.float64)
    batch = rl.stack([exact, *(of_rank(rank, 3) for rank in range(4))])
    assert_close(vmap(grad(rl.det))(batch), vmap(grad(expanded_det))(batch))


def test_tiny_directions_keep_their_digits():
    x, direction = of_rank(3, 4), rl.randn(4, 4, dtype=rl.float64)

    def third(det):
        def second(x):
            return jvp(grad(det), (x,), (direction,))[1]

        return jvp(second, (x,), (1e-30 * direction.T,))[1] * 1e30

    assert_close(third(rl.det), third(expanded_det))


def test_rows_of_very_different_sizes_keep_their_digits():
    x = of_rank(3, 3) * rl.tensor([[1e-20], [1.0], [1e20]], dtype=rl.float64)
    assert_close(grad(rl.det)(x), grad(expanded_det)(x), rtol=1e-10, atol=0)


def test_simple_determinants_are_exact():
    assert rl.det(2 * rl.eye(3, dtype=rl.float64)).item() == 8
    assert rl.det(rl.ones(2, 2)).item() == 0


def test_logarithms_of_negative_and_zero_determinants():
    batch = rl.stack([-rl.eye(3), rl.zeros(3, 3)])
    assert [each.tolist() for each in rl.linalg.slogdet(batch)] == [[-1, 0], [0, -math.inf]]
    assert_close(batch.logdet(), rl.tensor([math.nan, -math.inf]), equal_nan=True)
