"""Kernels that take another way for large tensors, which the table of samples never reaches."""

import itertools
import math

import numpy as np
import pytest

import rushlight
from rushlight.nn import functional as F

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-40]


@pytest.fixture
def rng():
    with np.errstate(all="ignore"):
        yield np.random.default_rng(0)


def values(rng, shape, dtype):
    plain = 3 * rng.standard_normal(shape)
    if np.dtype(dtype).kind not in "fc":
        return plain.astype(np.int64).astype(dtype)
    return np.where(rng.random(shape) < 0.2, rng.choice(SPECIAL, shape), plain).astype(dtype)


def assert_same(tensor, expected):
    result = tensor.numpy()
    np.testing.assert_array_equal(result, expected, strict=True)
    if result.dtype.kind == "f":
        is_zero = result == 0
        np.testing.assert_array_equal(np.signbit(result[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_where_passes_every_value_intact(rng, dtype):
    shapes = [(), (40,), (40, 40), (2, 40, 40)]
    for condition_shape, x_shape, y_shape in itertools.product(shapes[2:], shapes, shapes):
        condition = rng.random(condition_shape) < 0.5
        x, y = values(rng, x_shape, dtype), values(rng, y_shape, dtype)
        result = rushlight.where(*map(rushlight.tensor, (condition, x, y)))
        assert_same(result, np.where(condition, x, y))


@pytest.mark.parametrize("number", [0, 0.0, -0.0, -math.inf, 2])
def test_where_with_a_number_and_transposed_tensors(rng, number):
    condition, x = rng.random((50, 40)) < 0.5, values(rng, (50, 40), np.float32)
    ours, theirs = rushlight.tensor(condition).T, rushlight.tensor(x).T
    assert_same(rushlight.where(ours, theirs, number), np.where(condition, x, number).T)
    assert_same(rushlight.where(ours, number, theirs), np.where(condition, number, x).T)


@FLOATS
@pytest.mark.parametrize(
    "activation",
    [
        F.relu,
        F.relu6,
        F.hardtanh,
        F.elu,
        F.gelu,
        F.silu,
        *(lambda x, slope=slope: F.leaky_relu(x, slope) for slope in (0, 0.2, 1, 2, -1)),
    ],
)
def test_an_activation_gives_a_large_tensor_what_it_gives_its_rows(rng, activation, dtype):
    x = rushlight.tensor(values(rng, (64, 256), dtype))
    assert_same(activation(x), np.stack([activation(row).numpy() for row in x]))


@pytest.mark.parametrize("slope", [0, 0.2, 1, 2, -1])
def test_leaky_relu_at_special_values(rng, slope):
    x = values(rng, 2000, np.float32)
    assert_same(F.leaky_relu(rushlight.tensor(x), slope), np.where(x > 0, x, x * slope))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_arithmetic_with_every_smaller_shape(rng, dtype):
    shape = (6, 20, 1, 9, 10)
    x = values(rng, shape, dtype)
    for small_shape in [*itertools.product(*({1, size} for size in shape)), (9, 10), (10,), ()]:
        y = values(rng, small_shape, dtype)
        whole, small = rushlight.tensor(x), rushlight.tensor(y)
        assert_same(whole - small, x - y)
        assert_same(small - whole, y - x)
        assert_same(whole < small, x < y)
        assert_same(small, y)


@FLOATS
@pytest.mark.parametrize("shape", [(7, 1, 30, 20), (300, 3, 5), (3, 2048), (513, 1025), (3000, 1)])
def test_sums_over_every_choice_of_dimensions(rng, shape, dtype):
    x = rng.random(shape).astype(dtype)
    for count in range(1, len(shape) + 1):
        for dims in itertools.combinations(range(len(shape)), count):
            result = rushlight.tensor(x).sum(dims, keepdim=True).numpy()
            expected = x.sum(dims, np.longdouble, keepdims=True).astype(dtype)
            np.testing.assert_allclose(result, expected, rtol=16 * np.finfo(dtype).eps, strict=True)


@FLOATS
def test_softmax_of_many_rows_is_that_of_each(rng, dtype):
    x = rng.standard_normal((300, 10)).astype(dtype)
    x[:3, 4], x[3] = (np.nan, np.inf, -np.inf), -np.inf
    for function in (rushlight.softmax, rushlight.log_softmax):
        expected = np.stack([function(row, 0).numpy() for row in rushlight.tensor(x)])
        np.testing.assert_allclose(function(rushlight.tensor(x), 1).numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.complex64])
@pytest.mark.parametrize("shape", [(20,), (20, 3), (20, 4, 32), (2000, 6)])
def test_accumulated_rows_are_added_in_order(rng, shape, dtype):
    x = (3 * rng.standard_normal(shape)).astype(dtype)
    index = rng.integers(-len(x), len(x), (2, 350))
    for source_shape in (index.shape + shape[1:], index.shape[1:] + shape[1:]):
        source, expected = (3 * rng.standard_normal(source_shape)).astype(dtype), x.copy()
        np.add.at(expected, index, np.broadcast_to(source, index.shape + shape[1:]))
        key = (rushlight.tensor(index),)
        assert_same(rushlight.tensor(x).index_put(key, rushlight.tensor(source), True), expected)


@pytest.mark.parametrize("dims", [(1,), (2,), (0, 1), (1, 2), (0, 1, 2)])
def test_the_gradient_of_indexing_along_any_dimensions(rng, dims):
    x = rushlight.zeros(5, 6, 7, dtype=rushlight.float64, requires_grad=True)
    indices = [rng.integers(-5, 5, shape) for shape in ((3, 100), (100,), (3, 1))[: len(dims)]]
    front = (slice(None),) * dims[0]
    picked = x[*front, *map(rushlight.tensor, indices)]
    weights, expected = rng.standard_normal(picked.shape), np.zeros(x.shape)
    picked.backward(rushlight.tensor(weights))
    np.add.at(expected, (*front, *indices), weights)
    assert_same(x.grad, expected)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("index_shape", [(3, 4, 5), (40, 35, 33)])
def test_gather_and_scatter_with_an_index_smaller_than_the_tensor(rng, index_shape, dim):
    x, index = rng.standard_normal((41, 36, 34)), rng.integers(34, size=index_shape)
    key = list(np.indices(index_shape))
    key[dim] = index
    ours, at = rushlight.tensor(x), rushlight.tensor(index)
    assert_same(ours.gather(dim, at), x[*key])
    source, expected = rng.standard_normal(index_shape), x.copy()
    np.add.at(expected, tuple(key), source)
    assert_same(ours.scatter_add(dim, at, rushlight.tensor(source)), expected)


@pytest.mark.parametrize("bad", [-1, 40])
@pytest.mark.parametrize("dtype", [rushlight.int32, rushlight.int64])
def test_a_bad_index_is_refused_before_anything_is_written(bad, dtype):
    x, index = rushlight.zeros(40, 40), rushlight.zeros(40, 40, dtype=dtype)
    index[-1, 0] = bad
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.scatter_add_(1, index, rushlight.ones(40, 40))
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        x.index_add_(0, index[:, 0], rushlight.ones(40, 40))
    assert not x.any()
