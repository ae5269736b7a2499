"""In-place methods, list operators and types that programs use, by name, against PyTorch."""

import pytest
import torch

import rushlight
from tests.ops.oracle import assert_same

X = [[0.5, -0.25, 0.75], [-0.625, 0.125, 0.375]]
Y = [[0.5, 0.125, -2.0], [3.0, -1.5, 0.25]]

METHODS = {
    "addcdiv_": lambda x, y: x.addcdiv_(y + 1, y, value=0.5),
    "bitwise_and_": lambda x, y: x.bitwise_and_((y * 8).int()),
    "bitwise_not_": lambda x, y: x.bitwise_not_(),
    "cumsum_": lambda x, y: x.cumsum_(1),
    "divide_": lambda x, y: x.divide_(y, rounding_mode="floor"),
    "erfinv_": lambda x, y: x.erfinv_(),
    "fmod_": lambda x, y: x.fmod_(y),
    "ge_": lambda x, y: x.ge_(y),
    "logical_not_": lambda x, y: x.relu_().logical_not_(),
    "logical_or_": lambda x, y: x.relu_().logical_or_(y > 1),
    "ne_": lambda x, y: x.ne_(y),
    "renorm_": lambda x, y: x.renorm_(2, 0, 0.8),
    "scatter_add_": lambda x, y: x.scatter_add_(1, (y > 0).long(), y),
    "sgn_": lambda x, y: x.sgn_(),
    "sign_": lambda x, y: x.sign_(),
    "tril_": lambda x, y: x.tril_(-1),
    "triu_": lambda x, y: x.triu_(1),
    "true_divide_": lambda x, y: x.true_divide_(y),
}


@pytest.mark.parametrize("name", METHODS)
def test_method_writes_and_returns_its_tensor(name):
    def run(library):
        x = library.tensor(X)
        if name.startswith("bitwise"):
            x = (x * 8).int()
        assert METHODS[name](x, library.tensor(Y)) is x
        return x

    assert_same(run(rushlight), run(torch))


# The arguments after the first list, from a second list.
LIST_OPERATORS = {
    "_foreach_abs": lambda ys: (),
    "_foreach_abs_": lambda ys: (),
    "_foreach_addcdiv": lambda ys: ([y + 1 for y in ys], ys, 0.5),
    "_foreach_addcdiv_": lambda ys: ([y + 1 for y in ys], ys, [0.5, -2]),
    "_foreach_addcmul_": lambda ys: ([y + 1 for y in ys], ys, 0.5),
    "_foreach_clamp_max_": lambda ys: (0.25,),
    "_foreach_clamp_min": lambda ys: ([0.25, 0.5],),
    "_foreach_clamp_min_": lambda ys: (ys,),
    "_foreach_copy_": lambda ys: (ys,),
    "_foreach_div": lambda ys: (ys,),
    "_foreach_div_": lambda ys: ([2, -4],),
    "_foreach_lerp_": lambda ys: (ys, 0.25),
    "_foreach_maximum": lambda ys: (0.25,),
    "_foreach_maximum_": lambda ys: (ys,),
    "_foreach_minimum_": lambda ys: (ys,),
    "_foreach_neg": lambda ys: (),
    "_foreach_norm": lambda ys: (1,),
    "_foreach_pow_": lambda ys: (3,),
    "_foreach_reciprocal": lambda ys: (),
    "_foreach_reciprocal_": lambda ys: (),
    "_foreach_rsqrt": lambda ys: (),
    "_foreach_rsqrt_": lambda ys: (),
    "_foreach_sigmoid_": lambda ys: (),
    "_foreach_sign": lambda ys: (),
    "_foreach_sign_": lambda ys: (),
    "_foreach_sqrt_": lambda ys: (),
    "_foreach_sub": lambda ys: (ys,),
    "_foreach_sub_": lambda ys: (ys[0][0],),
    "_foreach_zero_": lambda ys: (),
}


@pytest.mark.parametrize("name", LIST_OPERATORS)
def test_list_operator(name):
    def run(library):
        xs, ys = ([library.tensor(row) for row in rows] for rows in (X, Y))
        result = getattr(library, name)(xs, *LIST_OPERATORS[name](ys))
        return xs if name.endswith("_") else [*result, *xs]

    assert_same(run(rushlight), run(torch))


CALLS = {
    "BoolTensor": lambda t: t.BoolTensor([1, 0]),
    "HalfTensor": lambda t: t.HalfTensor(X),
    "ShortTensor": lambda t: t.ShortTensor([[1, -2]]),
    "iinfo": lambda t: [
        (info.bits, info.min, info.max) for info in map(t.iinfo, (t.uint8, t.int16, t.int64))
    ],
    "preserve_format": lambda t: t.tensor(X).T.clone(memory_format=t.preserve_format),
    "channels_last_3d": lambda t: (
        t.arange(48.0).view(2, 3, 2, 2, 2).contiguous(memory_format=t.channels_last_3d)
    ),
    "chebyshev_polynomial_t": lambda t: t.special.chebyshev_polynomial_t(t.tensor(Y), 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    assert_same(CALLS[name](rushlight), CALLS[name](torch))
