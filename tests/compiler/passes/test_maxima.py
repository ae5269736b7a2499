import math

import pytest

import rushlight as rl
from rushlight._compiler.capture.function import compiled_behind
from rushlight.nn import functional as F
from tests.compiler.replaying import assert_sizes_agree

POOLS = {
    "apart": lambda x: F.max_pool2d(x, 2, return_indices=True),
    "overlapping": lambda x: F.max_pool2d(x, 3, 2, return_indices=True),
    "padded": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    "ceiled": lambda x: F.max_pool2d(x, (2, 3), ceil_mode=True, return_indices=True),
    "lines": lambda x: F.max_pool1d(x.flatten(2), 4, 3, return_indices=True),
    "transposed": lambda x: F.max_pool2d(x.mT, (1, 2), return_indices=True),
    "volumes": lambda x: F.max_pool3d(x[:, None], 2, 1, return_indices=True),
}


def with_gradients(pool, activation):
    def function(x, bias):
        values, positions = pool(activation(x + bias[:, None, None]))
        return values.detach(), positions, rl.autograd.grad(values.square().sum(), [x, bias])

    return function


def tied(samples):
    """Few different values, so that most windows have ties, and some have a NaN or only -inf."""
    x = rl.randint(-2, 3, (samples, 3, 7, 10)).double()
    x[0, 0, 1, 2:4], x[1, 1] = math.nan, -math.inf
    return x.requires_grad_(), rl.tensor([0.0, 0.5, -1.0]).double().requires_grad_()


@pytest.mark.parametrize("name", POOLS)
def test_pooling_after_relu_has_eagers_positions_and_gradients(name):
    assert assert_sizes_agree(with_gradients(POOLS[name], rl.relu), tied, [4, 4, 5, 6, 2, 9]) >= 2


@pytest.mark.parametrize(
    "activation", [F.leaky_relu, F.hardtanh, lambda x: x.masked_fill(x.flip(0) > 1, 0), rl.clone]
)
def test_so_it_has_after_other_activations(activation):
    assert assert_sizes_agree(with_gradients(POOLS["apart"], activation), tied, [4] * 4)


def test_nothing_is_gathered_and_the_bias_sums_the_small_array():
    fast = rl.compile(function := with_gradients(POOLS["apart"], rl.relu))
    assert assert_sizes_agree(function, tied, [4] * 4, fast)
    (variant,) = compiled_behind(fast).cache.entries
    labels = [each.label for each in variant.executable.timings()]
    assert not any("gather" in each for each in labels)
    assert [each[each.index("[") :] for each in labels if "sum" in each] == ["[4, 3, 15]"]
