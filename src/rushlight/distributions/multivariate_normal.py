"""The multivariate normal distribution."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight import linalg
from rushlight._core.geometry import broadcast
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._matrix_scale import MatrixScale, half_log_det
from rushlight.distributions._matrix_scale import (
    _precision_to_scale_tril as _precision_to_scale_tril,
)
from rushlight.distributions._support import Shape, SymmetricAboutLoc, noise

__all__ = ["MultivariateNormal"]


def _batch_mv(matrix: Tensor, vector: Tensor) -> Tensor:
    if matrix.ndim == 2:
        return vector @ matrix.mT
    return (matrix @ vector.unsqueeze(-1)).squeeze(-1)


def _batch_mahalanobis(factor: Tensor, vector: Tensor) -> Tensor:
    """The squared norm of `inverse(factor) @ vector`. Samples are columns of one solve."""
    extra = max(vector.ndim + 1 - factor.ndim, 0)
    samples, rest = vector.shape[:extra], vector.shape[extra:]
    columns = vector.reshape(math.prod(samples), *rest).movedim(0, -1)
    squares = linalg.solve_triangular(factor, columns, upper=False).square().sum(-2)
    return squares.movedim(-1, 0).reshape((*samples, *squares.shape[:-1]))


class MultivariateNormal(SymmetricAboutLoc, MatrixScale):
    """The Gaussian over vectors, given its covariance, its precision or a Cholesky factor."""

    arg_constraints: ClassVar = {"loc": constraints.real_vector, **MatrixScale.arg_constraints}
    support = constraints.real_vector
    has_rsample = True
    _per_batch = ("loc", *MatrixScale.arg_constraints)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not loc.ndim:
            raise ValueError("loc must be a vector or a batch of them")
        name, matrix = self._given_matrix(covariance_matrix, precision_matrix, scale_tril)
        batch = broadcast(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factorise(name, matrix)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        normal = noise(self.loc, self._extended_shape(sample_shape), random.normal, 0.0, 1.0)
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, normal)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        factor = self._unbroadcasted_scale_tril
        distance = _batch_mahalanobis(factor, value - self.loc)
        return -(distance + self._event_shape[0] * math.log(math.tau)) / 2 - half_log_det(factor)

    def entropy(self) -> Tensor:
        standard = self._event_shape[0] * (1 + math.log(math.tau)) / 2
        return (half_log_det(self._unbroadcasted_scale_tril) + standard).expand(self._batch_shape)
