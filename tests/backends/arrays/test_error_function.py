import subprocess
import sys

import numpy as np
import pytest
from scipy import special

from rushlight._backends.arrays import error_function

FUNCTIONS = pytest.mark.parametrize(
    ("ours", "exact"),
    [
        (error_function.erf, special.erf),
        (error_function.erfc, special.erfc),
        (error_function.normal_cdf, special.ndtr),
    ],
    ids=["erf", "erfc", "normal_cdf"],
)


@FUNCTIONS
def test_values_are_within_three_units_in_the_last_place_in_the_tails_too(ours, exact):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([rng.uniform(0, 16, 200_000), 10 ** rng.uniform(-44, 2, 100_000)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    expected = exact(x.astype(np.float64))
    units = np.abs(ours(x) - expected) / np.spacing(np.abs(expected).astype(np.float32))
    assert units.max() <= 3


@FUNCTIONS
def test_special_values_are_exact(ours, exact):
    x = np.array([0.0, -0.0, np.inf, -np.inf, 3e38, -3e38, np.nan, -np.nan], np.float32)
    result, expected = ours(x), exact(x)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(result[:-2]), np.signbit(expected[:-2]))


@FUNCTIONS
def test_a_value_does_not_depend_on_the_array_around_it(ours, exact):
    x = np.random.default_rng(0).standard_normal((300, 200), np.float32)
    whole = ours(x)
    for key in (np.s_[::2, 1::3], np.s_[5, 7, ...], np.s_[:0]):
        np.testing.assert_array_equal(ours(x[key]), whole[key], strict=True)
    np.testing.assert_array_equal(ours(x.T), whole.T)


def test_float32_gelu_and_its_gradient_need_no_scipy():
    code = (
        "import sys, rushlight; x = rushlight.ones(3, requires_grad=True); "
        "(rushlight.nn.functional.gelu(x) + x.erf() + x.erfc()).sum().backward(); "
        "assert 'scipy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
