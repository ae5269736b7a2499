"""Pointwise operators at the edges of their range."""

import math

import pytest
import torch

import rushlight
from tests.ops.oracle import assert_same

INF = math.inf


def test_frexp_and_ldexp_are_exact_over_the_whole_range():
    x = rushlight.tensor([1e-45, -3e-39, 0, 0.75, 3.4e38, INF])
    parts = x.frexp()
    assert_same(parts, torch.tensor(x.tolist()).frexp())
    assert rushlight.ldexp(parts.mantissa, parts.exponent).tolist() == x.tolist()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "floor_divide"])
@pytest.mark.parametrize("numbers", [(7, 2), (7, 1.5), (7.5, 2)])
def test_arithmetic_on_two_numbers(name, numbers):
    assert_same(getattr(rushlight, name)(*numbers), getattr(torch, name)(*numbers))


@pytest.mark.parametrize(
    "call",
    [
        lambda t, x: t.polygamma(-1, x),
        lambda t, x: t.polygamma(x, 1),
        lambda t, x: t.mvlgamma(x, 0),
        lambda t, x: t.gcd(x, x),
        lambda t, x: t.frac(x.long()),
        lambda t, x: t.frexp(x.long()),
        lambda t, x: t.heaviside(x, x.double()),
        lambda t, x: t.polar(x, x.double()),
        lambda t, x: t.deg2rad(x.cfloat()),
        lambda t, x: t.signbit(x, out=x),
        lambda t, x: t.positive(x.bool()),
        lambda t, x: t.logcumsumexp(x.long(), 0),
        lambda t, x: t.special.spherical_bessel_j0(x.cfloat()),
        lambda t, x: t.lt(2, x),
        lambda t, x: t.clamp_min(2, x),
        lambda t, x: x.masked_fill(x > 0, t.tensor(1j)),
        lambda t, x: x.float_power_(2),
    ],
)
def test_bad_calls_raise_as_in_pytorch(call):
    with pytest.raises((RuntimeError, TypeError)) as expected:
        call(torch, torch.ones(2))
    with pytest.raises(TypeError if expected.type is TypeError else RuntimeError):
        call(rushlight, rushlight.ones(2))


def test_powers_of_zero_have_a_second_derivative():
    x = rushlight.zeros(4, requires_grad=True)
    (slope,) = rushlight.autograd.grad((x ** rushlight.arange(4.0)).sum(), x, create_graph=True)
    assert rushlight.autograd.grad(slope.sum(), x)[0].tolist() == [0, 0, 2, 0]


def test_a_zero_exponent_has_a_mixed_second_derivative():
    x, y = (rushlight.tensor(v, dtype=rushlight.float64, requires_grad=True) for v in (2, 0))
    assert rushlight.autograd.gradgradcheck(rushlight.pow, (x, y))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nextafter_takes_one_step_in_its_own_dtype(dtype):
    def steps(t):
        x = t.tensor([1.0, 0.0, -2.0, math.inf, 3.0], dtype=getattr(t, dtype))
        return x.nextafter(x.new_tensor(3.0)).tolist()

    assert steps(rushlight) == steps(torch)
