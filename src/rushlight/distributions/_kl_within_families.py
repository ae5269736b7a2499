"""KL divergences between two distributions of one family."""

from __future__ import annotations

import math
from typing import Any

from rushlight._primitives.copies import check
from rushlight._tensor import Tensor
from rushlight.distributions._matrix_scale import half_log_det, squared_ratio
from rushlight.distributions._probs_or_logits import Binary
from rushlight.distributions._support import weighted
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.independent import Independent
from rushlight.distributions.kl import kl_divergence, register_kl
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rushlight.distributions.multivariate_normal import MultivariateNormal, _batch_mahalanobis
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import _sum_rightmost
from rushlight.nn.functional import logsigmoid


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (
        ((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)
    ).log()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return gap / q.scale + ratio * (-gap / p.scale).exp() - ratio.log() - 1


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    volumes = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return volumes + ((p.concentration - q.concentration) * p._mean_log()).sum(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return weighted(p.rate, p.rate.log()) - weighted(p.rate, q.rate.log()) + q.rate - p.rate


def _outcomes(p: Tensor, q: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
    """What each outcome adds, given its probabilities and their logarithms."""
    log_ratio = (log_p - log_q).where((p != 0) & (q != 0), 0)
    return (p * log_ratio).where((p == 0) | (q != 0), math.inf)


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _outcomes(p.probs, q.probs, p.logits, q.logits).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@register_kl(Bernoulli, Bernoulli)
def _trial(p: Binary, q: Binary) -> Tensor:
    success = _outcomes(p.probs, q.probs, logsigmoid(p.logits), logsigmoid(q.logits))
    return success + _outcomes(
        1 - p.probs, 1 - q.probs, logsigmoid(-p.logits), logsigmoid(-q.logits)
    )


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _trial(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    check(
        p.total_count >= q.total_count,
        NotImplementedError,
        "KL between binomials has no closed form where q has more trials than p",
    )
    return (p.total_count * _trial(p, q)).where(p.total_count == q.total_count, math.inf)


def _require_one_event_shape(p: Distribution, q: Distribution, error: type[Exception]) -> None:
    if p.event_shape != q.event_shape:
        raise error(f"the event shapes differ: {list(p.event_shape)} and {list(q.event_shape)}")


def _root_and_half_log_det(
    p: MultivariateNormal | LowRankMultivariateNormal,
) -> tuple[Tensor, Tensor | None, Tensor]:
    """The covariance as `root @ root.T + diag(diagonal)`, and half its log-determinant."""
    if isinstance(p, LowRankMultivariateNormal):
        return p._unbroadcasted_cov_factor, p._unbroadcasted_cov_diag, p._half_log_det()
    return p._unbroadcasted_scale_tril, None, half_log_det(p._unbroadcasted_scale_tril)


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
def _to_full_rank(p: Any, q: MultivariateNormal) -> Tensor:
    _require_one_event_shape(p, q, ValueError)
    (root, diagonal, volume), factor = _root_and_half_log_det(p), q._unbroadcasted_scale_tril
    spread = squared_ratio(factor, root) + _batch_mahalanobis(factor, q.loc - p.loc)
    if diagonal is not None:
        spread = spread + squared_ratio(factor, diagonal.sqrt().diag_embed())
    return half_log_det(factor) - volume + (spread - p.event_shape[0]) / 2


@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _to_low_rank(p: Any, q: LowRankMultivariateNormal) -> Tensor:
    _require_one_event_shape(p, q, ValueError)
    (root, diagonal, volume), correction = _root_and_half_log_det(p), q._correction()
    spread = (p.variance / q._unbroadcasted_cov_diag).sum(-1) + q._distance(q.loc - p.loc)
    spread = spread - (correction @ root).square().sum((-2, -1))
    if diagonal is not None:
        spread = spread - (correction.square().sum(-2) * diagonal).sum(-1)
    return q._half_log_det() - volume + (spread - p.event_shape[0]) / 2


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(
            f"no KL divergence is registered for {type(p).__name__} and {type(q).__name__}"
        )
    return q._log_normalizer(*q._natural_params) - p._tangent_at(q._natural_params)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("KL needs both Independents to join as many dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms:
        raise NotImplementedError("KL needs both distributions to have the same transforms")
    _require_one_event_shape(p, q, NotImplementedError)
    return kl_divergence(p.base_dist, q.base_dist)
