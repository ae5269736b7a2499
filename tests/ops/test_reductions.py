"""Scans at the edges of their range."""

import math

import pytest

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same


def test_logcumsumexp_gives_masked_elements_no_gradient():
    x = rushlight.tensor([-math.inf, -math.inf, 0, -math.inf, 0], requires_grad=True)
    x.logcumsumexp(0)[2:].sum().backward()
    assert x.grad.tolist() == pytest.approx([0, 0, 2.5, 0, 0.5])


def test_complex_logcumsumexp_follows_pytorchs_branch():
    values = [complex(0.3 * k * (-1) ** k, 9 - 2.6 * k) for k in range(11)]
    expected, actual = (t.tensor(values, dtype=t.complex128).logcumsumexp(0) for t in LIBRARIES)
    assert_same(actual, expected)
