import math

import pytest

import rushlight
import rushlight.nn.functional as F
from rushlight import nn

IN_PLACE = [
    ("ReLU", ()),
    ("ReLU6", ()),
    ("LeakyReLU", (0.2,)),
    ("ELU", (0.7,)),
    ("SELU", ()),
    ("CELU", (0.5,)),
    ("SiLU", ()),
    ("Mish", ()),
    ("Hardtanh", (-0.5, 2.0)),
]
POINTWISE = [
    *IN_PLACE,
    ("GELU", ()),
    ("GELU", ("tanh",)),
    ("Softplus", ()),
    ("Softplus", (2.5, 3.0)),
    ("Softplus", (-2.0,)),
    ("Softsign", ()),
    ("Sigmoid", ()),
    ("LogSigmoid", ()),
    ("Tanh", ()),
    ("PReLU", ()),
]
OTHERS = [("Softmax", (1,)), ("LogSoftmax", (0,)), ("GLU", ()), ("PReLU", (4, 0.1))]


@pytest.mark.parametrize(("name", "settings"), POINTWISE + OTHERS)
def test_values_derivatives_and_repr(agree, derivatives, name, settings):
    def story(library):
        layer = getattr(library.nn, name)(*settings).double()
        x = (4 * library.randn(3, 4, 2, dtype=library.float64)).requires_grad_()
        return repr(layer), derivatives(library, layer(x), [x, *layer.parameters()])

    agree(story)


@pytest.mark.parametrize(("name", "settings"), POINTWISE)
def test_kinks_and_saturation(agree, derivatives, name, settings):
    def story(library):
        x = library.tensor([-800, -30, -0.5, 0, 2, 6, 30, 800.0], requires_grad=True)
        return derivatives(library, getattr(library.nn, name)(*settings)(x), [x], orders=1)

    agree(story)


@pytest.mark.parametrize(("name", "settings"), POINTWISE)
def test_higher_derivatives_vanish_when_saturated(name, settings):
    x = rushlight.tensor([-1e15, -2000, 2000, 1e15], requires_grad=True)
    result = getattr(nn, name)(*settings)(x)
    for order in range(4):
        (result,) = rushlight.autograd.grad((result + 0 * x).sum(), x, create_graph=True)
        assert result.abs().amax().item() < (1e-6 if order else 1.1)


@pytest.mark.parametrize(("name", "settings"), POINTWISE)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_and_nan(agree, name, settings, dtype):
    def story(library):
        x = library.tensor([-3, -0.25, 0.5, 7, math.nan]).to(getattr(library, dtype))
        return getattr(library.nn, name)(*settings).to(x.dtype)(x)

    agree(story)


@pytest.mark.parametrize(("name", "settings"), IN_PLACE)
def test_in_place(agree, derivatives, name, settings):
    def story(library):
        layer = getattr(library.nn, name)(*settings, inplace=True)
        x = library.randn(9, dtype=library.float64, requires_grad=True)
        hidden = 3 * x
        return repr(layer), layer(hidden) is hidden, derivatives(library, hidden, [x], orders=1)

    agree(story)


@pytest.mark.parametrize("inplace", [False, True])
def test_hardsigmoid(agree, derivatives, inplace):
    def story(library):
        x = library.tensor([-4, -3, 0.5, 3, 4], requires_grad=True)
        return derivatives(library, library.nn.Hardsigmoid(inplace)(x * 1), [x], orders=1)

    agree(story)


def test_logsigmoid_has_the_same_curvature_on_both_sides():
    x = rushlight.tensor([-40, 40], dtype=rushlight.float64, requires_grad=True)
    (slope,) = rushlight.autograd.grad(F.logsigmoid(x).sum(), x, create_graph=True)
    (curvature,) = rushlight.autograd.grad(slope.sum(), x)
    assert curvature.tolist() == pytest.approx([-math.exp(-40)] * 2, rel=1e-9, abs=0)


def test_a_setting_that_requires_grad_is_refused():
    alpha = rushlight.tensor(1.0, requires_grad=True)
    with pytest.raises(NotImplementedError, match="settings"):
        F.elu(rushlight.ones(2), alpha).sum().backward()


def test_softmax_without_a_dim_warns(agree):
    def story(library):
        with pytest.warns(UserWarning, match="dim"):
            return [library.nn.Softmax()(library.rand((2,) * ndim)) for ndim in range(5)]

    agree(story)


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.gelu(x, approximate="fast"),
        lambda F, x: F.gelu(x.long()),
        lambda F, x: F.leaky_relu(x.long()),
        lambda F, x: F.silu([1.0]),
        lambda F, x: F.relu(x.numpy()),
        lambda F, x: F.celu(x, 0),
        lambda F, x: F.hardtanh(x, 1, -1),
        lambda F, x: F.prelu(x, x[:, 0]),
        lambda F, x: F.prelu(x, x[0].double()),
        lambda F, x: F.glu(x),
        lambda F, x: F.elu(x.requires_grad_(), inplace=True),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn.functional, library.ones(2, 3)))
