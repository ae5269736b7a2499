"""The formulas that large calls of special functions use, against SciPy and NumPy."""

import numpy as np
import pytest
import scipy.special as sp
import torch

import rushlight as rl
from rushlight._backends.tuning import MIN_GENERATED, MIN_THREADED_ELEMENTS

EDGES = [0.0, -0.0, 1, 2, -1, -2, -7, 0.5, -0.5, 10, 20, np.inf, -np.inf, np.nan, 1e30, -1e30]


def digamma(x):
    """SciPy's own reflection loses digits just above a pole."""
    mirrored = sp.psi(1 - x) - np.pi / np.tan(np.pi * (x - np.rint(x)))
    return np.where((x < 0) & (x != np.rint(x)), mirrored, sp.psi(x))


def values(dtype, seed=0):
    random = np.random.default_rng(seed)
    sizes = 10 ** random.uniform(-30, 30, MIN_GENERATED // 2)
    near = random.uniform(-30, 30, MIN_GENERATED // 2)
    return np.concatenate([EDGES, sizes * np.sign(near), near]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "reference", "has_roots"),
    [
        (rl.lgamma, lambda x: np.where(np.isinf(x), np.inf, sp.gammaln(x)), True),
        (rl.digamma, digamma, True),
        (lambda x: x.abs().polygamma(1), lambda x: sp.zeta(2, np.abs(x)), False),
        (rl.i0, sp.i0, False),
        (rl.special.i1, sp.i1, False),
        (rl.special.i0e, sp.i0e, False),
        (rl.special.i1e, sp.i1e, False),
    ],
)
def test_a_large_call_has_its_dtypes_digits(function, reference, has_roots, dtype):
    x, eps = values(dtype), np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64)).astype(dtype)
    tolerance = 3 * eps if dtype is np.float32 else 16 * eps
    found = function(rl.tensor(x)).numpy()
    np.testing.assert_allclose(
        found, expected, tolerance, (1e-10 if dtype is np.float32 else 1e-14) * has_roots
    )


@pytest.mark.parametrize("name", ["i1", "i1e", "sinc", "digamma"])
def test_a_large_call_has_pytorchs_slope(name):
    x = np.random.default_rng(0).uniform(-25, 25, MIN_GENERATED)
    slopes = []
    for library in (rl, torch):
        leaf = library.tensor(x, requires_grad=True)
        getattr(library.special, name)(leaf).sum().backward()
        slopes.append(leaf.grad.numpy())
    np.testing.assert_allclose(*slopes, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_a_large_division_has_numpys_bits(name, dtype):
    pairs = np.meshgrid(EDGES, EDGES)
    x, y = (np.append(values(dtype, at), pairs[at].astype(dtype)) for at in range(2))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x, y)
    found = getattr(rl, name)(rl.tensor(x), rl.tensor(y)).numpy()
    is_long = name == "floor_divide" and np.abs(expected) > 2**21  # a half may round either way
    np.testing.assert_allclose(found, expected, rtol=np.finfo(dtype).eps * 2**3)
    np.testing.assert_array_equal(np.where(is_long, expected, found), expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", ["erfinv", "erfcx", "log_ndtr"])
def test_a_large_call_in_float32_is_rounded_from_float64(name):
    x = values(np.float32)
    x = np.concatenate([x, np.tanh(x / 3)])
    with np.errstate(all="ignore"):
        expected = getattr(sp, name)(x.astype(float)).astype(np.float32)
    found = getattr(rl.special, name)(rl.tensor(x)).numpy()
    np.testing.assert_allclose(found, expected, 1.2e-7, 2e-45)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_gamma_draws_have_the_slopes_of_few(dtype):
    shapes = rl.logspace(-1, 3, 2**12, dtype=getattr(rl, dtype)).requires_grad_()
    slopes = []
    for parts in (1, 8):
        rl.manual_seed(0)
        draws = rl.cat([rl._standard_gamma(part) for part in shapes.chunk(parts)])
        slopes.append(rl.autograd.grad(draws.sum(), shapes)[0].numpy())
    np.testing.assert_allclose(*slopes, rtol=1e-6 if dtype == "float32" else 1e-11, atol=1e-37)


def test_threads_share_a_function_without_a_formula():
    x = np.random.default_rng(0).uniform(-1, 9, (2, 3, MIN_THREADED_ELEMENTS // 2))
    found = rl.igamma(rl.tensor(x[0, :, :1]), rl.tensor(x))
    np.testing.assert_array_equal(found.numpy(), sp.gammainc(x[0, :, :1], x))
    edges = np.arange(8.0)
    ranks = rl.bucketize(rl.tensor(x), rl.tensor(edges))
    np.testing.assert_array_equal(ranks.numpy(), edges.searchsorted(x))
