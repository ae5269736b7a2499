import numpy as np
import pytest
import torch

import rushlight as rl

SIZES = dict(zip("abcdz", (2, 3, 4, 1, 5), strict=True))
EQUATIONS = [
    "ab,bc->ac", "ab,bc->ca", "ba,cb->ac", "zab,zb->za", "zab,zcb->zca", "az,bz->abz",
    "za,zb->zba", "zab,zab->z", "ab,ab->", "ab,ba->ab", "a,b->ba", "zad,dbc->czab", "zabc,cb->az",
    ",ab->ba", "zab,abc->zc",
]  # fmt: skip


def derivatives(t, equation, arrays, wrap=lambda f: f):
    def step(x, y):
        result = t.einsum(equation, x, y)
        first = t.autograd.grad(result.sin().sum(), (x, y), create_graph=True)
        second = t.autograd.grad(sum(each.square().sum() for each in first), (x, y))
        return [each.detach() for each in (result, *first, *second)]

    return wrap(step)(*[t.from_numpy(each).requires_grad_() for each in arrays])


def deferred_until_built(step):
    def run(*operands):
        with rl.deferred():
            for _ in range(8):
                results = step(*operands)
                rl._core.deferral.end_step()
        return results

    return run


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("order", "CF")
def test_values_strides_and_derivatives(equation, order):
    draws = np.random.default_rng(0)
    shapes = [[SIZES[x] for x in term] for term in equation.partition("->")[0].split(",")]
    arrays = [np.array(draws.normal(size=shape), order=order) for shape in shapes]
    expected = derivatives(torch, equation, arrays)
    is_built = order == "F" and EQUATIONS.index(equation) % 3 == 0
    for wrap in [lambda f: f] + [deferred_until_built] * is_built:
        found = derivatives(rl, equation, arrays, wrap)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-9, atol=1e-12)
        assert found[0].is_contiguous() >= expected[0].is_contiguous()


def test_a_gradient_can_be_batched_after_the_call():
    x, y = rl.randn(5, 2, 3, requires_grad=True), rl.randn(5, 3)
    seeds = rl.randn(4, 5, 2)
    result = rl.einsum("zab,zb->za", x, y)
    (found,) = rl.autograd.grad(result, x, seeds, is_grads_batched=True)
    rl.testing.assert_close(found, seeds[..., None] * y[:, None])
