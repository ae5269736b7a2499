"""Base classes, constraints and annotations that libraries build on, against PyTorch."""

import typing

import pytest
import torch

import rushlight
from tests.ops.oracle import assert_same


def own_scheduler(library):
    class Harmonic(library.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [rate / (1 + self.last_epoch) for rate in self.base_lrs]

    x = library.ones(2, requires_grad=True)
    optimizer = library.optim.SGD([x], lr=0.5)
    scheduler = Harmonic(optimizer)
    for _ in range(3):
        x.grad = library.ones(2)
        optimizer.step()
        scheduler.step()
    return x, scheduler.get_last_lr()


def function_context(library):
    seen = []

    class Double(library.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            seen.append(isinstance(ctx, library.autograd.function.FunctionCtx))
            return 2 * x

    return Double.apply(library.ones(2)), seen


def constraints(library):
    known = library.distributions.constraints
    matrices = library.tensor(
        [[[2.0, 1], [1, 2]], [[1, 2], [2, 1]], [[1, 0], [3, 2]], [[1, 0], [float("nan"), -1]]]
    )
    return (
        known.positive_definite.check(matrices[:2]),
        known.lower_cholesky.check(matrices),
        known.real_vector.check(matrices),
    )


def transforms(library):
    distributions, x = library.distributions, library.tensor([[0.5, -1.0], [2.0, -0.25]])
    sigmoid, cholesky = distributions.SigmoidTransform(), distributions.LowerCholeskyTransform()
    return (
        distributions.AbsTransform()(x),
        sigmoid(x),
        sigmoid.log_abs_det_jacobian(x, sigmoid(x)),
        cholesky(x),
        cholesky.inv(cholesky(x)),
    )


def multivariate_normal(library):
    covariance = library.tensor([[2.0, 0.5], [0.5, 1.0]])
    family = library.distributions.multivariate_normal.MultivariateNormal
    return family(library.zeros(2), covariance).log_prob(library.tensor([1.0, -1.0]))


@pytest.mark.parametrize(
    "run", [own_scheduler, function_context, constraints, transforms, multivariate_normal]
)
def test_same_as_pytorch(run):
    assert_same(run(rushlight), run(torch))


def test_parameters_annotation_can_be_evaluated():
    def make(parameters: "rushlight.optim.optimizer.ParamsT | None"): ...

    assert type(None) in typing.get_args(typing.get_type_hints(make)["parameters"])


def test_profiler_util_has_the_types_of_a_profile():
    types, x = rushlight.autograd.profiler_util, rushlight.ones(2)
    with rushlight.profiler.profile() as profile:
        x.sin().sin()
    events = profile.key_averages()
    assert isinstance(events, types.EventList)
    assert [(type(each), each.count) for each in events] == [(types.FunctionEvent, 2)]
