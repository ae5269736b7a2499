"""The Wishart distribution."""

from __future__ import annotations

import math

from rushlight import linalg
from rushlight._core import dtypes
from rushlight._core.geometry import broadcast
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._matrix_scale import MatrixScale, half_log_det
from rushlight.distributions._support import Parameter, Shape, counting, diagonal_of, noise
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import vec_to_tril_matrix

__all__ = ["Wishart"]


class Wishart(MatrixScale, ExponentialFamily):
    """The scatter matrix of `df` Gaussian vectors with the given covariance."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0
    _per_batch = ("df", *MatrixScale.arg_constraints)

    def __init__(
        self,
        df: Parameter,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_matrix(covariance_matrix, precision_matrix, scale_tril)
        df = df if isinstance(df, Tensor) else matrix.new_full((), df)
        batch = broadcast(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._factorise(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, Constraint]:  # type: ignore[override]
        least = constraints.greater_than(self.event_shape[-1] - 1)
        return {**MatrixScale.arg_constraints, "df": least}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        factor = self.df - self.event_shape[-1] - 1
        return factor.where(factor > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        scale = self.covariance_matrix
        outer = diagonal_of(scale).unsqueeze(-1) * diagonal_of(scale).unsqueeze(-2)
        return self.df[..., None, None] * (scale.square() + outer)

    def _row_freedoms(self) -> Tensor:
        return self.df.unsqueeze(-1) - counting(self.event_shape[-1], self.df)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """By Bartlett's decomposition. If `df` is barely large enough, a sample may be singular."""
        size, squares = (
            self.event_shape[-1],
            Chi2(self._row_freedoms(), False).rsample(sample_shape),
        )
        below = noise(
            squares, (*squares.shape[:-1], size * (size - 1) // 2), random.normal, 0.0, 1.0
        )
        lengths = squares.sqrt().clamp(min=dtypes.finfo(squares.dtype).eps)
        factor = self._unbroadcasted_scale_tril @ (
            lengths.diag_embed() + vec_to_tril_matrix(below, -1)
        )
        return factor @ factor.mT

    def _log_volume(self, half_df: Tensor, log_det: Tensor) -> Tensor:
        size = self.event_shape[-1]
        return half_df * (size * math.log(2) + log_det) + half_df.mvlgamma(size)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        log_det = 2 * half_log_det(self._unbroadcasted_scale_tril)
        power = (self.df - self.event_shape[-1] - 1) * linalg.slogdet(value)[1]
        trace = (self.precision_matrix * value.mT).sum((-2, -1))
        return (power - trace) / 2 - self._log_volume(self.df / 2, log_det)

    def entropy(self) -> Tensor:
        size, log_det = self.event_shape[-1], 2 * half_log_det(self._unbroadcasted_scale_tril)
        mean_log_det = (self._row_freedoms() / 2).digamma().sum(-1) + size * math.log(2) + log_det
        power = (self.df - size - 1) * mean_log_det
        return self._log_volume(self.df / 2, log_det) + (self.df * size - power) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self.event_shape[-1] - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, power = natural_params
        half_df = power + (self.event_shape[-1] + 1) / 2
        return self._log_volume(half_df, -linalg.slogdet(-2 * matrix)[1])
