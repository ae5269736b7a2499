"""LU, LDL and reflections, where the table of samples and PyTorch's derivatives do not reach."""

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight import linalg
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.testing import assert_close

both_fields = pytest.mark.parametrize("is_complex", [False, True])


def noise(*shape, is_complex=False, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return rl.from_numpy(real + 1j * imaginary if is_complex else real)


def assert_as_pytorch(name, *tensors, **options):
    theirs = getattr(torch.linalg, name)(*(torch.from_numpy(x.numpy()) for x in tensors), **options)
    for actual, expected in zip(getattr(linalg, name)(*tensors, **options), theirs, strict=True):
        assert_close(actual, rl.from_numpy(expected.numpy()))


def indefinite(*shape, is_complex, hermitian):
    """With a small diagonal, so that LDL swaps rows and makes blocks of two."""
    x = noise(*shape, is_complex=is_complex)
    x = x + (x.mH if hermitian else x.mT)
    return x - 0.9 * linalg.diagonal(x).diag_embed()


@both_fields
@pytest.mark.parametrize("shape", [(20, 3, 3), (20, 4, 2), (20, 2, 4), (2, 12, 12)])
def test_long_and_short_stacks_factorise_alike(shape, is_complex):
    x = noise(*shape, is_complex=is_complex)
    x[1, :, 1] = 0
    assert_as_pytorch("lu_factor_ex", x)
    assert_as_pytorch("lu", x)


def test_lu_without_pivoting():
    x = noise(3, 3).requires_grad_()
    permutation, lower, upper = linalg.lu(x, pivot=False)
    assert permutation.shape == (0,)
    assert_close(lower @ upper, x)
    assert gradcheck(lambda x: linalg.lu_factor(x, pivot=False).LU, [x])


def test_lu_has_a_gradient_when_only_its_last_pivot_is_zero():
    x = rl.tensor([[2.0, 4.0], [1.0, 2.0]], dtype=rl.float64, requires_grad=True)
    assert gradcheck(lambda x: linalg.lu(x)[1:], [x])


@pytest.mark.parametrize("factorise", [linalg.lu_factor, linalg.ldl_factor])
def test_a_singular_matrix_raises(factorise):
    with pytest.raises(RuntimeError, match="singular"):
        factorise(rl.ones(2, 2))


@pytest.mark.parametrize(
    ("solve", "pivots", "complaint"),
    [
        (linalg.lu_solve, [0, 1], "from 1 to 2"),
        (linalg.lu_solve, [1], "shape"),
        (linalg.ldl_solve, [3, 2], "from 1 to 2"),
        (linalg.ldl_solve, [-2, 2], "pairs"),
    ],
)
def test_pivots_are_checked(solve, pivots, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        solve(rl.eye(2), rl.tensor(pivots, dtype=rl.int32), rl.eye(2))


@both_fields
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_solves_indefinite_systems(is_complex, hermitian):
    x = indefinite(6, 7, 7, is_complex=is_complex, hermitian=hermitian)
    sides = noise(6, 7, 2, is_complex=is_complex, seed=1)
    factors, pivots = linalg.ldl_factor(x, hermitian=hermitian)
    assert (pivots < 0).any()
    assert (pivots > 0).any()
    assert_close(x @ linalg.ldl_solve(factors, pivots, sides, hermitian=hermitian), sides)


@both_fields
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_derivatives(is_complex, hermitian):
    x = indefinite(5, 5, is_complex=is_complex, hermitian=hermitian).requires_grad_()
    assert gradcheck(lambda x: linalg.ldl_factor(x, hermitian=hermitian).LD, [x])


@both_fields
@pytest.mark.parametrize("shape", [(4, 2), (3, 3), (2, 3)])
def test_geqrf_derivatives(shape, is_complex):
    assert gradcheck(rl.geqrf, [noise(*shape, is_complex=is_complex).requires_grad_()])


@pytest.mark.parametrize("driver", ["gelsy", "gelsd", "gelss"])
def test_least_squares_of_deficient_rank(driver):
    x, sides = noise(5, 2) @ noise(2, 3, seed=1), noise(5, 2, seed=2)
    fit = linalg.lstsq(x, sides, driver=driver)
    assert (fit.rank, fit.residuals.shape) == (2, (0,))
    assert_close(fit.solution, rl.from_numpy(np.linalg.lstsq(x.numpy(), sides.numpy())[0]))


def test_gels_refuses_deficient_rank():
    with pytest.raises(linalg.LinAlgError, match="full rank"):
        linalg.lstsq(rl.tensor([[1.0, 0], [1, 0], [1, 0]]), rl.ones(3), driver="gels")


def test_matrix_exp_scales_each_matrix_by_itself():
    x = noise(4, 3, 3) * rl.tensor([0, 1e-3, 1, 30]).view(4, 1, 1)
    expected = torch.linalg.matrix_exp(torch.from_numpy(x.numpy())).numpy()
    assert_close(linalg.matrix_exp(x), rl.from_numpy(expected), rtol=1e-10, atol=1e-14)
    x[0, 0, 0] = rl.inf
    assert linalg.matrix_exp(x).isnan().flatten(1).all(1).tolist() == [True, False, False, False]


def test_matrix_exp_gradient_is_accurate_for_any_size_of_loss():
    x, weights = noise(3, 3).requires_grad_(), noise(3, 3, seed=1)
    usual, huge = (rl.autograd.grad(x.matrix_exp(), x, weights * k)[0] for k in (1, 1e30))
    assert_close(huge / 1e30, usual, rtol=1e-12, atol=0)


def test_matrix_exp_third_derivative():
    def slope(x):
        return rl.autograd.grad(x.matrix_exp()[0, 1].real, x, create_graph=True)

    assert gradgradcheck(slope, [noise(2, 2, is_complex=True).requires_grad_()])


@pytest.mark.parametrize("shape", [(9, 6), (6, 9)])
def test_pca_draws_the_probes_that_pytorch_does(shape):
    x = noise(*shape)
    rl.manual_seed(0), torch.manual_seed(0)
    expected = torch.pca_lowrank(torch.from_numpy(x.numpy()), 2, niter=1)[1]
    assert_close(rl.pca_lowrank(x, 2, niter=1)[1], rl.from_numpy(expected.numpy()))
