"""KL divergences that follow from p's entropy and from the moments of p that q's density needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from rushlight._core.geometry import broadcast
from rushlight._tensor import Tensor
from rushlight.distributions._support import log_beta
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.kl import Formula, register_kl
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.normal import Normal
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import euler_constant


def _cross_entropy(kind: type, *sources: type) -> Callable[[Formula], Formula]:
    """Register the mean of `-q.log_prob` for q of this class, and p of each of the sources."""

    def register(formula: Formula) -> Formula:
        def divergence(p: Distribution, q: Distribution) -> Tensor:
            (low, high), (q_low, q_high) = _ends(p), _ends(q)
            result = formula(p, q) - p.entropy()
            is_outside = (low < q_low) | (high > q_high)
            return (
                result.masked_fill(is_outside, math.inf)
                if isinstance(is_outside, Tensor)
                else result
            )

        for source in sources:
            register_kl(source, kind)(divergence)
        return formula

    return register


def _ends(p: Distribution) -> tuple[Any, Any]:
    support = p.support
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def _even_mean_log(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    """The mean of `log x`."""
    if isinstance(p, Beta):
        return p._dirichlet._mean_log()[..., 0]
    if isinstance(p, Exponential):
        return -euler_constant - p.rate.log()
    if isinstance(p, Gamma):
        return p.concentration.digamma() - p.rate.log()
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _even_mean_log(p.low, p.high)


def _log_mean_decay(p: Any, length: Tensor) -> Tensor:
    """The logarithm of the mean of `exp(-x / length)`."""
    if isinstance(p, Exponential | Gamma):
        return -getattr(p, "concentration", 1) * (1 / (p.rate * length)).log1p()
    if isinstance(p, Normal):
        return (p.scale / length).square() / 2 - p.loc / length
    if isinstance(p, Gumbel):
        return (1 + p.scale / length).lgamma() - p.loc / length
    width = (p.high - p.low) / length
    return (-(-width).expm1() / width).log() - p.low / length


@_cross_entropy(
    Normal, Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform
)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    squares = (p.variance + (p.mean - q.loc).square()) / q.variance
    return (squares + math.log(math.tau)) / 2 + q.scale.log()


@_cross_entropy(Exponential, Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return q.rate * p.mean - q.rate.log()


@_cross_entropy(Gamma, Beta, Exponential, Gamma, Pareto, Uniform)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    return (
        q._log_normalizer(*q._natural_params)
        + q.rate * p.mean
        - (q.concentration - 1) * _mean_log(p)
    )


@_cross_entropy(Gumbel, Exponential, Gamma, Gumbel, Normal, Uniform)
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    decay = (_log_mean_decay(p, q.scale) + q.loc / q.scale).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + decay


@_cross_entropy(Uniform, Beta, ContinuousBernoulli, Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return q.entropy()


@_cross_entropy(Pareto, Pareto, Uniform)
def _to_pareto(p: Distribution, q: Pareto) -> Tensor:
    return (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log()


@_cross_entropy(ContinuousBernoulli, Beta, ContinuousBernoulli, Uniform)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return q._log_normalizer(q.logits) - q.logits * p.mean


@_cross_entropy(Beta, Uniform)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * _even_mean_log(1 - p.high, 1 - p.low)


@_cross_entropy(Laplace, Normal)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / p.scale
    folded = math.sqrt(2 / math.pi) * (-gap.square() / 2).exp() + gap * (gap / math.sqrt(2)).erf()
    return (2 * q.scale).log() + folded * p.scale / q.scale


@_cross_entropy(Poisson, Bernoulli)
def _to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate)


def _infinite(p: Any, q: Distribution) -> Tensor:
    return p.mean.new_full(broadcast(p.batch_shape, q.batch_shape), math.inf)


# Whatever the parameters, the first's support reaches beyond that of each of the others.
_BOUNDED = (Beta, ContinuousBernoulli, Uniform)
_WIDER: list[tuple[tuple[type, ...], tuple[type, ...]]] = [
    ((Gumbel, Laplace, Normal), (*_BOUNDED, Exponential, Gamma, Pareto)),
    ((Exponential, Gamma), (*_BOUNDED, Pareto)),
    ((Pareto,), _BOUNDED),
    ((Beta, ContinuousBernoulli), (Pareto,)),
    ((Poisson,), (Bernoulli, Binomial)),
]
for _pair in (pair for kinds in _WIDER for pair in itertools.product(*kinds)):
    register_kl(*_pair)(_infinite)
