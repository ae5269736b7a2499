"""The same seed gives PyTorch's numbers."""

import pytest
import torch

import rushlight
from tests.operators.oracle import LIBRARIES, assert_same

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
}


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
