import itertools

import numpy as np
import pytest

import rushlight as rl
from tests.compiler.replaying import assert_replay_agrees

EXACT = {"rtol": 0, "atol": 0}


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
@pytest.mark.parametrize("shape", [(2, 16, 200), (3, 67, 33), (17, 19, 18), (1, 129, 47)])
def test_every_order_of_dimensions(dtype, shape):
    def copies(x):
        turned = [x.permute(order) for order in itertools.permutations(range(3))]
        return [each.contiguous() for each in turned], [rl.cat([each, each], 1) for each in turned]

    assert_replay_agrees(copies, lambda: [rl.randn(shape, dtype=dtype)], **EXACT)


@pytest.mark.parametrize("shape", [(300, 301), (17, 5000), (5000, 17), (9, 9000)])
def test_an_eager_copy_of_any_size(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    for _ in range(5):
        assert np.array_equal(rl.tensor(values).T.contiguous().numpy(), values.T)
