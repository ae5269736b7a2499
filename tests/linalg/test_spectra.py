"""Eigenvalues and singular values where they repeat or vanish, and the phases of their vectors."""

import pytest
import torch

import rushlight as rl
from rushlight import linalg
from rushlight.func import grad, hessian, jacfwd, jacrev, vjp
from rushlight.testing import assert_close
from tests.ops.oracle import assert_same

VALUES = {
    "eigvals": lambda x: linalg.eigvals(x).real,
    "eig": lambda x: linalg.eig(x).eigenvalues.real,
    "eigvalsh": linalg.eigvalsh,
    "eigh": lambda x: linalg.eigh(x).eigenvalues,
    "svdvals": linalg.svdvals,
    "svd": lambda x: linalg.svd(x).S,
}
VECTORS = {
    "eig": lambda z: linalg.eig(z).eigenvectors,
    "eigh": lambda z: linalg.eigh(z).eigenvectors,
    "left": lambda z: linalg.svd(z).U,
    "right": lambda z: linalg.svd(z).Vh,
}


def diagonal(*values, dtype=rl.float64):
    return rl.tensor(values, dtype=dtype).diag()


def gradient(function, x):
    x = x.clone().requires_grad_()
    function(x).backward()
    return x.grad


@pytest.mark.parametrize("name", VALUES)
def test_repeated_values_have_a_gradient(name):
    def loss(x):
        return VALUES[name](x).square().sum()

    x = diagonal(2, 2, 0, 0)
    assert_close(gradient(loss, x), 2 * x)
    assert_close(jacfwd(loss)(x), 2 * x)
    assert_close(gradient(loss, x.cdouble()), 2 * x.cdouble())


@pytest.mark.parametrize("function", [linalg.eig, linalg.eigh, linalg.svd])
def test_a_zero_cotangent_of_repeated_vectors_is_not_enough(function):
    results, pull_back = vjp(lambda x: tuple(function(x)), rl.zeros(3, 3))
    assert pull_back(tuple(map(rl.zeros_like, results)))[0].isnan().any()


def test_a_lone_vector_has_a_tangent_beside_repeated_values():
    def tilt(x):
        vector = linalg.eigh(x).eigenvectors[:, -1]
        return vector[0] * vector[2]

    assert_close(jacfwd(tilt)(diagonal(1, 1, 3)), jacrev(tilt)(diagonal(1, 1 + 1e-9, 3)))


def test_a_lone_value_has_a_forward_hessian_beside_repeated_values():
    top = jacfwd(jacfwd(lambda x: linalg.eigvalsh(x)[-1]))
    assert_close(top(diagonal(1, 1, 3)), top(diagonal(1, 1 + 1e-9, 3)))


def test_what_needs_the_vectors_of_repeated_values_is_never_a_wrong_number():
    x = diagonal(1, 1)
    assert not grad(lambda x: linalg.eigh(x).eigenvectors[1, 0])(x).isfinite().all()
    for second in (hessian, lambda loss: jacrev(grad(loss))):
        assert not second(lambda x: linalg.eigvalsh(x).square().sum())(x).isfinite().all()


LOSSES = {
    "left": lambda u, s, vh: u[:, :2].abs().square(),
    "right": lambda u, s, vh: vh[:2].abs().square(),
    "values": lambda u, s, vh: s.square(),
    "truncated": lambda u, s, vh: (u[:, :2] @ vh[:2]).real,
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
def test_svd_of_deficient_rank(shape, dtype, loss):
    def function(library, x):
        terms = LOSSES[loss](*library.linalg.svd(x, full_matrices=False)).flatten()
        return (terms * library.arange(len(terms))).sum()

    torch.manual_seed(0)
    x = torch.randn(shape[0], 2, dtype=dtype) @ torch.randn(2, shape[1], dtype=dtype)
    ours = gradient(lambda x: function(rl, x), rl.from_numpy(x.numpy()))
    assert_same(ours, gradient(lambda x: function(torch, x), x), strides=False)


def test_all_left_vectors_of_a_singular_complex_matrix():
    def function(library, x):
        return (library.linalg.svd(x).U.abs().flatten() * library.arange(9)).sum()

    torch.manual_seed(0)
    x = torch.randn(3, 2, dtype=torch.complex128) @ torch.randn(2, 3, dtype=torch.complex128)
    ours = gradient(lambda x: function(rl, x), rl.from_numpy(x.numpy()))
    assert_same(ours, gradient(lambda x: function(torch, x), x), strides=False)


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
@pytest.mark.parametrize("name", VECTORS)
def test_only_plain_backward_refuses_a_loss_that_depends_on_a_phase(name, device, gpus):
    def loss(z):
        return VECTORS[name](z).sum().imag

    rl.manual_seed(0)
    z = rl.randn(3, 3, dtype=rl.complex128).to(device)
    with pytest.raises(RuntimeError, match="ill-defined"):
        gradient(loss, z)
    assert rl.vmap(grad(loss))(z[None]).isfinite().all()
    assert gradient(loss, z.to("meta")).shape == (3, 3)


def test_func_grad_skips_the_phase_check():
    gradient = grad(lambda x: VECTORS["eig"](x).sum().imag)(diagonal(1, 2))
    assert_close(gradient, diagonal(0, 0))


def test_real_eig_has_phases_too():
    with pytest.raises(RuntimeError, match="ill-defined"):
        gradient(lambda x: VECTORS["eig"](x).sum().imag, diagonal(1, 2))


def test_compiled_step_skips_the_phase_check():
    def loss(z):
        return VECTORS["left"](z).sum().imag

    step, batch = rl.compile(gradient, fullgraph=True), rl.randn(4, 3, 3, dtype=rl.complex128)
    assert_close(rl.stack([step(loss, z.clone()) for z in batch]), rl.vmap(grad(loss))(batch))


@pytest.mark.parametrize("function", [linalg.eig, linalg.eigh, linalg.svd, linalg.qr])
def test_factors_are_separate_writable_tensors(function):
    x = diagonal(1, 2).requires_grad_()
    first, second, *_ = function(x)
    assert first._base is None
    assert second._base is None
    loss = second.abs().square().sum()
    expected = rl.autograd.grad(loss, x, retain_graph=True)
    first.zero_()
    assert_close(rl.autograd.grad(loss, x), expected)
