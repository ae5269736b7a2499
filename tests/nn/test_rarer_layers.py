"""Dropout of channels, bags, distances, and the rarer activations."""

import pytest

import rushlight
from rushlight.nn import functional as F

LAYERS = {
    "Hardshrink": ((), (3, 4)),
    "Softshrink": ((0.3,), (3, 4)),
    "Tanhshrink": ((), (3,)),
    "Hardswish": ((True,), (3, 4)),
    "Threshold": ((0.2, -1.0, True), (3, 4)),
    "RReLU": ((), (3, 4)),
    "Softmin": ((0,), (3, 2)),
    "Softmax2d": ((), (2, 3, 2, 2)),
    "Dropout1d": ((0.4, True), (6, 2)),
    "Dropout2d": ((), (3, 4, 2, 2)),
    "Dropout3d": ((), (2, 4, 1, 2, 2)),
    "AlphaDropout": ((0.3,), (4, 5)),
    "FeatureAlphaDropout": ((0.3,), (3, 4, 2)),
    "Bilinear": ((3, 4, 2), (2, 5, 3), (2, 5, 4)),
    "CosineSimilarity": ((-2,), (2, 1, 4), (3, 4)),
    "PairwiseDistance": ((1.5, 0.1, True), (2, 3), (2, 3)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_seeded_layer_in_training_and_evaluation(agree, derivatives, name):
    settings, *shapes = LAYERS[name]

    def story(library):
        layer = getattr(library.nn, name)(*settings).double()
        results = [repr(layer), layer.state_dict()]
        for training in (True, True, False):
            inputs = [
                library.randn(shape, dtype=library.float64).requires_grad_() for shape in shapes
            ]
            output = layer.train(training)(*(2 * x for x in inputs))
            results.append(derivatives(library, output, [*inputs, *layer.parameters()]))
        return results

    agree(story)


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_random_slopes_follow_vmap(randomness):
    def slopes(x):
        return F.rrelu(x, training=True)

    batched = rushlight.vmap(slopes, randomness=randomness)
    first, second = batched(-rushlight.ones(2, 5)), batched(-rushlight.ones(2, 5))
    assert first[0].equal(first[1]) == (randomness == "same")
    assert not set(first.flatten().tolist()) & set(second.flatten().tolist())


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("has_end", [False, True])
def test_bags_with_padding_ties_and_no_members(agree, derivatives, mode, has_end):
    def story(library):
        layer = library.nn.EmbeddingBag(
            5, 3, 1.5, mode=mode, include_last_offset=has_end, padding_idx=-1
        ).double()
        layer.weight.data[1] = layer.weight.data[2]
        indices, offsets = library.tensor([2, 1, 4, 4, 0, 3, 0]), library.tensor([0, 3, 3, 4, 7])
        factors = library.rand(7).double() if mode == "sum" else None
        output = layer(indices, offsets, factors)
        return repr(layer), derivatives(library, output, [layer.weight], 1), layer.state_dict()

    agree(story)


def test_pretrained_bags_are_frozen(agree):
    def story(library):
        layer = library.nn.EmbeddingBag.from_pretrained(library.randn(4, 2), mode="max")
        return layer(library.tensor([[0, 1], [3, 3]], dtype=library.int32))

    agree(story)


def cell(name, gates, parts=1):
    def arguments(t):
        state = t.randn(2, 3) if parts == 1 else (t.randn(2, 3), t.randn(2, 3))
        return t.randn(2, 4), state, t.randn(3 * gates, 4) / 4, t.randn(3 * gates, 3) / 4

    return name, arguments


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[
            (name, lambda t: (t.ones(3, 4, 2), 0.5, True))
            for name in (
                "dropout",
                "dropout_",
                "feature_dropout",
                "alpha_dropout",
                "feature_alpha_dropout",
            )
        ],
        ("embedding", lambda t: (t.randn(4, 2), t.tensor([3, 0]))),
        (
            "embedding_bag",
            lambda t: (t.randn(4, 2), t.tensor([3, 0, 1]), t.tensor([0, 0, 2]), False, 2),
        ),
        ("cosine_similarity", lambda t: (t.zeros(2, 3), t.randn(2, 3))),
        cell("rnn_tanh_cell", 1),
        cell("rnn_relu_cell", 1),
        cell("gru_cell", 3),
        cell("lstm_cell", 4, 2),
    ],
)
def test_top_level_spellings(agree, name, arguments):
    agree(lambda t: getattr(t, name)(*arguments(t)))


def bag(library, indices, offsets, **options):
    arguments = library.tensor(indices), library.ones(3, 2), offsets and library.tensor(offsets)
    return library.nn.functional.embedding_bag(*arguments, **options)


@pytest.mark.parametrize(
    "story",
    [
        lambda t: bag(t, [0, 1], None),
        lambda t: bag(t, [[0, 1]], [0]),
        lambda t: bag(t, [0, 1], [1]),
        lambda t: bag(t, [0, 1], [0, 3]),
        lambda t: bag(t, [0, 3], [0]),
        lambda t: bag(t, [0, 1], [0], mode="min"),
        lambda t: bag(t, [0, 1], [0], per_sample_weights=t.ones(2)),
        lambda t: t.nn.Dropout2d(1.5),
        lambda t: t.nn.Dropout1d()(t.ones(2)),
        lambda t: t.nn.Softmax2d()(t.ones(2, 2)),
        lambda t: t.nn.Bilinear(2, 3, 1)(t.ones(1, 2), t.ones(4, 3)),
    ],
)
def test_refusals(both_refuse, story):
    both_refuse(story)
