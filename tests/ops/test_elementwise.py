"""Element-wise operators and scans at the edges of their range."""

import math

import pytest
import torch

import rushlight
from tests.ops.oracle import LIBRARIES, assert_same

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


def test_logcumsumexp_gives_masked_elements_no_gradient():
    x = rushlight.tensor([-INF, -INF, 0, -INF, 0], requires_grad=True)
    x.logcumsumexp(0)[2:].sum().backward()
    assert x.grad.tolist() == pytest.approx([0, 0, 2.5, 0, 0.5])


def test_complex_logcumsumexp_follows_pytorchs_branch():
    values = [complex(0.3 * k * (-1) ** k, 9 - 2.6 * k) for k in range(11)]
    expected, actual = (t.tensor(values, dtype=t.complex128).logcumsumexp(0) for t in LIBRARIES)
    assert_same(actual, expected)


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
