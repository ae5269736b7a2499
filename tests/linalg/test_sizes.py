"""Long stacks of small matrices, and large ones, have kernels of their own."""

import numpy as np
import pytest
import torch

import rushlight as rl

CALLS = {
    "det": lambda t, x: t.linalg.det(x / x.shape[-1] ** 0.5),
    "inv": lambda t, x: t.linalg.inv(x),
    "solve": lambda t, x: t.linalg.solve(x, x.mT.sin()[..., :2]),
    "cholesky": lambda t, x: t.linalg.cholesky(x @ x.mH + t.eye(x.shape[-1])),
    "triangular": lambda t, x: t.linalg.solve_triangular(
        x.mT + 9 * t.eye(x.shape[-1]), x, upper=True
    ),
    "qr": lambda t, x: (
        t.matmul(*t.linalg.qr(x[..., 1:, :]))[..., 0] * t.linalg.qr(x).R[..., 1:, -1].abs()
    ),
    "complete": lambda t, x: t.linalg.qr(x.detach()[..., 1:], "complete").Q.abs() + x.real,
    "eigh": lambda t, x: t.linalg.eigh(x + x.mH).eigenvectors.abs(),
    "eigvalsh": lambda t, x: t.linalg.eigvalsh(x.detach(), "U") + x.real[..., 0],
    "svd": lambda t, x: t.linalg.svd(x[..., 1:], full_matrices=False).U.abs(),
    "svdvals": lambda t, x: t.linalg.svdvals(x.detach()) + x.real[..., 0],
}
SHAPES = [(130, 2, 2), (2, 65, 3, 3), (130, 4, 4), (34, 34), (2, 34, 34)]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("unit", [0, 1j])
def test_values_and_gradients_are_pytorchs(call, shape, unit):
    def results(library):
        real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
        x = library.tensor(real + unit * imaginary, requires_grad=True)
        result = call(library, x)
        (first,) = library.autograd.grad(result.abs().add(1).log().sum(), x)
        return result.detach().numpy(), first.resolve_conj().numpy()

    for ours, theirs in zip(results(rl), results(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)


def test_a_determinant_keeps_its_digits_when_two_directions_are_nearly_lost():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 3, 3))).Q
    x = rl.tensor(rotation * [1, 1e-9, 1e-9] @ rotation.mT)
    np.testing.assert_allclose(rl.linalg.det(x).numpy(), 1e-18, rtol=1e-5)


@pytest.mark.parametrize("shape", [(200, 3), (8, 40)])
@pytest.mark.parametrize("name", ["inv", "cholesky"])
def test_the_matrix_that_fails_is_named(name, shape):
    x = rl.eye(shape[1]).repeat(shape[0], 1, 1)
    x[7, 1, 1] = 0
    with pytest.raises(rl.linalg.LinAlgError, match=r"matrix \[7\] .* 2 "):
        getattr(rl.linalg, name)(x)
    assert getattr(rl.linalg, f"{name}_ex")(x).info.nonzero().tolist() == [[7]]


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("log", [-760, 720])
def test_cofactors_are_right_where_the_determinant_is_out_of_range(size, log):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size))).Q
    x = rl.tensor(turn * np.exp(log / size), requires_grad=True)
    rl.linalg.det(x).backward()
    expected = turn * np.linalg.det(turn) * np.exp(log - log / size)
    np.testing.assert_allclose(x.grad.numpy(), expected, rtol=1e-6, atol=1e-320)


@pytest.mark.parametrize("unit", [0, 1j])
def test_a_large_slogdet_is_pytorchs(unit):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 4, 40, 40))
    x = real + unit * imaginary
    x[1, 3] = 0
    for ours, theirs in zip(rl.slogdet(rl.tensor(x)), torch.slogdet(torch.tensor(x)), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-10)
