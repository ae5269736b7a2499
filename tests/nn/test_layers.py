import math

import pytest

import rushlight
from rushlight import nn

LAYERS = {
    "linear": (lambda nn: nn.Linear(4, 3), (5, 4)),
    "linear over a vector": (lambda nn: nn.Linear(4, 3, bias=False), (4,)),
    "linear over batches": (lambda nn: nn.Linear(4, 30), (2, 5, 4)),
    "identity": (lambda nn: nn.Identity(3, unused=True), (2,)),
    "flatten": (lambda nn: nn.Flatten(), (2, 3, 4)),
    "unflatten": (lambda nn: nn.Unflatten(1, (2, 3)), (2, 6)),
    "dropout": (lambda nn: nn.Dropout(0.3), (6, 7)),
    "dropout of all": (lambda nn: nn.Dropout(1.0), (3,)),
    "dropout in place": (lambda nn: nn.Dropout(inplace=True), (20,)),
    "layer norm": (lambda nn: nn.LayerNorm(4), (3, 4)),
    "layer norm of matrices": (lambda nn: nn.LayerNorm((3, 4), bias=False), (2, 3, 4)),
    "plain layer norm": (lambda nn: nn.LayerNorm([4], 0.1, elementwise_affine=False), (4,)),
    "batch norm": (lambda nn: nn.BatchNorm1d(3), (5, 3)),
    "batch norm, averaging": (lambda nn: nn.BatchNorm1d(3, momentum=None), (2, 3, 4)),
    "batch norm of images": (lambda nn: nn.BatchNorm2d(3, bias=False), (2, 3, 2, 2)),
    "plain batch norm": (lambda nn: nn.BatchNorm3d(2, 0.1, 0.5, False, False), (1, 2, 2, 1, 3)),
    "max pool": (lambda nn: nn.MaxPool1d(2), (2, 3, 7)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_seeded_layer_in_training_and_evaluation(agree, derivatives, name):
    make, shape = LAYERS[name]

    def story(library):
        layer = make(library.nn)
        results = [repr(layer), {key: value.clone() for key, value in layer.state_dict().items()}]
        for parameter in layer.double().parameters():
            library.nn.init.normal_(parameter)
        for training in (True, True, False):
            x = library.randn(shape, dtype=library.float64, requires_grad=True)
            output = layer.train(training)(x + 1)
            results.append(derivatives(library, output, [x, *layer.parameters()]))
        return results, layer.state_dict()

    agree(story)


@pytest.mark.parametrize("name", ["LayerNorm", "BatchNorm1d"])
def test_half_precision_normalisation_does_not_overflow(agree, name):
    agree(lambda library: getattr(library.nn, name)(4)((library.randn(6, 4) * 1000).half()))


@pytest.mark.parametrize("name", ["LayerNorm", "BatchNorm1d"])
def test_empty_batch_gives_zero_gradients_and_keeps_statistics(agree, name):
    def story(library):
        layer = getattr(library.nn, name)(4)
        layer(library.zeros(0, 4)).sum().backward()
        return layer.state_dict(), layer.weight.grad, layer.bias.grad

    agree(story)


def test_a_refused_batch_is_counted_as_in_pytorch():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(ValueError, match="more than 1 value"):
        layer(rushlight.ones(1, 3))
    assert layer.num_batches_tracked.item() == 1


def test_batch_norm_loads_a_state_dict_without_its_counter():
    layer = nn.BatchNorm1d(3)
    state = {key: value + 1 for key, value in layer.state_dict().items() if value.ndim}
    layer.load_state_dict(state)
    assert (layer.running_var.tolist(), layer.num_batches_tracked.item()) == ([2, 2, 2], 0)


@pytest.mark.parametrize(
    "options",
    [{}, {"padding_idx": -2}, {"max_norm": 1.5, "norm_type": 1.0}, {"scale_grad_by_freq": True}],
    ids=str,
)
def test_embedding(agree, derivatives, options):
    def story(library):
        layer = library.nn.Embedding(5, 4, **options)
        output = layer(library.tensor([[3, 0, 3], [1, 3, 0]]))
        gradients = derivatives(library, output.exp(), [layer.weight], orders=1)
        return repr(layer), gradients, layer(library.tensor(1).int()), layer.weight

    agree(story)


def test_pretrained_embedding_is_frozen_and_keeps_its_padding_row(agree):
    agree(lambda library: library.nn.Embedding.from_pretrained(library.rand(3, 2), True, 1).weight)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("window", [(3,), ((2,), 1), (3, 2, 1), (2, 3, 1), (3, 2, 1, 2)], ids=str)
@pytest.mark.parametrize("length", [7, 8])
def test_max_pool_takes_the_first_of_a_tie(agree, derivatives, window, ceil_mode, length):
    def story(library):
        x = library.randint(3, (4, length)).double().requires_grad_()
        pool = library.nn.MaxPool1d(*window, ceil_mode=ceil_mode, return_indices=True)
        values, positions = pool(x)
        return positions, derivatives(library, values, [x], orders=1)

    agree(story)


@pytest.mark.parametrize("p", [1, 2, 3.5, math.inf])
def test_normalize(agree, derivatives, p):
    def story(library):
        normalize = library.nn.functional.normalize
        x = library.randn(3, 4, dtype=library.float64, requires_grad=True)
        return derivatives(library, normalize(x, p), [x]), normalize(library.zeros(2), p, dim=0)

    agree(story)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, x: nn.Linear(2, 2)(x),
        lambda nn, x: nn.Linear(3, 2)(x.double()),
        lambda nn, x: nn.Linear(3, 2)([1.0, 2.0, 3.0]),
        lambda nn, x: nn.Linear(-1, 2),
        lambda nn, x: nn.Linear(2.0, 2),
        lambda nn, x: nn.functional.linear(x, x, x[:, 0].double()),
        lambda nn, x: nn.Dropout(1.5),
        lambda nn, x: nn.functional.dropout(x, -0.1, training=False),
        lambda nn, x: nn.functional.dropout(x.long()),
        lambda nn, x: nn.Embedding(1, 2)(x.long()),
        lambda nn, x: nn.Embedding(3, 2)(-x.long()),
        lambda nn, x: nn.Embedding(3, 2)(x),
        lambda nn, x: nn.Embedding(3, 2, padding_idx=3),
        lambda nn, x: nn.Embedding.from_pretrained(x[0]),
        lambda nn, x: nn.LayerNorm(2)(x),
        lambda nn, x: nn.LayerNorm(3)(x.double()),
        lambda nn, x: nn.functional.layer_norm(x, (3,), x),
        lambda nn, x: nn.BatchNorm1d(2)(x),
        lambda nn, x: nn.BatchNorm1d(3)(x[:1]),
        lambda nn, x: nn.BatchNorm1d(3)(x.double()),
        lambda nn, x: nn.BatchNorm1d(3, eps=0)(x),
        lambda nn, x: nn.BatchNorm2d(3)(x),
        lambda nn, x: nn.functional.batch_norm(x, None, None),
        lambda nn, x: nn.MaxPool1d(4)(x),
        lambda nn, x: nn.MaxPool1d(2, 0)(x),
        lambda nn, x: nn.MaxPool1d(2, padding=2)(x),
        lambda nn, x: nn.MaxPool1d(2)(x[0]),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn, library.ones(2, 3)))
