import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same

OPTIONS = {
    "exponential": {"tau": 2.0},
    "gaussian": {"std": 1.5},
    "general_cosine": {"a": [0.4, 0.3, 0.2]},
    "general_hamming": {"alpha": 0.6},
    "kaiser": {"beta": 5.0},
}


@pytest.mark.parametrize("name", torch.signal.windows.__all__)
@pytest.mark.parametrize("sym", [True, False])
def test_values(name, sym):
    for length in (0, 1, 2, 7):
        expected, actual = (
            getattr(t.signal.windows, name)(length, sym=sym, **OPTIONS.get(name, {}))
            for t in LIBRARIES
        )
        assert_same(actual, expected)


def test_a_very_narrow_kaiser_window_does_not_overflow():
    assert rushlight.signal.windows.kaiser(3, beta=1000.0).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("hann", {"dtype": rushlight.int64}, "float32"),
        ("exponential", {"tau": 0}, "tau"),
        ("exponential", {"center": 1}, "center"),
        ("gaussian", {"std": -1}, "std"),
        ("kaiser", {"beta": -1}, "beta"),
        ("general_cosine", {"a": []}, "weight"),
    ],
)
def test_errors(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(rushlight.signal.windows, name)(4, **options)
