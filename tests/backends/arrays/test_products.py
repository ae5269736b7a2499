"""Large products of float32 values, as generated loops and by NumPy."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._backends.arrays import products

CASES = [((1024, 512), 1), ((2049, 257), 1), ((64, 90, 92), 1), ((200, 2700), 0)]


def factors(shape, seed=0):
    random = np.random.default_rng(seed)
    return (random.uniform(0.8, 1.2, shape) * random.choice([-1, 1], shape)).astype(np.float32)


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize(("shape", "dim"), CASES)
def test_the_loops_give_numpys_bits(shape, dim, is_running):
    x = factors(shape)
    seed = factors(products.in_double(x, dim, is_running).shape, 1)
    for g in (None, seed):
        found, growths = products._generated(g, x, dim, is_running)
        expected, expected_growths = products._by_numpy(g, x, dim, is_running)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_allclose(growths.ravel(), expected_growths.ravel())


@pytest.mark.parametrize("name", ["prod", "cumprod"])
@pytest.mark.parametrize("start", [[1], [0], [2, 0, 3], [2, 0, 3, 0], [1e-30] * 12 + [1e30] * 12])
def test_zeros_and_wide_ranges_have_their_values_and_slopes(name, start):
    x = factors((2048, 256))
    x[5, : len(start)] = start
    leaf = rl.tensor(x, requires_grad=True)
    (found := getattr(leaf, name)(1)).sum().backward()
    if len(start) > 4:  # float64 underflows on the way, so only the last product is compared
        expected = np.prod(x[5, ::-1][: -len(start)], dtype=float)
        np.testing.assert_allclose(found[5].flatten()[-1].item(), expected, 1e-5)
        assert not leaf.grad.isnan().any()
        return
    wide = torch.tensor(x.astype(float), requires_grad=True)
    (expected := getattr(wide, name)(1)).sum().backward()
    np.testing.assert_allclose(found.detach().numpy(), expected.detach().numpy(), 1e-6)
    np.testing.assert_allclose(leaf.grad.numpy(), wide.grad.numpy(), 1e-6, 1e-10)
