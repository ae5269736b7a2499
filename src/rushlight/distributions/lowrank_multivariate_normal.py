"""The multivariate normal distribution with a covariance of low rank plus a diagonal."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight import linalg
from rushlight._core.geometry import broadcast
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._matrix_scale import half_log_det
from rushlight.distributions._support import Shape, SymmetricAboutLoc, identity, noise
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.multivariate_normal import _batch_mahalanobis, _batch_mv
from rushlight.distributions.utils import lazy_property

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(SymmetricAboutLoc, Distribution):
    """The Gaussian of covariance `cov_factor @ cov_factor.T + diag(cov_diag)`.

    By Woodbury's identity, it factorises only a matrix as small as the rank.
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True
    _per_batch = ("loc", "cov_factor", "cov_diag")
    _for_all_batches = ("_unbroadcasted_cov_factor", "_unbroadcasted_cov_diag", "_capacitance_tril")

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            shapes = ", ".join(str(list(each.shape)) for each in (loc, cov_factor, cov_diag))
            raise ValueError(f"the shapes must end in [n], [n, rank] and [n], but are {shapes}")
        try:
            batch = broadcast(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"the parameters' batch shapes do not fit: {error}") from None
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(batch, event, validate_args)
        capacitance = self._scaled_rows() @ cov_factor + identity(cov_factor.shape[-1], cov_factor)
        self._capacitance_tril = linalg.cholesky(capacitance)

    def _scaled_rows(self) -> Tensor:
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """The precision is `diag(1 / cov_diag)` less this matrix's Gram matrix."""
        return linalg.solve_triangular(self._capacitance_tril, self._scaled_rows(), upper=False)

    def _half_log_det(self) -> Tensor:
        return half_log_det(self._capacitance_tril) + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def _distance(self, offset: Tensor) -> Tensor:
        shared = _batch_mahalanobis(self._capacitance_tril, _batch_mv(self._scaled_rows(), offset))
        return (offset.square() / self._unbroadcasted_cov_diag).sum(-1) - shared

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_cov_factor.square().sum(-1) + self.cov_diag

    @lazy_property
    def scale_tril(self) -> Tensor:
        # With the diagonal scaled to 1, no eigenvalue is below 1.
        root = self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)
        factor = self._unbroadcasted_cov_factor / root
        unit = linalg.cholesky(factor @ factor.mT + identity(self._event_shape[0], factor))
        return (root * unit).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return factor @ factor.mT + self.cov_diag.diag_embed()

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction = self._correction()
        return self.cov_diag.reciprocal().diag_embed() - correction.mT @ correction

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        shared = noise(self.loc, (*shape[:-1], factor.shape[-1]), random.normal, 0.0, 1.0)
        own = noise(self.loc, shape, random.normal, 0.0, 1.0)
        return self.loc + _batch_mv(factor, shared) + self._unbroadcasted_cov_diag.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        distance = self._distance(value - self.loc)
        return -(distance + self._event_shape[0] * math.log(math.tau)) / 2 - self._half_log_det()

    def entropy(self) -> Tensor:
        standard = self._event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._half_log_det() + standard).expand(self._batch_shape)
