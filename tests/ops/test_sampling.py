"""The same seed gives PyTorch's numbers."""

import copy
import pickle

import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same

FLOATS = ("float16", "bfloat16", "float32", "float64")
DRAWS = {
    "rand": (lambda t, n, dtype: t.rand(n, dtype=dtype), (*FLOATS, "complex64")),
    "randn": (lambda t, n, dtype: t.randn(n, dtype=dtype), (*FLOATS, "complex64", "complex128")),
    "uniform_": (lambda t, n, dtype: t.empty(n, 2, dtype=dtype).t().uniform_(-0.3, 0.7), FLOATS),
    "normal_": (lambda t, n, dtype: t.empty(n, 2, dtype=dtype).t().normal_(1, 0.5), FLOATS),
    "gapped": (lambda t, n, dtype: t.empty(n, 2, dtype=dtype)[:, 0].normal_(), FLOATS),
    "randint": (lambda t, n, dtype: t.randint(3, 100, (n,), dtype=dtype), ("uint8", "float32")),
    "wide randint": (lambda t, n, dtype: t.randint(-(2**62), 2**62, (n,), dtype=dtype), ("int64",)),
    "randint of 30 bits": (lambda t, n, dtype: t.randint(2**30, (n,), dtype=dtype), ("int32",)),
    "randperm": (lambda t, n, dtype: t.randperm(n, dtype=dtype), ("int64", "int32", "float32")),
    "bernoulli": (lambda t, n, dtype: t.linspace(0, 1, n, dtype=dtype).bernoulli(), FLOATS[2:]),
    "exponential_": (lambda t, n, dtype: t.empty(n, 2, dtype=dtype).t().exponential_(2), FLOATS),
    "cauchy_": (lambda t, n, dtype: t.empty(n, dtype=dtype).cauchy_(1, 2), FLOATS[2:]),
    "log_normal_": (lambda t, n, dtype: t.empty(n, dtype=dtype).log_normal_(), FLOATS[2:]),
    "geometric_": (lambda t, n, dtype: t.empty(n, dtype=dtype).geometric_(0.2), ("int32",)),
    "random_": (
        lambda t, n, dtype: t.empty(n, dtype=dtype).random_(),
        ("bool", "int32", "int64", *FLOATS),
    ),
    "random_ from": (lambda t, n, dtype: t.empty(n, dtype=dtype).random_(3, None), ("int8",)),
    "random_ of 64 bits": (
        lambda t, n, dtype: t.empty(n, dtype=dtype).random_(-(2**63), None),
        ("int64",),
    ),
    "multinomial": (lambda t, n, dtype: ramp(t, n + 2, dtype).multinomial(n + 1), FLOATS[2:]),
    "replaced": (
        lambda t, n, dtype: t.rand(3, 37, dtype=dtype).multinomial(n + 1, True),
        FLOATS[2:],
    ),
    "poisson": (lambda t, n, dtype: t.poisson(ramp(t, n, dtype)), FLOATS[2:]),
    "gamma": (lambda t, n, dtype: t._standard_gamma(ramp(t, n, dtype)), FLOATS[2:]),
    "binomial": (
        lambda t, n, dtype: t.binomial(ramp(t, n, dtype).floor(), t.rand(n, dtype=dtype)),
        FLOATS[2:],
    ),
}


def ramp(library, count, dtype):
    return library.arange(count, dtype=dtype) / 4


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, (_, dtypes) in DRAWS.items() for dtype in dtypes]
)
@pytest.mark.parametrize("seed", [0, 1234, 2**40 + 7])
def test_stream(name, dtype, seed):
    def draws(library):
        library.manual_seed(seed)
        sizes = (1, 3, 0, 15, 16, 17, 100, 700, 2)
        return [DRAWS[name][0](library, size, getattr(library, dtype)) for size in sizes]

    assert_same(draws(rushlight), draws(torch))


def test_own_generator_leaves_the_default_alone():
    def draws(library):
        library.manual_seed(1)
        generator = library.Generator().manual_seed(2)
        return library.randn(3, generator=generator), library.rand(2), library.initial_seed()

    assert_same(draws(rushlight), draws(torch))


@pytest.mark.parametrize("drawn", [0, 1, 700])
@pytest.mark.parametrize("saver", LIBRARIES)
@pytest.mark.parametrize("loader", LIBRARIES)
def test_state_resumes_the_stream_in_either_library(saver, loader, drawn):
    saver.manual_seed(5)
    saver.randn(drawn)
    state = loader.tensor(saver.get_rng_state().numpy())
    expected = [saver.randn(3), saver.rand(700), saver.initial_seed()]
    loader.manual_seed(6)
    loader.set_rng_state(state)
    assert_same([loader.randn(3), loader.rand(700), loader.initial_seed()], expected)


def test_a_generator_can_be_copied():
    generator = rushlight.Generator().manual_seed(1)
    rushlight.randn(1, generator=generator)
    twins = generator.clone_state(), copy.copy(generator), pickle.loads(pickle.dumps(generator))
    expected = rushlight.randn(4, generator=generator)
    for twin in twins:
        assert_same(rushlight.randn(4, generator=twin), expected)


@pytest.mark.parametrize(
    "draw",
    [
        lambda lib, x: lib.poisson(x),
        lambda lib, x: lib._standard_gamma(x),
        lambda lib, x: lib.binomial(x.ceil() * 2, x / 50),
    ],
)
def test_large_draws_are_pytorchs_and_leave_the_stream_where_it_does(draw):
    found = []
    for lib in (rushlight, torch):
        lib.manual_seed(0)
        found.append((draw(lib, lib.rand(70_000, dtype=lib.float64) * 40), lib.rand(1)))
    assert_same(*found)


@pytest.mark.parametrize("shape", [0.05, 0.9, 3.0, 500.0])
def test_gamma_and_beta_values_move_with_their_quantiles(shape):
    from scipy import stats

    rushlight.manual_seed(0)
    shapes = rushlight.full((20,), shape, dtype=rushlight.float64, requires_grad=True)
    pairs = rushlight.stack([shapes, shapes.new_full((20,), 2.5)], -1)
    for values, family in (
        (rushlight._standard_gamma(shapes), stats.gamma),
        (rushlight._sample_dirichlet(pairs)[:, 0], lambda a: stats.beta(a, 2.5)),
    ):
        (first,) = rushlight.autograd.grad(values.sum(), shapes, create_graph=True)
        (second,) = rushlight.autograd.grad(first.sum(), shapes)
        levels, step = family(shape).cdf(values.tolist()), 2e-4 * shape
        below, at, above = (family(shape + each).ppf(levels) for each in (-step, 0, step))
        assert first.tolist() == pytest.approx((above - below) / (2 * step), rel=1e-4)
        assert second.tolist() == pytest.approx((above - 2 * at + below) / step**2, 1e-2, 1e-8)


@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("inner", ["same", "different"])
def test_each_vmap_shares_its_gamma_draws_or_not(outer, inner):
    rows = rushlight.vmap(rushlight._standard_gamma, randomness=inner)
    values = rushlight.vmap(rows, randomness=outer)(rushlight.ones(2, 2, 5))
    assert rushlight.equal(values[0], values[1]) == (outer == "same")
    assert rushlight.equal(values[:, 0], values[:, 1]) == (inner == "same")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda t: t.tensor([1.0, -1.0]).multinomial(1),
        lambda t: t.tensor([1.0, t.inf]).multinomial(2, True),
        lambda t: t.zeros(2).multinomial(1),
        lambda t: t.ones(2).multinomial(3),
        lambda t: t.ones(2, dtype=t.int64).multinomial(1),
        lambda t: t.poisson(-t.ones(2)),
        lambda t: t.ones(2).exponential_(0),
        lambda t: t.ones(2).geometric_(1),
        lambda t: t.ones(2, dtype=t.uint8).random_(300),
        lambda t: t.randint(3, (2,), dtype=t.bool),
    ],
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_misuse(library, misuse):
    with pytest.raises(RuntimeError):
        misuse(library)


def test_fork_rng_puts_every_generator_back(gpus):
    def draws():
        return rushlight.rand(2), rushlight.rand(2, device="cuda:1").cpu()

    rushlight.random.manual_seed(3)
    state = rushlight.random.get_rng_state()
    with rushlight.random.fork_rng():
        inside = draws()
    assert_same(draws(), inside)
    rushlight.random.set_rng_state(state)
    with rushlight.random.fork_rng(enabled=False):
        assert_same(rushlight.rand(2), inside[0])
    assert not rushlight.equal(rushlight.default_generator.get_state(), state)


@pytest.mark.parametrize("scramble", [False, True])
def test_sobol_points(scramble):
    def points(library):
        engine = library.quasirandom.SobolEngine(50, scramble, seed=4)
        first = [engine.draw(), engine.draw(3), engine.draw_base2(2)]
        later = engine.fast_forward(1000).draw(9, dtype=library.float64)
        return [*first, later, engine.reset().draw(2), engine.num_generated]

    assert_same(points(rushlight), points(torch))
    with pytest.raises(ValueError, match="powers of 2"):
        rushlight.quasirandom.SobolEngine(2).fast_forward(3).draw_base2(1)


def test_seed_returns_what_repeats_its_stream():
    seed, drawn = rushlight.seed(), rushlight.rand(3)
    rushlight.manual_seed(seed)
    assert_same(rushlight.rand(3), drawn)
