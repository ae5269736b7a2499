import pytest
import torch

import rushlight as rl
from rushlight.testing import assert_close


def laplacian(lib, size=30):
    beside = lib.ones(size - 1, dtype=lib.float64).diag(1)
    return lib.linspace(2, 5, size, dtype=lib.float64).diag() - beside - beside.T


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse", "generalized", "batch", "float32"])
def test_eigenpairs(form, largest):
    def run(lib):
        lib.manual_seed(0)
        A = laplacian(lib)
        B = A.diagonal().sqrt().diag() if form == "generalized" else None
        A = {"sparse": A.to_sparse(), "batch": lib.stack([A, A @ A]), "float32": A.float()}.get(
            form, A
        )
        values, vectors = lib.lobpcg(A, 3, B, largest=largest)
        return rl.tensor(values.tolist()), rl.tensor(vectors.abs().tolist())

    tolerance = 3e-2 if form == "float32" else 1e-4
    assert_close(run(rl), run(torch), atol=tolerance, rtol=0)


def test_gradient():
    def run(lib):
        lib.manual_seed(0)
        A = laplacian(lib, 9).requires_grad_()
        values, vectors = lib.lobpcg(A, 2, tol=1e-12)
        (values.sum() + vectors.pow(4).sum()).backward()
        return rl.tensor((A.grad + A.grad.T).tolist())

    assert_close(run(rl), run(torch))


def test_too_small_a_matrix_is_refused():
    with pytest.raises(ValueError, match="at least 3 n rows"):
        rl.lobpcg(rl.eye(5), 2)
