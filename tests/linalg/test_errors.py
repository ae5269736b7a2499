"""Bad arguments, and matrices that cannot be factorised."""

import contextlib
import math

import pytest
import torch

import rushlight as rl
from rushlight import linalg
from rushlight.testing import assert_close

BAD_CALLS = """
L.eig(m[0])
L.eig(m[:1])
L.eig(m / 0)
L.eigh(m[:1])
L.eigh(m, "x")
L.eigh(m, 1)
L.eigvalsh(m.half())
L.svd(m.long())
L.svd([[1.0]])
L.svd(m * t.nan)
L.svdvals(m * t.nan)
L.qr(m, "full")
L.qr(m, out=m)
L.cholesky(-m)
L.cholesky(m * t.nan)
L.inv(m)
L.inv(m[:1])
L.det(m.bool())
L.slogdet(m[0])
L.solve(m, m)
L.solve(e, m.double())
L.solve(e, m[:1])
L.solve(e, m[0], left=False)
L.solve(e, m[0, 0])
L.solve(e.expand(2, 2, 2), m.expand(3, 2, 2))
L.solve_triangular(e, m[0], upper=True)
L.solve_triangular(e, m)
L.pinv(m[:1], hermitian=True)
L.matrix_power(m, -1)
L.matrix_power(m, 0.5)
L.matrix_norm(m[:0], -2)
L.cond(m[:1], 1)
L.cond(e, 3)
L.cross(m, m)
t.cross(m, m)
t.cholesky_solve(m[0], e)
t.cholesky_inverse(0 * m)
""".strip().splitlines()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("source", BAD_CALLS)
def test_errors_have_pytorchs_types(source):
    def raised(t):
        with pytest.raises((RuntimeError, TypeError, IndexError)) as caught:
            eval(source, {"t": t, "L": t.linalg, "m": t.ones(2, 2), "e": t.eye(2)})
        return caught.type.__name__.lstrip("_")

    assert raised(rl) == raised(torch)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [rl.float32, rl.complex128])
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize(
    "name", ["eigh", "eigvalsh", "svd", "svdvals", "qr", "inv", "det", "slogdet", "pinv"]
)
def test_a_matrix_that_is_not_finite_leaves_the_others_alone(name, value, dtype):
    def results_and_gradient(x):
        results = getattr(linalg, name)(x.requires_grad_())
        results = list(results) if isinstance(results, tuple) else [results]
        return [*results, *rl.autograd.grad(sum(each.abs().sum() for each in results), x)]

    rl.manual_seed(0)
    batch = rl.randn(2, 4, 4, dtype=dtype)
    batch[1, 2, 1] = value
    refuses = math.isnan(value) and name in ("svd", "svdvals", "pinv")
    with pytest.raises(linalg.LinAlgError, match="NaN") if refuses else contextlib.nullcontext():
        together = results_and_gradient(batch.clone())
        assert_close([each[0] for each in together], results_and_gradient(batch[0].clone()))


@pytest.mark.parametrize("dtype", [rl.float32, rl.complex128])
@pytest.mark.parametrize("place", range(9))
def test_nan_spreads_and_is_no_zero_pivot(place, dtype):
    x = rl.tensor([2, 1, 1, 1, 3, 1, 1, 1, 4], dtype=dtype)
    x[place] = math.nan
    x = x.view(3, 3)
    assert x.det().isnan()
    assert x.slogdet().logabsdet.isnan()
    assert x.inverse().isnan().any()
    assert linalg.solve(x, x.new_ones(3)).isnan().any()
    assert linalg.inv_ex(x).info == 0


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky])
def test_errors_on_values_survive_vmap_and_compile(function):
    with pytest.raises(linalg.LinAlgError):
        rl.vmap(function)(rl.stack([rl.eye(2), rl.ones(2, 2)]))

    def unused(x):
        function(x)
        return x + 1

    compiled = rl.compile(unused, fullgraph=True)
    for _ in range(4):
        assert_close(compiled(rl.eye(2)), rl.eye(2) + 1)
    with pytest.raises(linalg.LinAlgError):
        compiled(rl.ones(2, 2))


def test_a_driver_is_not_ignored():
    with pytest.raises(NotImplementedError, match="driver"):
        linalg.svd(rl.eye(2), driver="gesvd")
