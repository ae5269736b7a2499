"""Convolution and max pooling in C, eager and compiled."""

import math

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._backends.native import eager
from tests.backends.native.exact import convolved, whole_numbers
from tests.compiler.replaying import assert_replay_agrees

LAYOUTS = [
    lambda x: x,
    lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    lambda x: rl.stack([x, x + 1], -1)[..., 0],
    lambda x: x[:1, ..., :1].expand_as(x),
]
# The shapes of the input and the weight, and the options.
CONVOLUTIONS = {
    "rows of whole vectors": ((2, 3, 6, 32), (8, 3, 3, 3), {"padding": 1}),
    "odd sizes": ((3, 5, 9, 19), (17, 5, 2, 3), {"padding": (0, 2)}),
    "groups": ((2, 6, 7, 7), (15, 2, 3, 3), {"groups": 3, "stride": 2}),
    "depthwise": ((2, 17, 8, 18), (17, 1, 3, 3), {"groups": 17, "padding": 1}),
    "dilated": ((2, 2, 15, 23), (3, 2, 3, 2), {"dilation": (2, 5), "stride": (3, 1)}),
    "mostly padding": ((2, 2, 1, 2), (3, 2, 2, 2), {"padding": (4, 9)}),
    "unread ends": ((2, 2, 10, 29), (3, 2, 2, 3), {"stride": (5, 9)}),
    "many taps": ((2, 2, 20, 22), (3, 2, 19, 19), {}),
    "many channels": ((2, 70, 3, 3), (5, 70, 3, 3), {"padding": 1}),
    "many filters": ((1, 2, 5, 5), (530, 2, 2, 2), {}),
    "one large image": ((1, 1, 270, 261), (2, 1, 3, 3), {"padding": 1}),
    "one window each": ((70, 3, 2, 2), (19, 3, 2, 2), {}),
    "one pixel each": ((33, 4, 1, 1), (5, 4, 1, 1), {}),
    "one column": ((2, 3, 50, 1), (4, 3, 5, 1), {"padding": (2, 0), "stride": (1, 2)}),
    "1-d": ((2, 2, 700), (3, 2, 300), {"padding": 7}),
    "3-d": ((2, 4, 5, 6, 7), (6, 2, 2, 3, 2), {"groups": 2, "stride": (2, 1, 2), "padding": 1}),
    "transposed": ((2, 4, 5, 9), (4, 3, 3, 3), {"stride": 3, "output_padding": (2, 1)}),
    "transposed and cut": ((2, 4, 17), (4, 3, 2), {"padding": 5, "groups": 2, "output_padding": 0}),
}
# The input's size, the taps, the stride, the padding and `ceil_mode`.
POOLS = [
    ((16, 18), 2, 2, 0, False),
    ((13, 21), 3, 2, 1, True),
    ((1, 2), 2, 1, 1, False),
    ((23, 25), (20, 7), (2, 9), (10, 3), True),
    ((131,), 4, 1, 2, False),
    ((5, 6, 7), 3, 2, 1, True),
]
DTYPES = pytest.mark.parametrize("dtype", [rl.float32, rl.float64])


def in_torch(x):
    return torch.from_numpy(x.contiguous().numpy())


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@DTYPES
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_eager_convolutions_are_exact(always_native, native_runs, set_threads, name, dtype):
    *shapes, options = CONVOLUTIONS[name]
    for count, lay in enumerate(LAYOUTS, 1):
        set_threads(count)
        x, w = (lay(whole_numbers(*shape, dtype=dtype)) for shape in shapes)
        expected = convolved(torch, in_torch(x), in_torch(w), **options)
        assert_same(convolved(rl, x, w, **options), expected)
    assert {job.made for job in native_runs} == set("xwy")


@DTYPES
def test_compiled_convolutions_are_exact(dtype):
    def make_args():
        args = []
        for number, (*shapes, options) in enumerate(CONVOLUTIONS.values()):
            lay = LAYOUTS[number % len(LAYOUTS)]
            x, w = lay(whole_numbers(*shapes[0], dtype=dtype)), whole_numbers(*shapes[1]).to(dtype)
            args.append((x, w, convolved(rl, x, w, **options)[0] % 7 - 3))
        return args

    def convolve_all(*args):
        cases = zip(args, CONVOLUTIONS.values(), strict=True)
        return [convolved(rl, *tensors, **case[-1]) for tensors, case in cases]

    assert_replay_agrees(convolve_all, make_args, rtol=0, atol=0)


def test_what_is_not_finite_reaches_only_its_own_windows(always_native):
    x, w, g = (whole_numbers(*s) for s in [(3, 2, 5, 7), (3, 2, 2, 2), (3, 3, 4, 6)])
    x[1, 0, 0, 0], x[0, 1, 2, -1], g[2, 1, 1, -1] = math.nan, math.inf, math.nan
    expected = convolved(torch, *(in_torch(each.double()) for each in (x, w, g)))
    assert_same(convolved(rl, x, w, g), [each.float() for each in expected])


def pool_inputs(dtype, extreme):
    """Full of ties, and with some windows that hold only `extreme`."""
    values = [whole_numbers(2, 3, *size, dtype=dtype) for size, *_ in POOLS]
    values = [x.masked_fill(rl.rand(x.shape) < rl.rand(x.shape[-1]), extreme) for x in values]
    return [LAYOUTS[number % 3](x) for number, x in enumerate(values)]


def pooled(library, *inputs):
    results = []
    for x, (size, taps, stride, padding, ceil_mode) in zip(inputs, POOLS, strict=True):
        pool = getattr(library.nn.functional, f"max_pool{len(size)}d")
        results += pool(x, taps, stride, padding, ceil_mode=ceil_mode, return_indices=True)
    return results


@DTYPES
def test_pooling_picks_the_first_of_a_tie_and_never_the_padding(always_native, dtype):
    inputs = pool_inputs(dtype, -math.inf)
    assert_same(pooled(rl, *inputs), pooled(torch, *map(in_torch, inputs)))


@DTYPES
def test_pooling_picks_the_nan_that_numpy_picks(always_native, monkeypatch, dtype):
    inputs = pool_inputs(dtype, math.nan)
    actual = pooled(rl, *inputs)
    monkeypatch.setattr(eager.EagerKernel, "__call__", lambda kernel, x: kernel._fallback(x))
    assert_same(actual, pooled(rl, *inputs))


@pytest.mark.parametrize("extreme", [-math.inf, math.nan])
def test_compiled_pooling_picks_what_eager_picks(extreme):
    def pool_all(*inputs):
        return pooled(rl, *inputs)

    assert_replay_agrees(pool_all, lambda: pool_inputs(rl.float32, extreme), rtol=0, atol=0)
