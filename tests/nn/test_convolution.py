"""Convolution and pooling layers, against PyTorch."""

import math

import pytest

import rushlight
from rushlight._primitives import convolution

LAYERS = {
    "plain": (lambda nn: nn.Conv1d(2, 3, 2), (2, 2, 5)),
    "grouped": (lambda nn: nn.Conv2d(4, 2, (2, 3), 2, (1, 0), (2, 1), 2, False), (2, 4, 5, 4)),
    "volume": (lambda nn: nn.Conv3d(1, 2, 2, padding="same"), (1, 2, 3, 2)),
    "reflect": (lambda nn: nn.Conv2d(1, 2, 3, padding=(2, 1), padding_mode="reflect"), (1, 3, 4)),
    "replicate": (lambda nn: nn.Conv1d(1, 2, 4, 1, "same", padding_mode="replicate"), (2, 1, 3)),
    "circular": (lambda nn: nn.Conv1d(1, 2, 2, padding=3, padding_mode="circular"), (2, 1, 3)),
    "transposed": (lambda nn: nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, 2), (2, 2, 3)),
    "transposed image": (lambda nn: nn.ConvTranspose2d(2, 1, 2, dilation=2), (2, 3, 2)),
    "transposed volume": (lambda nn: nn.ConvTranspose3d(1, 1, 2, 2, bias=False), (1, 1, 2, 1, 2)),
    "pool of images": (lambda nn: nn.MaxPool2d((3, 2), 2, 1, ceil_mode=True), (2, 2, 6, 5)),
    "pool of volumes": (lambda nn: nn.MaxPool3d(2, dilation=(1, 2, 1)), (2, 2, 5, 4)),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", LAYERS)
def test_seeded_layer(agree, derivatives, name):
    make, shape = LAYERS[name]

    def story(library):
        layer = make(library.nn)
        results = [repr(layer), {key: value.clone() for key, value in layer.state_dict().items()}]
        for parameter in layer.double().parameters():
            library.nn.init.normal_(parameter)
        x = library.randn(shape, dtype=library.float64, requires_grad=True)
        return results, derivatives(library, layer(x).sin(), [x, *layer.parameters()])

    agree(story)


def test_samples_are_taken_a_few_at_a_time(agree, derivatives, monkeypatch):
    monkeypatch.setattr(convolution, "_COPIED_AT_ONCE", 2 * 2 * 3 * 4)

    def story(library):
        x, w = (
            library.randint(9, (n, 2, size)).double().requires_grad_()
            for n, size in [(5, 6), (3, 3)]
        )
        return derivatives(library, library.nn.functional.conv1d(x, w), [x, w])

    agree(story)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_accumulates_in_single(dtype):
    x = rushlight.ones(1, 1, 4096, dtype=getattr(rushlight, dtype))
    result = rushlight.nn.functional.conv1d(x, x)
    assert (result.dtype, result.item()) == (x.dtype, 4096)


@pytest.mark.parametrize("size", [(5, 6), (1, 1, 6, 5)])
def test_output_size_of_a_transpose(agree, size):
    agree(lambda t: t.nn.ConvTranspose2d(1, 1, 3, 2)(t.ones(1, 1, 2, 2), output_size=size))


def test_window_that_holds_only_padding():
    x = rushlight.ones(1, 1, requires_grad=True)
    result = rushlight.nn.functional.max_pool1d(x, 2, 1, padding=1, dilation=2)
    result.sum().backward()
    assert (result.item(), x.grad.item()) == (-math.inf, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, x: nn.Conv1d(3, 2, 1)(x),
        lambda nn, x: nn.Conv1d(2, 2, 5)(x),
        lambda nn, x: nn.Conv1d(2, 2, 1)(x.double()),
        lambda nn, x: nn.Conv1d(2, 2, 1)(x[..., :0]),
        lambda nn, x: nn.Conv3d(2, 2, 1)(x),
        lambda nn, x: nn.Conv1d(2, 3, 1, groups=2),
        lambda nn, x: nn.Conv1d(2, 2, 1, stride=0)(x),
        lambda nn, x: nn.Conv1d(2, 2, 1, padding=-1)(x),
        lambda nn, x: nn.Conv1d(2, 2, 1, padding="full"),
        lambda nn, x: nn.Conv1d(2, 2, 1, 2, "same"),
        lambda nn, x: nn.Conv1d(2, 2, 1, padding_mode="edge"),
        lambda nn, x: nn.Conv1d(2, 2, 1, padding=4, padding_mode="reflect")(x),
        lambda nn, x: nn.ConvTranspose1d(2, 2, 1, padding_mode="reflect"),
        lambda nn, x: nn.ConvTranspose1d(2, 2, 1, output_padding=1)(x),
        lambda nn, x: nn.ConvTranspose1d(2, 2, 1, padding=3)(x),
        lambda nn, x: nn.ConvTranspose1d(2, 2, 1, 2)(x, output_size=[9]),
        lambda nn, x: nn.functional.conv1d(x, x, x[0, 0]),
        lambda nn, x: nn.functional.conv1d(x, x, stride=2, padding="same"),
        lambda nn, x: nn.functional.conv1d(x, x, groups=0),
        lambda nn, x: nn.functional.conv2d(x[None], x[None, :1], stride=(1, 1, 1)),
        lambda nn, x: nn.MaxPool2d(3)(x),
        lambda nn, x: nn.MaxPool2d((1, 1, 1))(x),
        lambda nn, x: nn.MaxPool3d(1)(x),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn, library.ones(1, 2, 4)))
