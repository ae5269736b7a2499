import pytest

import rushlight
from rushlight.nn import init

RANDOM = [
    ("uniform_", (-1, 3)),
    ("normal_", (1, 0.5)),
    ("xavier_uniform_", (2,)),
    ("xavier_normal_", ()),
    ("kaiming_uniform_", (0.2,)),
    ("kaiming_normal_", (0, "fan_out", "relu")),
    ("orthogonal_", (2,)),
    ("trunc_normal_", ()),
    ("trunc_normal_", (0, 0.02)),
    ("trunc_normal_", (0, 1, 0, 0.9)),
    ("trunc_normal_", (0, 1, 0, 0.8)),
    ("trunc_normal_", (1, 2, 5, 7)),
]


@pytest.mark.parametrize(("name", "settings"), RANDOM)
@pytest.mark.parametrize("shape", [(3, 2), (4, 3, 5)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_same_seed_gives_the_same_weights(agree, name, settings, shape, dtype):
    def story(library):
        fill = getattr(library.nn.init, name)
        weight = library.empty(shape, dtype=getattr(library, dtype), requires_grad=True)
        private = library.Generator().manual_seed(3)
        other = fill(library.empty_like(weight), *settings, generator=private)
        return fill(weight, *settings) is weight, weight, other, library.rand(1)

    agree(story)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("zeros_", ()), ("ones_", ()), ("constant_", (0.3,)), ("eye_", ()), ("sparse_", (0.3,))],
)
def test_matrix_fills(agree, name, settings):
    def story(library):
        return getattr(library.nn.init, name)(library.rand(5, 3, requires_grad=True), *settings)

    agree(story)


@pytest.mark.parametrize(("name", "settings"), RANDOM)
def test_empty_tensor_is_left_alone(name, settings):
    assert getattr(init, name)(rushlight.empty(0, 0), *settings).shape == (0, 0)


def test_gains(agree):
    names = "linear conv2d conv_transpose1d sigmoid tanh relu leaky_relu selu"
    agree(lambda library: [library.nn.init.calculate_gain(name) for name in names.split()])


@pytest.mark.parametrize(
    "call",
    [
        lambda init, x: init.calculate_gain("gelu"),
        lambda init, x: init.calculate_gain("leaky_relu", "steep"),
        lambda init, x: init.xavier_uniform_(x[0]),
        lambda init, x: init.kaiming_normal_(x, mode="fan"),
        lambda init, x: init.orthogonal_(x[0]),
        lambda init, x: init.eye_(x[0]),
        lambda init, x: init.sparse_(x[0], 0.5),
        lambda init, x: init.trunc_normal_(x, a=1, b=0),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn.init, library.ones(2, 3)))


@pytest.mark.parametrize(("shape", "groups"), [((3, 2, 4), 1), ((4, 3, 3, 2), 2), ((2,) * 5, 2)])
def test_dirac(agree, shape, groups):
    agree(lambda library: library.nn.init.dirac_(library.ones(shape, requires_grad=True), groups))


@pytest.mark.parametrize(("shape", "groups"), [((3, 2), 1), ((3, 2, 2), 2)])
def test_dirac_refuses(both_refuse, shape, groups):
    both_refuse(lambda library: library.nn.init.dirac_(library.ones(shape), groups))


@pytest.mark.parametrize(
    "fill",
    [
        lambda init, x: init.constant(x, 2),
        lambda init, x: init.dirac(x[None]),
        lambda init, x: init.eye(x),
        lambda init, x: init.kaiming_normal(x),
        lambda init, x: init.kaiming_uniform(x),
        lambda init, x: init.normal(x, std=2),
        lambda init, x: init.orthogonal(x),
        lambda init, x: init.sparse(x, 0.5),
        lambda init, x: init.uniform(x),
        lambda init, x: init.xavier_normal(x),
        lambda init, x: init.xavier_uniform(x),
    ],
)
def test_old_spellings_warn(agree, fill):
    def story(library):
        with pytest.warns(FutureWarning, match="deprecated"):
            return fill(library.nn.init, library.zeros(3, 2))

    agree(story)
