"""Results that fit their dtype, though a plain formula would leave its range on the way."""

import numpy as np
import pytest

import rushlight as rl
from rushlight.func import grad, jacfwd, jacrev, jvp
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed

EXTREMES = [(rl.float32, 1e36), (rl.float32, 1e-30), (rl.float64, 1e300), (rl.float64, 1e-300)]


def assert_near(actual, expected, rtol=1e-5):
    assert_close(actual.double(), rl.as_tensor(expected, dtype=rl.float64), rtol=rtol, atol=0)


def eager_and_replayed(function, x):
    return function(x), replayed(function, lambda: (rl.rand_like(x),))(x)


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
def test_norms_and_deviations_scale_with_their_input(dtype, scale):
    def measures(x):
        functions = [lambda x, p=p: x.norm(p, 1) for p in (2, 3, -2)] + [lambda x: x.std(1)]
        slopes = [grad(lambda x, f=f: f(x).sum())(x) for f in functions]
        return [f(x) for f in functions], slopes

    rl.manual_seed(0)
    unit, scales = 1 + rl.rand(2, 600, dtype=dtype), rl.tensor([scale, 1], dtype=dtype)
    expected = measures(unit.double())
    for sizes, slopes in eager_and_replayed(measures, unit * scales[:, None]):
        assert_near(rl.stack(sizes).double() / scales.double(), rl.stack(expected[0]))
        assert_close(rl.stack(slopes).double(), rl.stack(expected[1]), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(("dtype", "scale"), [(rl.float32, 1e18), (rl.float64, 1e153)])
def test_variance_whose_sum_of_squares_overflows(dtype, scale):
    unit = rl.randn(4000, dtype=dtype)
    for variance in eager_and_replayed(lambda x: x.var(), unit * scale):
        assert_near(variance, unit.var().item() * scale**2)


def assert_as_in_float64(function, x):
    """The value, a gradient and a tangent, eager and replayed, each to a part of its largest."""

    def outcomes(x):
        def weights(like):
            return rl.arange(like.numel(), dtype=like.dtype).view(like.shape).cos()

        slope = grad(lambda x: (function(x) * weights(function(x))).sum())(x)
        return *jvp(function, (x,), (weights(x),)), slope

    for found in eager_and_replayed(outcomes, x):
        for ours, exact in zip(found, outcomes(x.double()), strict=True):
            assert_close(ours.double(), exact, rtol=0, atol=1e-4 * exact.abs().max().item())


def by_product(x, y):
    return rl.cdist(x, y, compute_mode="use_mm_for_euclid_dist")


SQUARING = {
    "normalize": F.normalize,
    "lp_pool": lambda x: F.lp_pool1d(x, 2, 3),
    "lp_pool of cubes": lambda x: F.lp_pool2d(x.abs()[None], 3, 2),
    "corrcoef": rl.corrcoef,
    "cdist": lambda x: by_product(x[:2], x[2:]),
}


@pytest.mark.parametrize("scale", [1e25, 1e-25])
@pytest.mark.parametrize("name", SQUARING)
def test_squares_may_leave_the_range(name, scale):
    rl.manual_seed(0)
    assert_as_in_float64(SQUARING[name], rl.randn(4, 6) * scale)


def test_a_huge_row_leaves_the_others_their_digits():
    rl.manual_seed(0)
    x = rl.randn(4, 6) * rl.tensor([[1e25], [1], [1], [1]])
    for function in SQUARING.values():
        assert_near(function(x), function(x.double()), rtol=1e-4)


def test_covariance_whose_sum_of_squares_overflows():
    rl.manual_seed(0)
    assert_as_in_float64(rl.cov, rl.randn(2, 4000) * 1e18)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_the_scale_of_a_covariances_weights_does_not_matter(scale):
    rl.manual_seed(0)
    x = rl.randn(2, 6)
    assert_as_in_float64(lambda w: rl.cov(x.to(w.dtype), aweights=w), (1 + rl.rand(6)) * scale)


NORMALISATIONS = {
    "layer": lambda x: F.layer_norm(x, (6,)),
    "rms": lambda x: F.rms_norm(x, (6,)),
    "group": lambda x: F.group_norm(x, 2),
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
    "instance": F.instance_norm,
}


@pytest.mark.parametrize("name", NORMALISATIONS)
def test_normalisation_has_its_slopes_where_the_cube_of_its_scale_underflows(name):
    rl.manual_seed(0)
    assert_as_in_float64(NORMALISATIONS[name], rl.randn(2, 4, 6) * 1e17)


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.complex128])
@pytest.mark.parametrize("sign", [1, -1])
def test_product_that_leaves_every_range_and_returns(dtype, sign):
    x = rl.tensor([2.0 ** (100 * sign)] * 20 + [2.0 ** (-100 * sign)] * 20 + [3], dtype=dtype)
    for product in (rl.prod, lambda x: x.cumprod(0)[-1]):
        assert product(x).item() == 3
    assert_close(grad(lambda x: x.prod().real)(x), 3 / x, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("dtype", "fall", "rise"), [(rl.float32, 60, 70), (rl.float64, 480, 560)])
@pytest.mark.parametrize("mode", [jacrev, jacfwd])
def test_running_product_that_falls_and_recovers(mode, dtype, fall, rise):
    x = rl.tensor([4.0**-10] * (fall // 10) + [4.0**10] * (rise // 10), dtype=dtype)
    assert_near(mode(lambda x: x.cumprod(0)[-1])(x), 4.0 ** (rise - fall) / x.double())


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_running_product_whose_unused_tail_overflows(dtype):
    x = rl.tensor([2.0, 0.0, 3.0] + [1e30] * 30, dtype=dtype)
    for slope in eager_and_replayed(lambda x: grad(lambda x: x.cumprod(0)[:3].sum())(x), x):
        assert slope.tolist() == [1, 8] + [0] * 31


def test_slopes_of_a_running_product_that_underflows():
    x = rl.tensor([1e-200, 1e-200, 5], dtype=rl.float64)
    assert_near(grad(lambda x: x.cumprod(0)[-1])(x), [5e-200, 5e-200, 0])


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_slopes_far_in_the_tails(dtype):
    def slope(function, x):
        return grad(function)(rl.tensor(x, dtype=dtype))

    assert_near(slope(rl.asinh, -1e30), 1e-30)
    assert_near(slope(lambda x: rl.atan2(x, x.detach()), 1e-30), 0.5e30)
    assert_near(slope(rl.special.erfcx, 1e9), -1e-18 / np.sqrt(np.pi))
    assert_near(slope(rl.special.log_ndtr, -1e9), 1e9)
    assert_near(slope(lambda x: 1e-20 * x.reciprocal(), 1e-25), -1e30)


@pytest.mark.parametrize("dtype", [rl.bfloat16, rl.float16])
def test_many_terms_meet_in_half_precision(dtype):
    ones, index = rl.ones(4096, 2, dtype=dtype), rl.zeros(4096, dtype=rl.int64)
    row, spread = ones.new_zeros(1, 2), index[:, None].expand(ones.shape)
    totals = [
        row.index_put((index,), ones, accumulate=True),
        row.t().contiguous().t().clone().index_add_(0, index, ones),
        row.scatter_add(0, spread, ones),
        row.scatter_reduce(0, spread, 4096 * ones, "mean", include_self=False),
        grad(lambda table: F.embedding(index, table).float().sum())(row),
        grad(lambda table: table.gather(0, spread).float().sum())(row),
    ]
    assert rl.cat(totals).unique().tolist() == [4096]


@pytest.mark.parametrize("select", [rl.amax, rl.median, lambda x: x.norm(np.inf)])
def test_more_ties_than_float16_can_count(select):
    slope = grad(lambda x: 1024 * select(x))(rl.ones(2**17, dtype=rl.float16))
    assert slope.unique().tolist() == [2**-7]


def test_float16_terms_may_overflow_inside_an_operator():
    x = rl.full((1, 1), 300, dtype=rl.float16)
    assert F.linear(x, x, -200 * x[0]).item() == rl.addmm(-200 * x, x, x).item() == 30_000
    assert rl.baddbmm(x[None], x[None], x[None], beta=0, alpha=0.1).item() == 9000
    assert F.mse_loss(F.pad(x, (0, 9)), x.new_zeros(1, 10)).item() == 9000
    assert rl.add(-200 * x, x, alpha=300).item() == 30_000
    assert x.round(decimals=3).item() == 300


@pytest.mark.parametrize("batched", range(3))
def test_half_precision_linear_under_vmap_and_compile(batched):
    def step(*operands):
        layer = rl.vmap(F.linear, tuple(0 if at == batched else None for at in range(3)))
        slopes = grad(lambda *x: layer(*x).double().sum(), (0, 1, 2))(*operands)
        return [F.linear(*(x[0] if at == batched else x for at, x in enumerate(operands))), *slopes]

    def make():
        shapes = [(2,) * (at == batched) + x for at, x in enumerate([(3, 4), (5, 4), (5,)])]
        return [rl.randint(9, shape).half() for shape in shapes]

    operands = make()
    expected = [x.half() for x in step(*(x.double() for x in operands))]
    assert_close(step(*operands), expected)
    assert_close(replayed(step, make)(*operands), expected)
