"""Validation, subclassing and compiling."""

import math
from typing import ClassVar

import pytest

import rushlight as rl
from rushlight import distributions as D
from rushlight.distributions import constraints
from rushlight.distributions.utils import (
    broadcast_all,
    clamp_probs,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)

MISUSES = {
    "scale of Normal": lambda: D.Normal(0, rl.tensor([1.0, -1.0])),
    "loc of Normal": lambda: D.Normal(math.nan, 1),
    "low of Uniform": lambda: D.Uniform(1, 0),
    "probs of Geometric": lambda: D.Geometric(0.0),
    "concentration0 of Beta": lambda: D.Beta(1, 0),
    "covariance_matrix": lambda: D.MultivariateNormal(rl.zeros(2), -rl.eye(2)),
    "exactly one": lambda: D.MultivariateNormal(rl.zeros(2)),
    "df of Wishart": lambda: D.Wishart(1, rl.eye(3)),
    "either probs or logits": lambda: D.Bernoulli(0.5, 0.0),
    "tensors or numbers": lambda: D.Normal([0.0], 1),
    "support of Categorical": lambda: D.Categorical(rl.ones(3)).log_prob(rl.tensor(3)),
    "must be a tensor": lambda: D.Normal(0, 1).log_prob(0.5),
    "does not fit": lambda: D.Normal(rl.zeros(3), 1).log_prob(rl.zeros(2)),
    "event_shape": lambda: D.Dirichlet(rl.ones(3)).log_prob(rl.ones(1)),
    "scale of Laplace": lambda: rl.vmap(lambda x: D.Laplace(0, x).mean)(rl.tensor([1.0, 0.0])),
}


@pytest.mark.parametrize("words", MISUSES)
def test_misuse(words):
    with pytest.raises(ValueError, match=words):
        MISUSES[words]()


def test_validation_can_be_turned_off():
    assert D.Normal(0, -1, validate_args=False).log_prob(0.5).isnan()
    D.Distribution.set_default_validate_args(False)
    try:
        assert D.Normal(0, -1).scale == -1
    finally:
        D.Distribution.set_default_validate_args(True)


def test_masked_logits_keep_gradients_finite():
    scores = rl.tensor([0.3, 0.0, 1.0], requires_grad=True)
    policy = D.Categorical(logits=scores.masked_fill(rl.tensor([False, True, False]), -math.inf))
    (policy.entropy() + policy.log_prob(policy.sample((50,))).sum()).backward()
    assert scores.grad.isfinite().all()


def test_probabilities_and_logits():
    probs = rl.tensor([0.0, 0.25, 1.0])
    assert rl.allclose(logits_to_probs(probs_to_logits(probs, True), True), clamp_probs(probs))


class Ramp(D.Distribution):
    arg_constraints: ClassVar = {"end": constraints.positive, "slope": constraints.positive}

    def __init__(self, end):
        (self.end,) = broadcast_all(end)
        super().__init__(self.end.shape)

    @constraints.dependent_property
    def support(self):
        return constraints.interval(0, self.end)

    @lazy_property
    def slope(self):
        return 2 / self.end**2

    def log_prob(self, value):
        self._validate_sample(value)
        return (self.slope * value).log()


def test_a_distribution_of_ones_own():
    ramp = Ramp(2.0)
    assert "slope" not in vars(ramp) and constraints.is_dependent(Ramp.support)
    assert ramp.log_prob(rl.tensor(2.0)) == 0 and "slope" in vars(ramp)
    with pytest.raises(ValueError, match="support of Ramp"):
        ramp.log_prob(rl.tensor(3.0))
    with pytest.raises(NotImplementedError, match="Ramp does not implement rsample"):
        ramp.sample()


class Doubling(D.Transform):
    domain = codomain = constraints.real
    bijective, sign = True, 1

    def _call(self, x):
        return 2 * x

    def _inverse(self, y):
        return y / 2

    def log_abs_det_jacobian(self, x, y):
        return rl.full_like(x, math.log(2))


class Doubled(D.TransformedDistribution):
    def __init__(self, loc):
        super().__init__(D.Normal(loc, 1), Doubling())

    def expand(self, batch_shape, _instance=None):
        return super().expand(batch_shape, self._get_checked_instance(Doubled, _instance))


def test_a_transform_of_ones_own():
    value = rl.tensor([0.5, 3.0])
    assert rl.allclose(Doubled(1.0).expand([2]).log_prob(value), D.Normal(2, 2).log_prob(value))


def test_a_subclass_with_its_own_constructor_needs_its_own_expand():
    class Standard(D.Normal):
        def __init__(self):
            super().__init__(0, 1)

    with pytest.raises(NotImplementedError, match="expand"):
        Standard().expand([2])


def test_entropy_from_natural_parameters():
    gamma = D.Gamma(rl.tensor([0.5, 3.0]), 2)
    assert rl.allclose(D.ExponentialFamily.entropy(gamma), gamma.entropy())


def autoencoder(weights, priors):
    posterior = D.Normal(weights[0], weights[1].exp())
    return posterior.rsample((4,)).square().mean() + D.kl_divergence(posterior, priors[0]).sum()


def policy(weights, priors):
    choice = D.Categorical(logits=weights[0])
    squashed = D.TransformedDistribution(D.Normal(weights[1], 1), D.TanhTransform(cache_size=1))
    spread = choice.entropy() + D.kl_divergence(choice, priors[1])
    return choice.log_prob(choice.sample()) + squashed.log_prob(squashed.rsample()).sum() + spread


def topics(weights, priors):
    shares = D.Dirichlet(weights[0].exp()).rsample()
    counts = D.Poisson(weights[1].exp()).sample()
    return (shares * counts).sum() + priors[2].log_prob(shares).sum()


@pytest.mark.parametrize("loss_of", [autoencoder, policy, topics])
def test_a_compiled_step_replays(loss_of):
    def losses(wrap):
        weights = rl.linspace(-1, 1, 6).view(2, 3).clone().requires_grad_()
        priors = D.Normal(0, 1), D.Categorical(rl.ones(3)), D.Gumbel(0, 1)

        @wrap
        def step():
            loss = loss_of(weights, priors)
            (slope,) = rl.autograd.grad(loss, weights)
            with rl.no_grad():
                weights.sub_(0.05 * slope)
            return loss.detach()

        rl.manual_seed(0)
        return rl.stack([step() for _ in range(8)])

    compiled = losses(lambda step: rl.compile(step, fullgraph=True))
    assert rl.allclose(compiled, losses(lambda step: step), atol=1e-4)


def test_a_replay_still_validates():
    spread = rl.compile(lambda scale: D.Normal(0, scale).entropy(), fullgraph=True)
    for _ in range(5):
        spread(rl.ones(2))
    with pytest.raises(ValueError, match="scale"):
        spread(-rl.ones(2))
