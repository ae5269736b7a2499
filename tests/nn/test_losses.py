import math

import pytest

import rushlight
import rushlight.nn.functional as F

REDUCTIONS = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def uniform(library, *shape):
    return library.rand(shape, dtype=library.float64)


ELEMENTWISE = {
    "mse": lambda nn, w, **k: nn.MSELoss(**k),
    "l1": lambda nn, w, **k: nn.L1Loss(**k),
    "smooth l1": lambda nn, w, **k: nn.SmoothL1Loss(beta=0.3, **k),
    "smooth l1 without a knee": lambda nn, w, **k: nn.SmoothL1Loss(beta=0, **k),
    "huber": lambda nn, w, **k: nn.HuberLoss(delta=0.3, **k),
    "bce": lambda nn, w, **k: nn.BCELoss(**k),
    "weighted bce": lambda nn, w, **k: nn.BCELoss(w, **k),
    "logits": lambda nn, w, **k: nn.BCEWithLogitsLoss(**k),
    "weighted logits": lambda nn, w, **k: nn.BCEWithLogitsLoss(w, pos_weight=3 * w, **k),
    "probabilities": lambda nn, w, **k: nn.CrossEntropyLoss(**k),
    "smoothed probabilities": lambda nn, w, **k: nn.CrossEntropyLoss(w, label_smoothing=0.2, **k),
}


@REDUCTIONS
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_target_of_the_same_shape(agree, derivatives, name, reduction):
    def story(library):
        loss = ELEMENTWISE[name](library.nn, uniform(library, 4), reduction=reduction)
        x, target = (uniform(library, 3, 4).requires_grad_() for _ in range(2))
        return (
            (repr(loss), loss.state_dict()),
            derivatives(library, loss(x, target), [x, target], orders=1),
            derivatives(library, loss(x, target.detach()), [x]),
        )

    agree(story)


@REDUCTIONS
@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "huber_loss"])
def test_weight_for_each_element(agree, name, reduction):
    def story(library):
        x, target, weight = uniform(library, 3, 5)
        return getattr(library.nn.functional, name)(x, target, weight=weight, reduction=reduction)

    agree(story)


@pytest.mark.filterwarnings("ignore:.*batchmean")
@pytest.mark.parametrize("reduction", ["mean", "batchmean", "sum", "none"])
@pytest.mark.parametrize("log_target", [False, True])
def test_kl_div(agree, derivatives, reduction, log_target):
    def story(library):
        x, target = uniform(library, 3, 4).requires_grad_(), uniform(library, 3, 4)
        target[0, 0] = 0
        loss = library.nn.KLDivLoss(reduction=reduction, log_target=log_target)
        return derivatives(library, loss(x, target), [x])

    agree(story)


@REDUCTIONS
@pytest.mark.parametrize("shape", [(4,), (6, 4), (3, 4, 2), (2, 4, 3, 2), (0, 4)], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("smoothing", [None, 0.0, 0.3])
def test_class_labels(agree, derivatives, reduction, shape, weighted, smoothing):
    def story(library):
        x = uniform(library, *shape).requires_grad_()
        labels = library.randint(4, shape[:1] + shape[2:]) if x.ndim > 1 else library.tensor(2)
        weight = uniform(library, 4) if weighted else None
        options = {"ignore_index": 1, "reduction": reduction}
        if smoothing is None:
            loss = library.nn.NLLLoss(weight, **options)
        else:
            loss = library.nn.CrossEntropyLoss(weight, label_smoothing=smoothing, **options)
        return derivatives(library, loss(x, labels), [x])

    agree(story)


AWKWARD = {
    "masked logit": ([[0, -math.inf, 0]], lambda F, x, t: F.cross_entropy(x, t([0]))),
    "all ignored": ([[1.0, 2.0]], lambda F, x, t: F.cross_entropy(x, t([-100]))),
    "ignored infinity": (
        [[-math.inf, 0], [-1, -2]],
        lambda F, x, t: F.nll_loss(x, t([-100, 1]), t([2.0, 3.0])),
    ),
    "certain": ([0, 1, 0, 1.0], lambda F, x, t: F.binary_cross_entropy(x, t([0, 1, 1, 0.0]))),
    "large logits": (
        [-800, 0, 0, 800.0],
        lambda F, x, t: F.binary_cross_entropy_with_logits(x, t([1, 0, 1, 0.0])),
    ),
    "knees": ([-1, 0, 1, 1e30], lambda F, x, t: F.smooth_l1_loss(x, t([0.0] * 4))),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_points(agree, case):
    def story(library):
        values, loss_of = AWKWARD[case]
        x = library.tensor(values, requires_grad=True)
        loss = loss_of(library.nn.functional, x, library.tensor)
        loss.backward()
        return loss, x.grad

    agree(story)


def test_half_precision_mean_does_not_overflow():
    logits, labels = rushlight.zeros(100_000, 3).half(), rushlight.zeros(100_000).long()
    loss = F.cross_entropy(logits, labels)
    assert (loss.dtype, loss.item()) == (rushlight.float16, pytest.approx(math.log(3), rel=1e-3))


def test_one_hot(agree):
    def story(library):
        labels = library.tensor([[2, 0], [1, 2]])
        one_hot = library.nn.functional.one_hot
        return one_hot(labels), one_hot(labels, 5), one_hot(labels[0, 0]), one_hot(labels[:0], 2)

    agree(story)


def test_broadcasting_and_old_arguments_warn(agree):
    def story(library):
        x = library.rand(3, 1)
        with pytest.warns(UserWarning, match="broadcast"):
            loss = library.nn.functional.mse_loss(x, x[:, 0])
        with pytest.warns(UserWarning, match="reduction"):
            return loss, [library.nn.L1Loss(*old).reduction for old in [(False,), (True, False)]]

    agree(story)


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x, t: F.mse_loss(x, x, reduction="median"),
        lambda F, x, t: F.mse_loss(x, x, weight=x[0]),
        lambda F, x, t: F.smooth_l1_loss(x, x, beta=-1),
        lambda F, x, t: F.huber_loss(x, x, delta=0),
        lambda F, x, t: F.binary_cross_entropy(x * 2, x),
        lambda F, x, t: F.binary_cross_entropy(x, -x),
        lambda F, x, t: F.binary_cross_entropy(x * math.nan, x),
        lambda F, x, t: F.binary_cross_entropy(x, x[0]),
        lambda F, x, t: F.binary_cross_entropy(x, x.double()),
        lambda F, x, t: F.binary_cross_entropy(x, x, x.expand(2, 2, 3)),
        lambda F, x, t: F.binary_cross_entropy_with_logits(x, x[0]),
        lambda F, x, t: F.binary_cross_entropy_with_logits(x, x.long()),
        lambda F, x, t: F.cross_entropy(x, t([0, 3])),
        lambda F, x, t: F.cross_entropy(x, t([0, -1])),
        lambda F, x, t: F.cross_entropy(x, t([0, 1, 2])),
        lambda F, x, t: F.cross_entropy(x, t([[0], [1]])),
        lambda F, x, t: F.cross_entropy(x, t([0.0, 1.0])),
        lambda F, x, t: F.cross_entropy(x, t([0, 1]).int()),
        lambda F, x, t: F.cross_entropy(x, t([0, 1]), t([1.0, 1.0])),
        lambda F, x, t: F.cross_entropy(x, t([0, 1]), label_smoothing=1.5),
        lambda F, x, t: F.cross_entropy(x, t([0, 1]), reduction="median"),
        lambda F, x, t: F.cross_entropy(x, x.long()),
        lambda F, x, t: F.cross_entropy(x, x, ignore_index=0),
        lambda F, x, t: F.nll_loss(x[0, 0], t(0)),
        lambda F, x, t: F.one_hot(x),
        lambda F, x, t: F.one_hot(t([-1])),
        lambda F, x, t: F.one_hot(t([3]), 3),
        lambda F, x, t: F.one_hot(t([3])[:0]),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn.functional, library.ones(2, 3), library.tensor))
