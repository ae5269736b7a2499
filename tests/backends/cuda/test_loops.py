import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rushlight as rl
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed

quick = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
SIZES = st.sampled_from([1, 2, 3, 33, 65, 130, 5000])


def whole_numbers(shape, order):
    """Their sums are exact in any order."""
    stored = rl.randint(-4, 5, [shape[dim] for dim in order]).float()
    return stored.permute(np.argsort(order).tolist())


@quick
@given(st.data(), st.lists(SIZES, min_size=1, max_size=4).filter(lambda x: math.prod(x) < 10**6))
def test_reductions_of_any_layout(data, shape):
    x = whole_numbers(shape, data.draw(st.permutations(range(len(shape)))))
    dims = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    for reduce in (rl.sum, rl.amin):
        assert_close(reduce(x.cuda(), dims).cpu(), reduce(x, dims), rtol=0, atol=0)


@quick
@given(st.data(), st.tuples(SIZES, SIZES, SIZES).filter(lambda x: math.prod(x) < 2 * 10**6))
def test_products_of_any_layout(data, sizes):
    (rows, depth, columns), orders = sizes, st.permutations(range(3))
    x = whole_numbers((2, rows, depth), data.draw(orders))
    y = whole_numbers((2, depth, columns), data.draw(orders))
    assert_close((x.cuda() @ y.cuda()).cpu(), x @ y, rtol=0, atol=0)


def test_a_long_sum_keeps_its_digits():
    assert rl.full((2**21,), 0.1, device="cuda").sum().item() == pytest.approx(
        0.1 * 2**21, rel=2e-6
    )


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16])
def test_half_precision_converts_exactly(dtype):
    halves = rl.arange(-(2**15), 2**15).short().view(dtype)
    is_normal = ~(halves.float().abs() < rl.finfo(rl.float32).tiny)  # hardware flushes the others
    floats = halves[is_normal].float()
    assert_close(halves[is_normal].cuda().float().cpu(), floats, rtol=0, atol=0, equal_nan=True)
    between = floats[1:] / 2 + floats[:-1] / 2
    x = rl.cat([floats, between, between.nextafter(floats[1:]), rl.tensor([65520.0, 1e-8, 3e38])])
    assert_close(x.cuda().to(dtype).cpu(), x.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [rl.bfloat16, rl.complex64, rl.int8, rl.bool])
def test_the_other_dtypes_compute_gather_and_scatter(dtype):
    def function(x, index):
        total = x.clone().index_add_(0, index, x[index] * x[:4])
        return total, (total + x).sum(0), total != 0, total.flip(1).to(rl.complex128)

    x, index = rl.randint(3, (5, 3)).to(dtype), rl.tensor([4, 0, 4, 1])
    assert_close([each.cpu() for each in function(x.cuda(), index.cuda())], function(x, index))


def test_integer_division_follows_python_and_refuses_zero():
    x, y = rl.cartesian_prod(rl.tensor([-(2**63), -7, 0, 7]), rl.tensor([-2, 1, 3])).T
    for divide in (rl.floor_divide, rl.remainder, rl.fmod):
        assert_close(divide(x.cuda(), y.cuda()).cpu(), divide(x, y))
    with pytest.raises(RuntimeError, match="by zero"):
        x.cuda() // 0


def test_positions_past_32_bits_are_computed_in_64(emulation, monkeypatch):
    monkeypatch.setattr("rushlight._backends.cuda.loops._SMALL", 0)
    x = rl.rand(70, 90)
    assert_close((x.cuda().T * 2).sum(1).cpu(), (x.T * 2).sum(1))
    assert "typedef int64_t index" in emulation.device.sources[-1]


def test_philox_gives_its_published_answer(monkeypatch):
    """Random123's known answer for a key and a counter of zeros begins 6627e8d5 e169c58d."""
    monkeypatch.setattr(
        "rushlight._backends.cuda.eager.philox_keys", lambda _: np.zeros(1, np.uint64)
    )
    assert rl.randint(2**62, (1,), device="cuda").item() == 0xE169C58D6627E8D5 % 2**62


DRAWS = {
    "uniform": (lambda x: x.uniform_(-1, 3), scipy.stats.uniform(-1, 4)),
    "normal": (lambda x: x.normal_(1, 2), scipy.stats.norm(1, 2)),
    "log_normal": (lambda x: x.log_normal_(0, 0.5), scipy.stats.lognorm(0.5)),
    "exponential": (lambda x: x.exponential_(2), scipy.stats.expon(0, 0.5)),
    "cauchy": (lambda x: x.cauchy_(1, 2), scipy.stats.cauchy(1, 2)),
    "geometric": (lambda x: x.geometric_(0.3), scipy.stats.geom(0.3)),
    "integers": (lambda x: x.random_(-3, 9), scipy.stats.randint(-3, 9)),
    "permutation": (lambda x: rl.randperm(len(x), device=0) / len(x), scipy.stats.uniform()),
    "poisson": (lambda x: rl.poisson(x + 3), scipy.stats.poisson(3)),
    "gamma": (lambda x: rl.distributions.Gamma(x + 2, 1).sample(), scipy.stats.gamma(2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_distribution_and_follow_the_seed(name):
    (draw, expected), results = DRAWS[name], []
    for seed in (0, 0, 1):
        rl.manual_seed(seed)
        results.append(draw(rl.zeros(20_000, device="cuda")).cpu().numpy())
    assert np.array_equal(*results[:2]) and not np.array_equal(*results[1:])
    points = expected.ppf([0.02, 0.2, 0.5, 0.8, 0.98])
    shares = (results[0][:, None] <= points).mean(0)
    assert np.abs(shares - expected.cdf(points)).max() < 0.015


def test_a_uniform_half_never_reaches_its_upper_bound():
    assert rl.rand(20_000, dtype=rl.bfloat16, device="cuda").max() < 1


def test_deterministic_scatters_let_the_last_write_win():
    index, values = rl.zeros(300, dtype=rl.long).cuda(), rl.arange(300.0).cuda()
    rl.use_deterministic_algorithms(True)
    try:
        assert rl.zeros(1, device="cuda").scatter(0, index, values).item() == 299
    finally:
        rl.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [rl.int32, rl.int64])
def test_integers_wrap_around(dtype):
    function = lambda x: [x + 1 > x, x * 2 // 2, (x * x).sum(dtype=dtype)]
    x = rl.tensor([rl.iinfo(dtype).max, -3], dtype=dtype)
    fast = replayed(function, lambda: [x.cuda()])
    assert_close([each.cpu() for each in fast(x.cuda())], function(x))


def test_transforms_of_real_values_take_any_offset_and_any_spectrum():
    x, spectrum = rl.randn(2, 4097)[1], rl.randn(3, 2049, dtype=rl.complex64)
    assert_close(rl.fft.rfft(x.cuda()[1:]).cpu(), rl.fft.rfft(x[1:]), rtol=1e-3, atol=1e-3)
    assert_close(rl.fft.irfft(spectrum.cuda()).cpu(), rl.fft.irfft(spectrum), rtol=0, atol=1e-5)


def test_a_parameter_beyond_cupys_samplers_is_drawn_on_the_host():
    trials = rl.tensor([3e9], device="cuda")
    assert rl.binomial(trials, trials * 0 + 0.5).item() == pytest.approx(1.5e9, rel=1e-3)


def test_complex_expm1_keeps_small_values():
    z = rl.tensor([1e-9 + 2e-9j, -3e-20j, 0.5 - 0.3j, -80 + 2j, 3 + 1j])
    assert_close(z.cuda().expm1().cpu(), z.expm1(), rtol=1e-5, atol=0)
