import math

import pytest
import torch

import rushlight as rl
from rushlight import distributions as D
from tests.distributions.cases import CASES, Maker, gradients
from tests.ops.oracle import assert_same

PAIRS = [
    (p.__name__, q.__name__)
    for p, q in torch.distributions.kl._KL_REGISTRY
    if p.__name__ in CASES and p.__name__ != "TransformedDistribution"
]
PAIRS += [(p, "Uniform wide") for p in ("Beta", "Uniform")] + [("Uniform wide", "Exponential")]
PAIRS += [("Chi2", "Gamma"), ("LogNormal", "LogNormal"), ("Wishart single", "Wishart single")]


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_pair(p, q):
    makers = Maker(rl), Maker(torch)
    results = [maker.D.kl_divergence(maker(p), maker(q)) for maker in makers]
    assert_same(*results, strides=False, tolerance=1e-7)
    # For a family without a formula of its own, PyTorch has no gradient for p.
    if results[1].isfinite().all() and p != "Wishart single":
        assert_same(*map(gradients, makers, results), strides=False, tolerance=1e-6)


def test_impossible_outcomes():
    p, q = (D.Categorical(logits=rl.tensor([0, x, 1.0])) for x in (-math.inf, 0))
    assert D.kl_divergence(p, q).isfinite() and D.kl_divergence(q, p) == math.inf
    assert D.kl_divergence(D.Bernoulli(0.0), D.Bernoulli(0.0)) == 0
    assert D.kl_divergence(D.Bernoulli(0.5), D.Bernoulli(1.0)) == math.inf


def test_the_most_specific_formula_wins():
    class Left(D.Normal): ...

    class Right(D.Normal): ...

    p, q = Left(0, 1), Right(1, 1)
    assert D.kl_divergence(p, q) == 0.5
    D.register_kl(Left, D.Normal)(lambda p, q: "left")
    assert D.kl.kl_divergence(p, q) == "left"
    D.kl.register_kl(D.Normal, Right)(lambda p, q: "right")
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Left, Right\)"):
        D.kl_divergence(p, q)
    with pytest.raises(NotImplementedError, match="Left and Cauchy"):
        D.kl_divergence(p, D.Cauchy(0, 1))
    with pytest.raises(TypeError, match="classes"):
        D.register_kl(1, Left)
