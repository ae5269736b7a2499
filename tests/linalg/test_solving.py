"""Systems, inverses and triangular factors, beyond what the table of samples reaches."""

import pytest
import torch

import rushlight as rl
from rushlight import linalg
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.testing import assert_close
from tests.ops.oracle import LIBRARIES, assert_same


def compare(function, *shapes, dtype=torch.float64):
    torch.manual_seed(0)
    tensors = [torch.randn(shape, dtype=dtype) for shape in shapes]
    ours = function(rl, *(rl.from_numpy(each.numpy()) for each in tensors))
    assert_same(ours, function(torch, *tensors), strides=False)


@pytest.mark.parametrize("dtype", [rl.float64, rl.complex128])
@pytest.mark.parametrize(("mode", "shape"), [("complete", (4, 2)), ("r", (3, 2)), ("r", (2, 3))])
def test_qr_has_derivatives_where_pytorch_has_none(mode, shape, dtype):
    rl.manual_seed(0)
    x = rl.randn(shape, dtype=dtype, requires_grad=True)

    def function(x):
        return rl.cat([each.flatten() for each in linalg.qr(x, mode)])

    assert gradcheck(function, x)
    assert gradgradcheck(function, x)


@pytest.mark.parametrize("batch", [(), (2,), (7,)])
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("upper", [False, True])
def test_triangular_systems_singly_and_in_bulk(upper, unit, batch):
    def solve(library, a, b):
        return library.linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)

    compare(solve, (*batch, 4, 4), (7, *batch, 4, 2), dtype=torch.complex128)


def test_eigh_and_cholesky_read_one_triangle():
    x = rl.tensor([[2.0, rl.nan], [1, 2]])
    assert_close(linalg.eigvalsh(x), rl.tensor([1.0, 3]))
    assert_close(linalg.eigh(x.T, "U").eigenvalues, rl.tensor([1.0, 3]))
    assert_close(linalg.cholesky(x), linalg.cholesky(x.nan_to_num(1)))
    assert_close(linalg.cholesky(x.T, upper=True), linalg.cholesky(x).T)


@pytest.mark.parametrize("name", ["inv_ex", "solve_ex", "cholesky_ex"])
def test_ex_forms_report_each_matrix(name):
    def run(library, **options):
        x = library.tensor([[[2.0, 0], [0, 4]], [[1, 1], [1, 1]], [[0, 0], [0, 1]]])
        return getattr(library.linalg, name)(*[x] * (2 if name == "solve_ex" else 1), **options)

    theirs, ours = map(run, LIBRARIES)
    assert ours.info.tolist() == [0, 2, 1]
    assert_same((ours[0][0], ours.info), (theirs[0][0], theirs.info))
    with pytest.raises(linalg.LinAlgError, match=r"matrix \[1\] of the batch"):
        run(rl, check_errors=True)


def test_pinv_and_rank_of_deficient_matrices():
    def function(library, left, right):
        left = left.clone().requires_grad_()
        x, limits = left @ right, library.tensor([1e-9, 1e3])
        inverse = library.linalg.pinv(x)
        gradient = library.autograd.grad(inverse.abs().sum(), left)
        ranks = library.linalg.matrix_rank(x), library.linalg.matrix_rank(x, atol=limits)
        return inverse, gradient, ranks, library.linalg.pinv(x, atol=limits)

    compare(function, (2, 4, 2), (2, 2, 3), dtype=torch.complex128)


def test_condition_of_singular_and_empty_matrices():
    assert linalg.cond(rl.zeros(2, 2), 1).item() == rl.inf
    assert linalg.cond(rl.zeros(0, 0)).item() == 0
    assert linalg.matrix_norm(rl.zeros(0, 2), 2).item() == 0


def test_integer_powers_and_cross_products():
    assert rl.tensor([[1, 1], [1, 0]]).matrix_power(10).tolist() == [[89, 55], [55, 34]]
    assert linalg.cross(rl.tensor([1, 0, 0]), rl.tensor([0, 1, 0])).tolist() == [0, 0, 1]


def test_results_have_pytorchs_names():
    for name in ("eig", "eigh", "svd", "qr", "slogdet", "inv_ex", "cholesky_ex"):
        theirs, ours = (getattr(each.linalg, name)(each.eye(1)) for each in LIBRARIES)
        assert repr(ours) == repr(theirs)
