"""Inputs at which naive finite differences raise false alarms, or miss a fault."""

import contextlib

import pytest

import rushlight as rl
from rushlight._tools.check.harness import Harness
from rushlight._tools.check.probes import gradient
from rushlight._tools.check.sandbox import Sandbox, clean_state
from rushlight._tools.check.subjects import Subject


def status(forward, slope, x):
    class Custom(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * slope(*ctx.saved_tensors)

    subject = Subject(Custom, [x.clone().requires_grad_()], {})
    with clean_state(), contextlib.closing(Sandbox(subject)) as sandbox:
        return gradient.probe(Harness(subject, sandbox)).status


def spread(count):
    return rl.randn(count, generator=rl.Generator().manual_seed(count))


MEASURABLE = {
    "many sizes": (rl.log, rl.reciprocal, rl.logspace(-12, 6, 19)),
    "an infinite slope": (rl.sqrt, lambda x: 0.5 / x.sqrt(), rl.tensor([0, 1e-10, 1e-6, 1, 4])),
    "fast waves": (lambda x: (1e4 * x).sin(), lambda x: 1e4 * (1e4 * x).cos(), spread(8)),
    "not finite": (rl.exp, rl.exp, rl.tensor([-rl.inf, 0, 1, rl.nan])),
    "one number": (rl.exp, rl.exp, rl.tensor(1.0)),
    "jumps": (rl.frac, rl.ones_like, rl.arange(5.0)),
    "a cone's tip": (rl.norm, lambda x: x / (x.norm() + 1e-6), rl.zeros(4)),
    "a tied maximum": (rl.max, lambda x: (x == x.max()) / (x == x.max()).sum(), rl.ones(4)),
    "a mask of -1e9": (lambda x: x.logsumexp(0), lambda x: x.softmax(0), rl.tensor([-1e9, 0, 1])),
    "a float32 mean": (lambda x: x.float().square().mean(), lambda x: x / 5000, spread(10000)),
    "half": (lambda x: x.half().exp(), lambda x: x.half().exp(), spread(50)),
    "tiny units": (lambda x: 1e-12 * x * x, lambda x: 2e-12 * x, spread(10)),
}
HOPELESS = {
    "the domain's edge": (rl.acos, lambda x: -(1 - x * x).rsqrt(), rl.tensor([0.999999, -1, 1])),
    "huge angles": (rl.sin, rl.cos, 1e6 * spread(8)),
    "a swallowed step": (lambda x: (x.float() + 1e5) - 1e5, rl.ones_like, spread(5)),
    "saturation": (lambda x: x.float().tanh(), lambda x: x.cosh() ** -2, 6 + spread(5)),
    "a rounded constant": (lambda x: x / 3, lambda x: rl.full_like(x, 0.3334), spread(5)),
    "no elements": (rl.exp, rl.exp, rl.zeros(0, 3)),
}


@pytest.mark.parametrize("case", MEASURABLE)
def test_a_right_slope_passes_and_twice_that_does_not(case):
    forward, slope, x = MEASURABLE[case]
    assert status(forward, slope, x) == "ok"
    assert status(forward, lambda x: 2 * slope(x), x) == "fault"


@pytest.mark.parametrize("case", HOPELESS)
def test_what_cannot_be_measured_is_no_fault(case):
    assert status(*HOPELESS[case]) in ("ok", "note", "not checked")


def test_a_formula_that_is_right_only_at_zero():
    assert status(rl.tanh, lambda x: 1 - x.tanh(), rl.zeros(4)) == "fault"
