"""What the table of samples cannot hold: edges, and derivatives that PyTorch lacks."""

import math
import operator
import subprocess
import sys

import pytest
import torch

import rushlight
from rushlight import special
from rushlight.autograd import gradcheck, gradgradcheck
from tests.ops.oracle import LIBRARIES, assert_same

INF, NAN = math.inf, math.nan
POLYNOMIALS = [name for name in special.__all__ if "polynomial" in name]
BESSELS = [name for name in special.__all__ if "bessel" in name] + ["airy_ai"]
OF_ONE = """
    digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammaln i0e i1e log1p log_ndtr logit ndtr
    ndtri psi round sinc
""".split()  # noqa: SIM905


def double(values, library=rushlight, requires_grad=False):
    return library.tensor(values, dtype=library.float64, requires_grad=requires_grad)


def check_derivatives(function, values):
    x = double(values, requires_grad=True)
    assert gradcheck(function, (x,), check_forward_ad=True)
    assert gradgradcheck(function, (x,))


def test_names_are_pytorchs():
    assert sorted(special.__all__) == sorted(torch.special.__all__)


def test_importing_does_not_load_scipy():
    code = "import sys, rushlight.special, rushlight.signal; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", OF_ONE)
def test_values_at_the_edges(name):
    values = [-INF, -2.5, -1, -0.0, 0, 0.3, 1, 40.5, INF, NAN]
    expected, actual = (getattr(t.special, name)(double(values, t)) for t in LIBRARIES)
    assert_same(actual, expected)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("i0", ()),
        ("multigammaln", (2,)),
        ("softmax", (0,)),
        ("log_softmax", (0,)),
        ("logsumexp", (0,)),
    ],
)
def test_other_names(name, arguments):
    expected, actual = (getattr(t.special, name)(double([1, 2], t), *arguments) for t in LIBRARIES)
    assert_same(actual, expected)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "gammainc", "gammaincc"])
def test_pairs_at_the_edges(name):
    first, second = [[0], [0.5], [3]], [-2, -1, 0, 2, INF, NAN]
    expected, actual = (
        getattr(t.special, name)(double(first, t), double(second, t)) for t in LIBRARIES
    )
    assert_same(actual, expected)


@pytest.mark.parametrize("n", [0, 1, 2, 3])
def test_polygamma_below_zero(n):
    expected, actual = (t.special.polygamma(n, double([-7.3, -0.4], t)) for t in LIBRARIES)
    assert_same(actual, expected, tolerance=1e-7)


@pytest.mark.parametrize("name", BESSELS)
def test_bessel_derivatives(name):
    check_derivatives(getattr(special, name), [0.3, 1.7, 9.0])


@pytest.mark.parametrize(
    "name", ["sinc", "i0", "i1", "bessel_j0", "bessel_j1", "spherical_bessel_j0"]
)
def test_derivatives_around_zero(name):
    check_derivatives(getattr(special, name), [-1.2, 0, 1e-9])


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials(name):
    points, degrees = [[-1], [-0.4], [0], [0.7], [1], [1.5]], [-1, 0, 1, 2.7, 5]
    expected, actual = (
        getattr(t.special, name)(double(points, t), double(degrees, t)) for t in LIBRARIES
    )
    assert_same(actual, expected)
    function = getattr(special, name)
    assert_same(function(double(points), 5), expected[:, -1:], strides=False)
    check_derivatives(lambda x: function(x, double(degrees)), points[:3])


@pytest.mark.parametrize("name", ["igamma", "igammac", "special.zeta"])
def test_only_the_second_argument_has_a_derivative(name):
    function = operator.attrgetter(name)(rushlight)
    check_derivatives(lambda x: function(double([1.5, 3]), x), [0.4, 2])
    with pytest.raises(NotImplementedError, match="first argument"):
        function(double([2], requires_grad=True), double([1])).backward()


def test_zero_weight_has_no_slope_at_the_pole_unless_it_can_move():
    for function, pole in [(special.xlogy, 0), (special.xlog1py, -1)]:
        x, y = double([0], requires_grad=True), double([pole], requires_grad=True)
        by_x, by_y = rushlight.autograd.grad(function(x, y), (x, y))
        assert by_x.item() == 0 and by_y.isnan().item()
        for constant in (0, x.long()):
            assert rushlight.autograd.grad(function(constant, y), y)[0].item() == 0


def test_a_subclass_sees_the_public_call():
    class Spy(rushlight.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    x = rushlight.ones(1).as_subclass(Spy)
    assert rushlight.special.ndtr(x) is rushlight.special.ndtr
