"""Long stacks of small matrices are diagonalised by rotations, without LAPACK."""

import numpy as np
import pytest
import torch

import rushlight as rl

COUNT = 4096


def hard_matrices(size):
    """Random, with repeated and nearly repeated values, singular, graded, whole and zero."""
    rng, shape = np.random.default_rng(0), (COUNT // 8, size, size)
    noise, row = rng.normal(size=shape), (shape[0], 1, size)
    turn = np.linalg.qr(noise).Q
    near = 1 + rng.normal(size=row) * 10 ** rng.uniform(-17, 0, row)
    spectra = [1, 1, 2][-size:], [1] * size, near, [0, 0, -1][-size:]
    graded = noise * 10 ** rng.uniform(-12, 0, shape)
    others = noise, graded, rng.integers(-2, 3, shape), np.zeros(shape)
    stack = np.concatenate([*(turn * values @ turn.mT for values in spectra), *others])
    return stack + stack.mT


@pytest.fixture
def without_lapack(monkeypatch):
    for name in ("eigh", "eigvalsh", "svd"):
        monkeypatch.delattr(np.linalg, name)


@pytest.mark.usefixtures("without_lapack")
@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("float64", 1),
        ("float64", 1e300),
        ("float64", 1e-280),
        ("float32", 1e36),
        ("float32", 1e-25),
    ],
)
def test_they_are_accurate_at_repeated_values_and_any_scale(size, dtype, scale):
    given = (hard_matrices(size) * scale).astype(dtype)
    values, vectors = (each.numpy().astype(float) for each in rl.linalg.eigh(rl.tensor(given)))
    assert np.array_equal(rl.linalg.eigvalsh(rl.tensor(given)).numpy(), values)
    x, values = given.astype(float) / scale, values / scale
    error = 32 * np.finfo(dtype).eps
    bound = error * np.abs(x).max((1, 2), keepdims=True)
    assert (np.diff(values) >= 0).all()
    assert (np.abs(values - torch.linalg.eigvalsh(torch.tensor(x)).numpy()) <= bound[:, 0]).all()
    assert (np.abs(x @ vectors - vectors * values[:, None]) <= bound).all()
    assert np.abs(vectors.mT @ vectors - np.eye(size)).max() <= error


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("scale", [1, 1e-60, 1e60, 1e-200, 1e200])
def test_singular_values_are_accurate_at_any_rank_and_scale(request, size, scale):
    if 1e-100 < scale < 1e100:
        request.getfixturevalue("without_lapack")
    x = hard_matrices(size)
    x = np.concatenate([x, x @ np.linalg.qr(np.random.default_rng(1).normal(size=x.shape)).Q])
    u, values, vh = (each.numpy() for each in rl.linalg.svd(rl.tensor(x * scale)))
    error, values = 64 * np.finfo(float).eps, values / scale
    bound = error * np.abs(x).max((1, 2), keepdims=True)
    for ours in (values, rl.linalg.svdvals(rl.tensor(x * scale)).numpy() / scale):
        assert (np.diff(ours) <= 0).all()
        assert (np.abs(ours - torch.linalg.svdvals(torch.tensor(x)).numpy()) <= bound[:, 0]).all()
    assert (np.abs(u * values[:, None] @ vh - x) <= bound).all()
    assert all(np.abs(each.mT @ each - np.eye(size)).max() <= error for each in (u, vh))


def test_the_gradient_of_a_polar_decomposition_is_pytorchs():
    def gradient(library):
        given = np.random.default_rng(0).normal(size=(COUNT, 3, 3))
        x = library.tensor(given, requires_grad=True)
        u, values, vh = library.linalg.svd(x)
        return library.autograd.grad((u @ vh).exp().sum() + values.sin().sum(), x)[0].numpy()

    np.testing.assert_allclose(gradient(rl), gradient(torch), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("triangle", "LU")
def test_one_triangle_is_read_and_gradients_are_pytorchs(triangle):
    def results(library):
        given = np.random.default_rng(0).normal(size=(2, 600, 3, 3))
        given[(..., 0, 2) if triangle == "L" else (..., 2, 0)] = np.nan
        x = library.tensor(given, requires_grad=True)
        values, vectors = library.linalg.eigh(x, triangle)
        (slope,) = library.autograd.grad(values.sin().sum() + (vectors**4).sum(), x)
        return [each.detach().numpy() for each in (values, vectors.abs(), slope)]

    for ours, theirs in zip(results(rl), results(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10, equal_nan=False)


@pytest.mark.parametrize("count", [8, COUNT])
@pytest.mark.parametrize("factorise", [rl.linalg.eigh, rl.linalg.svd])
def test_compiled_code_gives_the_same_vectors(factorise, count):
    x = rl.tensor(hard_matrices(3)[:count], dtype=rl.float32)
    expected, compiled = factorise(x), rl.compile(lambda x: tuple(factorise(x)))
    for function in [compiled] * 5 + [factorise] * 5:
        assert all(map(rl.equal, function(x), expected))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(1, 0), (2, 2)])
def test_a_matrix_that_is_not_finite_spoils_no_other(value, place):
    x = rl.eye(3).repeat(COUNT, 1, 1)
    x[(7, *place)] = value
    values, vectors = rl.linalg.eigh(x)
    assert values[7].isnan().all() and vectors[7].isnan().all()
    assert (values[8:] == 1).all()
