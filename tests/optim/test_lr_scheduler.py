import copy
import pickle

import numpy as np
import pytest
import torch

import rushlight

# PyTorch warns about the order of calls, and about an explicit epoch.
pytestmark = pytest.mark.filterwarnings("ignore:The epoch parameter", "ignore:.*optimizer.step")


class Decay:
    def __init__(self):
        self.rate = 0.9

    def __call__(self, epoch):
        return self.rate**epoch


SIMPLE = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda e: 1 / (e + 1), Decay()], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda e: 1 - e / 50, **k),
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multistep": lambda s, o, **k: s.MultiStepLR(o, [0, 6, 2, 6, 9], 0.5, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.25, 6, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.2, 0.9, 8, **k),
    "linear to zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 8, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 9, 2.0, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 4, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 7, eta_min=0.01, **k),
    "longer restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, 2, **k),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, [0.1, 0.2], 3, **k),
    "halving": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.1, 2, 3, "triangular2", **k),
    "shrinking": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.1, 3, mode="exp_range", gamma=0.9, **k),
    "scaled": lambda s, o, **k: s.CyclicLR(o, 0, 1, 2, scale_fn=Decay(), cycle_momentum=False, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [0.5, 1.0], 20, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(
        o, 0.5, epochs=4, steps_per_epoch=5, anneal_strategy="linear", three_phase=True, **k
    ),
}
ALL = SIMPLE | {
    "sequential": lambda s, o: s.SequentialLR(
        o,
        [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 6), s.ConstantLR(o, 0.5, 2), s.StepLR(o, 2)],
        [3, 8, 12],
    ),
    "warm restarts": lambda s, o: s.SequentialLR(
        o, [s.LambdaLR(o, lambda e: e / 4), s.CosineAnnealingWarmRestarts(o, 3, 2)], [4]
    ),
    "chained": lambda s, o: s.ChainedScheduler(
        [s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9), s.CosineAnnealingLR(o, 30)]
    ),
    "chain first": lambda s, o: s.SequentialLR(
        o, [s.ChainedScheduler([s.LinearLR(o), s.StepLR(o, 3, 0.9)]), s.StepLR(o, 2)], [7]
    ),
}


def optimizer_of(lib, kind="SGD", lr=0.1):
    groups = [{"params": lib.ones(1)}, {"params": lib.ones(1), "lr": 0.3}]
    return getattr(lib.optim, kind)(groups, lr=lr)


def start(lib, name, *arguments):
    return ALL[name](lib.optim.lr_scheduler, optimizer_of(lib, *arguments))


def settings(scheduler):
    groups = scheduler.optimizer.param_groups
    rates = [float(group["lr"]) for group in groups]
    assert [float(rate) for rate in scheduler.get_last_lr()] == rates
    return rates + [g["betas"][0] if "betas" in g else g["momentum"] for g in groups]


def follow(scheduler, steps):
    seen = [settings(scheduler)]
    for _ in range(steps):
        scheduler.step()
        seen.append(settings(scheduler))
    return seen


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_schedule_matches_pytorch(name, kind):
    assert_same(follow(start(rushlight, name, kind), 20), follow(start(torch, name, kind), 20))


@pytest.mark.parametrize("name", SIMPLE)
@pytest.mark.parametrize("done", [4, 5])
def test_resuming_by_last_epoch_matches_pytorch(name, done):
    def resumed(lib):
        first = start(lib, name)
        follow(first, done)
        return follow(SIMPLE[name](lib.optim.lr_scheduler, first.optimizer, last_epoch=done), 3)

    assert_same(resumed(rushlight), resumed(torch))


@pytest.mark.parametrize("name", SIMPLE)
def test_explicit_epochs_match_pytorch(name):
    def jumped(lib):
        scheduler, seen = start(lib, name), []
        for epoch in (5, 2, 13, None, 0, 6.5 if "restarts" in name else 6):
            scheduler.step(epoch)
            seen.append(settings(scheduler))
        return seen

    assert_same(jumped(rushlight), jumped(torch))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("source", "target"), [(rushlight, rushlight), (rushlight, torch), (torch, rushlight)]
)
def test_state_dict_resumes_in_either_library(name, source, target):
    first, second = start(source, name), start(target, name)
    follow(first, 5)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert_same(follow(second, 10), follow(first, 10))


@pytest.mark.parametrize("name", ALL)
def test_rate_that_is_a_tensor_is_updated_in_place(name):
    lr = rushlight.tensor(0.1, dtype=rushlight.float64)
    scheduler = start(rushlight, name, "SGD", lr)
    assert_same(follow(scheduler, 14), follow(start(rushlight, name), 14))
    assert scheduler.optimizer.param_groups[0]["lr"] is lr


def test_scheduler_leaves_no_mark_on_the_optimizer_and_can_be_copied():
    scheduler = start(rushlight, "sequential")
    assert vars(scheduler.optimizer).keys() == vars(optimizer_of(rushlight)).keys()
    assert follow(copy.deepcopy(scheduler), 9) == follow(scheduler, 9)


def test_combined_schedules_nest_in_any_position():
    s, o = rushlight.optim.lr_scheduler, optimizer_of(rushlight, lr=1)
    inner = s.SequentialLR(o, [s.ConstantLR(o, 0.25), s.ExponentialLR(o, 0.5)], [2])
    chain = s.ChainedScheduler([s.ExponentialLR(o, 0.5), s.ConstantLR(o, 0.5, 2)])
    outer = s.SequentialLR(o, [s.ConstantLR(o, 0.125), inner, chain], [1, 5])
    rates = [row[0] for row in follow(outer, 7)]
    assert rates == [0.125, 0.25, 0.25, 1, 0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "max", "cooldown": 2},
        {"threshold": 0.3, "min_lr": [0.02, 0.001]},
        {"threshold": 0.3, "threshold_mode": "abs", "eps": 0.01},
        {"mode": "max", "threshold": 0.2, "threshold_mode": "abs"},
    ],
    ids=str,
)
def test_plateau_matches_pytorch(options):
    def watched(lib):
        optimizer, seen = optimizer_of(lib), []
        scheduler = lib.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=0.5, patience=1, **options
        )
        for metric in [3, 2.9, 2.8, 2, 2.5, 4, np.nan, 4.1, 4.2, 1, 1, 1, 0.9, 5, 5, 5, 5]:
            scheduler.step(lib.tensor(metric))
            seen.append(settings(scheduler))
        return seen, scheduler.state_dict()

    assert watched(rushlight) == watched(torch)


@pytest.mark.parametrize("lib", [rushlight, torch])
def test_subclass_defines_get_lr(lib):
    class Warmup(lib.optim.lr_scheduler._LRScheduler):
        def get_lr(self):
            return [base * self._step_count / 4 for base in self.base_lrs]

    assert [row[0] for row in follow(Warmup(optimizer_of(lib, lr=1)), 2)] == [0.25, 0.5, 0.75]


def test_get_lr_outside_a_step_points_to_get_last_lr():
    with pytest.warns(UserWarning, match="get_last_lr"):
        start(rushlight, "exponential").get_lr()


@pytest.mark.parametrize("lib", [rushlight, torch])
@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda s, o: s.StepLR(o.param_groups, 2)),
        (KeyError, lambda s, o: s.StepLR(o, 2, last_epoch=3)),
        (ValueError, lambda s, o: s.LambdaLR(o, [abs])),
        (ValueError, lambda s, o: s.ConstantLR(o, 2)),
        (ValueError, lambda s, o: s.LinearLR(o, 0)),
        (ValueError, lambda s, o: s.CosineAnnealingWarmRestarts(o, 0)),
        (ValueError, lambda s, o: s.CyclicLR(o, 0, 1, mode="square")),
        (ValueError, lambda s, o: s.OneCycleLR(o, 1.0)),
        (ValueError, lambda s, o: follow(s.OneCycleLR(o, 1.0, 10), 11)),
        (ValueError, lambda s, o: s.ReduceLROnPlateau(o, factor=1)),
        (ValueError, lambda s, o: s.SequentialLR(o, [s.ConstantLR(o)], [2])),
        (ValueError, lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)])),
        (ValueError, lambda s, o: s.ChainedScheduler([s.ConstantLR(o)], copy.deepcopy(o))),
    ],
)
def test_misuse(lib, error, misuse):
    with pytest.raises(error):
        misuse(lib.optim.lr_scheduler, optimizer_of(lib))
