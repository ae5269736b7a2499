"""Custom Functions under every nesting of the transforms, against plain operators."""

import functools
import itertools

import pytest

import rushlight
from rushlight.autograd import forward_ad, gradgradcheck
from rushlight.func import grad, jvp, vmap
from rushlight.testing import assert_close
from tests.func.custom_functions import (
    POINT,
    WEIGHTS,
    Identity,
    InNumpy,
    InPlace,
    InPlaceWithNewTangent,
    InputAndMore,
    Recomputes,
    SavesApart,
    SavesInput,
    SavesOutput,
    SeveralOutputs,
    TakesContext,
    Unmaterialized,
    View,
    written,
)


def combined(sine, cosine, floor, position):
    return sine * cosine + floor * position


def several(scale, x, y):
    return combined(*SeveralOutputs.forward(scale, x, y))


CASES = {
    "saves input": (SavesInput.apply, rushlight.sin),
    "saves output": (SavesOutput.apply, rushlight.exp),
    "takes ctx": (lambda x: TakesContext.apply(x, 4), lambda x: x.relu() ** 4),
    "several outputs": (
        lambda x: combined(*SeveralOutputs.apply(2, x, x.cos())),
        lambda x: several(2, x, x.cos()),
    ),
    "one input twice": (
        lambda x: combined(*SeveralOutputs.apply(2, x, x)),
        lambda x: several(2, x, x),
    ),
    "constant input": (
        lambda x: combined(*SeveralOutputs.apply(2, WEIGHTS, x)),
        lambda x: several(2, WEIGHTS, x),
    ),
    "broadcast input": (
        lambda x: combined(*SeveralOutputs.apply(2, x, x[0])),
        lambda x: several(2, x, x[0]),
    ),
    "unused output": (lambda x: SeveralOutputs.apply(2, x, x)[0], lambda x: (x * x).sin() * 2),
    "in place": (functools.partial(written, InPlace.apply, None), rushlight.exp),
    "in place, new tangent": (
        functools.partial(written, InPlaceWithNewTangent.apply, None),
        rushlight.exp,
    ),
    "in place on a view": (
        functools.partial(written, InPlace.apply, slice(1, 3)),
        lambda x: rushlight.cat([x[:1], x[1:].exp()]),
    ),
    "in place on a clone": (lambda x: InPlace.apply(x.clone()) * x, lambda x: x.exp() * x),
    "identity": (lambda x: Identity.apply(x) * x, lambda x: x * x),
    "view": (lambda x: View.apply(x).sum() * x, lambda x: x[1:].sum() * x),
    "returns an input": (
        lambda x: rushlight.mul(*InputAndMore.apply(x, x.cos())),
        lambda x: x * x * x.cos(),
    ),
    "returns a constant": (
        lambda x: rushlight.mul(*InputAndMore.apply(WEIGHTS, x)),
        lambda x: WEIGHTS**2 * x,
    ),
    "own vmap": (
        lambda x: InNumpy.apply(InNumpy.apply(x, x.cos()), WEIGHTS),
        lambda x: x * x.cos() * WEIGHTS,
    ),
    "unmaterialized": (lambda x: Unmaterialized.apply(x, WEIGHTS)[0], lambda x: x * WEIGHTS),
    "saves apart": (lambda x: SavesApart.apply(WEIGHTS, x), lambda x: (x * WEIGHTS).exp()),
    "recomputes": (Recomputes.apply, lambda x: x.softmax(0)),
}


# Each transform turns a function from 3 numbers to 3 numbers into another such function.


def by_grad(f):
    return grad(lambda x: (f(x).sin() * WEIGHTS).sum())


def by_jvp(f):
    return lambda x: rushlight.add(*jvp(f, (x,), (x.cos(),)))


def by_vmap(f):
    return lambda x: vmap(f, 1)(rushlight.stack([x, x.flip(0) / 2], 1)).prod(0)


def by_jacrev(f):
    return lambda x: rushlight.func.jacrev(f)(x) @ WEIGHTS


def by_jacfwd(f):
    return lambda x: rushlight.func.jacfwd(f)(x) @ WEIGHTS


def by_backward(f):
    def gradient(x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        return rushlight.autograd.grad((f(x).sin() * WEIGHTS).sum(), x, create_graph=True)[0]

    return gradient


def by_duals(f):
    def pushed(x):
        with forward_ad.dual_level():
            return rushlight.add(*forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))))

    return pushed


TRANSFORMS = [by_grad, by_jvp, by_vmap, by_backward, by_duals, by_jacrev, by_jacfwd]
NESTINGS = [
    nesting
    for depth, count in ((1, 7), (2, 7), (3, 4))
    for nesting in itertools.product(TRANSFORMS[:count], repeat=depth)
    # A sample cannot start to require grad.
    if (by_vmap, by_backward) not in itertools.pairwise(nesting)
]
EQUIVALENT = {by_backward: by_grad, by_duals: by_jvp, by_jacfwd: by_jacrev}


def nested(nesting, function):
    innermost = lambda x: function(x).sin()
    return functools.reduce(lambda f, transform: transform(f), reversed(nesting), innermost)(POINT)


@pytest.mark.parametrize("case", CASES)
def test_every_nesting_agrees_with_plain_operators(case):
    custom, plain = CASES[case]
    expected = functools.cache(lambda nesting: nested(nesting, plain))
    for nesting in NESTINGS:
        wanted = expected(tuple(EQUIVALENT.get(each, each) for each in nesting))
        names = [each.__name__ for each in nesting]
        assert_close({str(names): nested(nesting, custom)}, {str(names): wanted})


@pytest.mark.parametrize("case", CASES)
def test_second_derivatives_agree_with_finite_differences(case):
    x, function = POINT.clone().requires_grad_(), CASES[case][0]
    assert gradgradcheck(
        function, x, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True
    )
