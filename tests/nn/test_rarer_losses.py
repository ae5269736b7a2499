"""Margins, likelihoods, alignments and the losses that own a layer."""

import math

import pytest

import rushlight
from rushlight import nn
from rushlight.nn import functional as F

SIGNS = [1, -1, -1]
# The settings, the shapes of the real arguments, and the integer target if there is one.
LOSSES = {
    "SoftMarginLoss": ({}, [(3,)], SIGNS),
    "HingeEmbeddingLoss": ({"margin": 2.0}, [(3,)], SIGNS),
    "MarginRankingLoss": ({"margin": 0.5}, [(3,), (3,)], SIGNS),
    "CosineEmbeddingLoss": ({"margin": 0.1}, [(3, 4), (3, 4)], SIGNS),
    "MultiMarginLoss": ({"p": 2, "margin": 0.5}, [(3, 4)], [0, 3, 1]),
    "MultiLabelMarginLoss": ({}, [(2, 3)], [[0, 2, -1], [-1, 0, 0]]),
    "MultiLabelSoftMarginLoss": ({}, [(2, 3), (2, 3)], None),
    "TripletMarginLoss": ({"p": 3, "swap": True}, [(3, 4)] * 3, None),
    "TripletMarginWithDistanceLoss": ({"margin": 2.0}, [(3, 4)] * 3, None),
    "PoissonNLLLoss": ({"log_input": False, "full": True}, [(3,)], [0, 1, 4]),
    "GaussianNLLLoss": ({"eps": 0.5}, [(2, 3), (2, 3), (2, 1)], None),
    "NLLLoss2d": ({}, [(1, 3, 1, 2)], [[[2, 0]]]),
    "LinearCrossEntropyLoss": (
        {"in_features": 3, "num_classes": 4, "out_features": (2,), "bias": True},
        [(2, 3)],
        [[0, 3], [1, 1]],
    ),
}


@pytest.mark.filterwarnings("ignore:`NLLLoss2d`")
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("name", LOSSES)
def test_loss_module(agree, derivatives, name, reduction):
    settings, shapes, target = LOSSES[name]

    def story(library):
        loss = getattr(library.nn, name)(**settings, reduction=reduction).double()
        inputs = [library.rand(shape).double().requires_grad_() for shape in shapes]
        output = loss(*inputs, *([] if target is None else [library.tensor(target)]))
        gradients = derivatives(library, output, [*inputs, *loss.parameters()], 1)
        return repr(loss), loss.state_dict(), gradients

    agree(story)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_ctc_with_repeats_and_empty_and_impossible_targets(
    agree, derivatives, reduction, is_joined
):
    def story(library):
        logits = library.randn(10, 4, 3, dtype=library.float64, requires_grad=True)
        rows = [0, 0, 2, 2, 2, 2, 0] if is_joined else [[0, 0, 2], [9, 9, 9], [2, 2, 2], [0, 9, 9]]
        loss = library.nn.CTCLoss(1, reduction, zero_infinity=True)
        lengths = library.tensor([3, 0, 3, 1])
        output = loss(
            logits.log_softmax(2), library.tensor(rows), library.tensor([10, 5, 4, 1]), lengths
        )
        return derivatives(library, output, [logits], 1)

    agree(story)


def test_ctc_has_true_derivatives_of_two_orders():
    def loss(scores):
        return F.ctc_loss(scores, rushlight.tensor([1, 1]), [4], [2])

    scores = rushlight.linspace(-2, 0, 8, dtype=rushlight.float64).view(4, 2).requires_grad_()
    assert rushlight.autograd.gradcheck(loss, [scores])
    assert rushlight.autograd.gradgradcheck(loss, [scores])


def test_ctc_with_certain_frames():
    scores = rushlight.tensor([[0.0, 1.0], [1.0, 0.0]]).log().requires_grad_()
    certain = F.ctc_loss(scores, rushlight.tensor([1]), [2], [1])
    certain.backward()
    assert (certain.item(), scores.grad.tolist()) == (0, [[0, -1], [-1, 0]])
    assert F.ctc_loss(scores, rushlight.tensor([1, 1, 1]), [2], [3]).item() == math.inf


def test_adaptive_softmax(agree, derivatives):
    def story(library):
        layer = library.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 6], 2.0, True).double()
        layer.reset_parameters()
        x = library.randn(4, 8, dtype=library.float64, requires_grad=True)
        result = layer(x, library.tensor([0, 9, 3, 5]))
        gradients = derivatives(library, result.loss, [x, *layer.parameters()])
        others = layer.log_prob(x), layer.predict(4 * x), tuple(layer(x[0], library.tensor(7)))
        return repr(layer), layer.state_dict(), result.output, gradients, others

    agree(story)


def test_numbers_of_reductions():
    assert [F._Reduction.get_enum(name) for name in ("none", "mean", "sum")] == [0, 1, 2]
    assert F._Reduction.legacy_get_enum(False, None, emit_warning=False) == 2


def test_chunking_is_refused():
    with pytest.raises(NotImplementedError, match="options=None"):
        nn.LinearCrossEntropyLoss(2, 3, options=object())


def ctc(library, targets, *arguments):
    return library.nn.functional.ctc_loss(
        library.zeros(3, 1, 2), library.tensor(targets), *arguments
    )


@pytest.mark.parametrize(
    "story",
    [
        lambda t: ctc(t, [[1]], [4], [1]),
        lambda t: ctc(t, [[1]], [3], [2]),
        lambda t: ctc(t, [1, 1], [3], [1]),
        lambda t: ctc(t, [[1]], [3, 3], [1]),
        lambda t: ctc(t, [[1]], [3], [1], 2),
        lambda t: t.nn.MultiMarginLoss(3),
        lambda t: t.nn.MultiMarginLoss()(t.ones(1, 2), t.tensor([2])),
        lambda t: t.nn.TripletMarginLoss(0),
        lambda t: t.nn.GaussianNLLLoss()(t.ones(2), t.ones(2), -t.ones(2)),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 3]),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3])(t.ones(1, 8), t.tensor([10])),
        lambda t: t.nn.functional._Reduction.get_enum("max"),
    ],
)
def test_refusals(both_refuse, story):
    both_refuse(story)


def test_an_impossible_target_has_no_invented_gradient(agree):
    def story(library):
        scores = library.randn(3, 2, 3, requires_grad=True)
        targets = library.tensor([[1, 1], [1, 2]])
        loss = library.nn.functional.ctc_loss(scores.log_softmax(2), targets, [2, 3], [2, 2])
        return loss, library.autograd.grad(loss, scores)

    agree(story)
