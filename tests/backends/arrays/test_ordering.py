import numpy as np
import pytest

from rushlight._backends.arrays.ordering import first_in_order

RANDOM = np.random.default_rng(0)
SPECIAL = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1.5, 2])
VALUES = {
    "floats": RANDOM.normal(size=(60, 50)).astype(np.float32),
    "special": RANDOM.choice(SPECIAL, (60, 50)),
    "few integers": RANDOM.integers(-9, 9, (60, 50)),
    "extreme integers": RANDOM.choice(np.int32([-(2**31), 2**31 - 1, 5]), (60, 50)),
    "truths": RANDOM.random((60, 50)) < 0.5,
}


@pytest.mark.parametrize("x", VALUES.values(), ids=VALUES)
@pytest.mark.parametrize("count", [3, 20, 60])
def test_it_is_a_stable_sort(x, count):
    ascending = np.argsort(x, 0, kind="stable")
    descending = 59 - np.argsort(x[::-1], 0, kind="stable")[::-1]
    np.testing.assert_array_equal(first_in_order(x, count, 0, False), ascending[:count])
    np.testing.assert_array_equal(first_in_order(x, count, 0, True), descending[:count])
