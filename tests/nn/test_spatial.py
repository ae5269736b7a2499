"""Padding, pooling, resizing and sampling layers, against PyTorch."""

import itertools
import math

import pytest

import rushlight
from rushlight._primitives import resampling

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHAPES = {1: (2, 4, 5), 2: (2, 4, 6, 4), 3: (1, 2, 4, 5, 4)}
OF_EVERY_RANK = {
    "ConstantPad": (1, 2.5),
    "ZeroPad": (1,),
    "ReflectionPad": (2,),
    "ReplicationPad": (1,),
    "CircularPad": (2,),
    "AvgPool": (3, 2, 1, True, False),
    "LPPool": (2, 2),
    "AdaptiveAvgPool": (3,),
    "AdaptiveMaxPool": (3,),
}
LAYERS = [(f"{kind}{n}d", args, n) for kind, args in OF_EVERY_RANK.items() for n in SHAPES] + [
    ("FractionalMaxPool2d", (2, None, 0.6), 2),
    ("FractionalMaxPool3d", (1, 3), 3),
    ("Upsample", (None, 1.5, "linear"), 1),
    ("Upsample", (None, (0.7, 2, 1), "area"), 3),
    ("UpsamplingNearest2d", (7,), 2),
    ("UpsamplingBilinear2d", (None, 2), 2),
    ("Unfold", (2, 2, 1), 2),
    ("Fold", ((2, 6), 2), 1),
    ("PixelShuffle", (2,), 2),
    ("PixelUnshuffle", (2,), 2),
    ("ChannelShuffle", (2,), 2),
]


def settings(layer):
    return {key: value for key, value in sorted(vars(layer).items()) if key[0] != "_"}


@pytest.mark.parametrize(("name", "arguments", "rank"), LAYERS)
def test_layer(agree, derivatives, name, arguments, rank):
    def story(library):
        layer = getattr(library.nn, name)(*arguments)
        x = library.randn(SHAPES[rank], dtype=library.float64, requires_grad=True)
        return repr(layer), settings(layer), derivatives(library, layer(x).sin(), [x])

    agree(story)


@pytest.mark.parametrize("rank", SHAPES)
def test_unpooling_puts_the_largest_values_back(agree, rank):
    def story(library):
        x = library.rand(SHAPES[rank])
        pooled = getattr(library.nn, f"MaxPool{rank}d")(2, return_indices=True)(x)
        unpool = getattr(library.nn, f"MaxUnpool{rank}d")(2)
        return repr(unpool), unpool(*pooled, output_size=x.size())

    agree(story)


RESIZINGS = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "area"},
    {"mode": "lanczos", "antialias": True},
    *(
        {"mode": mode, "align_corners": aligned, "antialias": antialias}
        for mode in ("bilinear", "bicubic")
        for aligned, antialias in itertools.product((False, True), repeat=2)
    ),
]


@pytest.mark.parametrize("options", RESIZINGS, ids=str)
def test_interpolation(agree, options):
    def story(library):
        x, resize = library.rand(1, 2, 9, 14).double(), library.nn.functional.interpolate
        sizes = [(1, 1), (4, 14), (20, 5), (9, 28)]
        factors = itertools.product([(0.3, 1.7), (2.05, 0.5)], [None, True])
        return [resize(x, size, **options) for size in sizes] + [
            resize(x, None, factor, recompute_scale_factor=anew, **options)
            for factor, anew in factors
        ]

    agree(story)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_bytes_are_resized_to_within_rounding(mode):
    torch = pytest.importorskip("torch")
    x = torch.randint(256, (1, 3, 8, 9), generator=torch.manual_seed(0), dtype=torch.uint8)
    expected = torch.nn.functional.interpolate(x, (13, 5), mode=mode)
    actual = rushlight.nn.functional.interpolate(rushlight.tensor(x.numpy()), (13, 5), mode=mode)
    assert actual.dtype is rushlight.uint8
    assert (torch.tensor(actual.tolist()) - expected).abs().max() <= 1


def test_infinity_stays_in_its_own_windows(agree):
    def story(library):
        x = library.ones(1, 1, 4, 6, requires_grad=True)
        spoiled = library.ones(1, 1, 4, 6)
        spoiled[..., 0, 0] = math.inf
        pooled = library.nn.functional.avg_pool2d(x * spoiled, 2)
        return pooled, library.autograd.grad(pooled, x, spoiled[..., :2, :3])

    agree(story)


def test_maps_too_sparse_for_a_matrix(agree, derivatives):
    length = 4 * resampling._SPARSEST_DENSE

    def story(library):
        x, F = library.rand(2, 1, length).double().requires_grad_(), library.nn.functional
        output = F.interpolate(F.avg_pool1d(x, 2, 3), scale_factor=3, mode="linear")
        return derivatives(library, output, [x], orders=1)

    agree(story)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [False, True])
def test_grid_sample(agree, derivatives, mode, padding_mode, aligned):
    def story(library):
        F = library.nn.functional
        x = library.rand(2, 2, 3, 4).double().requires_grad_()
        theta = (library.rand(2, 2, 3).double() * 4 - 2).requires_grad_()
        grid = F.affine_grid(theta, (2, 2, 4, 5), aligned)
        output = F.grid_sample(x, grid, mode, padding_mode, aligned)
        return derivatives(library, output, [x, theta], orders=1)

    agree(story)


def test_points_outside_ignore_an_infinite_image():
    image, grid = rushlight.full((1, 1, 2, 2), math.inf), rushlight.full((1, 1, 1, 2), 1e30)
    assert rushlight.nn.functional.grid_sample(image, grid).item() == 0


def test_power_average_of_zeros_has_a_zero_gradient(agree):
    def story(library):
        x = library.tensor([[0.0, 0, 1, 2]], requires_grad=True)
        return library.autograd.grad(library.nn.functional.lp_pool1d(x, 2, 2).sum(), x)

    agree(story)


@pytest.mark.parametrize("p", [math.inf, -math.inf, 1, 3, -2])
def test_power_average_of_signed_values(agree, p):
    agree(lambda t: t.nn.functional.lp_pool1d(t.tensor([[-1.0, 3, 2, 5, -1, 4]]), p, 2))


def test_results_are_never_the_input():
    x, F = rushlight.ones(1, 1, 2, 2), rushlight.nn.functional
    for result in (F.pad(x, (0, 0)), F.pad(x, (0, -1)), F.interpolate(x, 2, mode="bilinear")):
        assert result.data_ptr() != x.data_ptr()


def test_gradients_of_convolutions(agree):
    def story(library):
        results = []
        for rank, shape in SHAPES.items():
            x, w = library.rand(shape), library.rand(2, shape[1] // 2, *[2] * rank)
            g = getattr(library.nn.functional, f"conv{rank}d")(x, w, None, 2, 1, 1, 2)
            to_input, to_weight = (
                getattr(library.nn.grad, f"conv{rank}d_{role}") for role in ("input", "weight")
            )
            results += [to_input(shape, w, g, 2, 1, 1, 2), to_weight(x, w.shape, g, 2, 1, 1, 2)]
        return results

    agree(story)


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.pad(x, (1,)),
        lambda F, x: F.pad(x, (1, 1) * 5),
        lambda F, x: F.pad(x, (-3, -2)),
        lambda F, x: F.pad(x, (1, 1), "edge"),
        lambda F, x: F.pad(x, (1, 1), "reflect"),
        lambda F, x: F.pad(x, (4, 0, 0, 0), "reflect"),
        lambda F, x: F.pad(x, (5, 0, 0, 0), "circular"),
        lambda F, x: F.pad(x, (1, 1, 1, 1), "replicate", 2),
        lambda F, x: F.pad(x, (0.5, 1)),
        lambda F, x: F.avg_pool2d(x, 5),
        lambda F, x: F.avg_pool2d(x, 2, 0),
        lambda F, x: F.avg_pool2d(x, 2, divisor_override=0),
        lambda F, x: F.lp_pool2d(x, 0, 2),
        lambda F, x: F.adaptive_avg_pool2d(x, (1, 2, 3)),
        lambda F, x: F.adaptive_max_pool2d(x[0, 0], (2, 2)),
        lambda F, x: F.fractional_max_pool2d(x, 2),
        lambda F, x: F.fractional_max_pool2d(x, 2, 4),
        lambda F, x: F.fractional_max_pool2d(x, 2, 1, _random_samples=x[0]),
        lambda F, x: F.max_unpool2d(x, x, 2),
        lambda F, x: F.max_unpool2d(x, x.long() * 99, 2),
        lambda F, x: F.max_unpool2d(x, x.long(), 2, output_size=(6, 10)),
        lambda F, x: F.unfold(x, 4),
        lambda F, x: F.fold(x[0], (3, 3), 2),
        lambda F, x: F.pixel_shuffle(x, 2),
        lambda F, x: F.pixel_unshuffle(x, 2),
        lambda F, x: F.channel_shuffle(x, 3),
        lambda F, x: F.interpolate(x),
        lambda F, x: F.interpolate(x, 2, 2.0),
        lambda F, x: F.interpolate(x, (2, 2, 2)),
        lambda F, x: F.interpolate(x, 2.5),
        lambda F, x: F.interpolate(x, 0),
        lambda F, x: F.interpolate(x, 2, align_corners=True),
        lambda F, x: F.interpolate(x, 2, antialias=True),
        lambda F, x: F.interpolate(x, 2, mode="linear"),
        lambda F, x: F.interpolate(x, 2, mode="cubic"),
        lambda F, x: F.interpolate(x, 2, mode="lanczos"),
        lambda F, x: F.interpolate(x, 2, recompute_scale_factor=True),
        lambda F, x: F.interpolate(x.long(), 2, mode="bilinear"),
        lambda F, x: F.grid_sample(x, x),
        lambda F, x: F.grid_sample(x, x[..., :2], "cubic"),
        lambda F, x: F.grid_sample(x, x[..., :2].double()),
        lambda F, x: F.affine_grid(x[0], (2, 1, 2, 2)),
        lambda F, x: F.affine_grid(x[0], (2, 1, 2)),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn.functional, library.ones(1, 2, 3, 4)))


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, x: nn.FractionalMaxPool2d(2),
        lambda nn, x: nn.FractionalMaxPool2d(2, output_ratio=1.5),
        lambda nn, x: nn.CircularPad1d(1)(x),
        lambda nn, x: nn.grad.conv2d_input((1, 2, 9, 9), x, x),
        lambda nn, x: nn.grad.conv2d_weight(x, (2, 2, 2, 2), x),
    ],
)
def test_bad_layers(both_refuse, call):
    both_refuse(lambda library: call(library.nn, library.ones(1, 2, 3, 4)))
