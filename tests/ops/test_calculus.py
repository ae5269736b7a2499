"""`gradient` where the samples do not reach."""

import math

import pytest

import rushlight as rl


def test_even_gradient_does_not_use_the_middle_sample():
    assert rl.gradient(rl.tensor([1, math.inf, 3]))[0][1].item() == 1


def test_gradient_needs_a_coordinate_for_each_sample():
    with pytest.raises(RuntimeError, match="3 coordinates"):
        rl.gradient(rl.ones(3), spacing=(rl.arange(2.0),))
