"""The LKJ distribution over Cholesky factors of correlation matrices."""

from __future__ import annotations

import math
from typing import ClassVar

from rushlight._core import dtypes
from rushlight._primitives import random
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Parameter, Shape, counting, diagonal_of, noise
from rushlight.distributions.beta import Beta
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Factors of `dim` rows. The correlation matrix has density `det ** (concentration - 1)`."""

    arg_constraints: ClassVar = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _per_batch = ("concentration",)
    _for_all_batches = ("dim",)

    def __init__(
        self, dim: int, concentration: Parameter = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"a correlation matrix needs dim of at least 2, not {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """The onion method: each row is a direction and, apart from it, a length."""
        concentration = self.concentration.detach()
        earlier = (counting(self.dim, concentration) - 1).clamp(min=0)
        rest = concentration.unsqueeze(-1) + (self.dim - 2 - earlier) / 2
        squares = Beta(earlier + 0.5, rest, validate_args=False).sample(sample_shape)
        rows = noise(squares, self._extended_shape(sample_shape), random.normal, 0.0, 1.0).tril(-1)
        rows = (rows * (squares / rows.square().sum(-1)).sqrt().unsqueeze(-1)).tril(-1)
        left = (1 - rows.square().sum(-1)).clamp(min=dtypes.finfo(rows.dtype).tiny)
        return rows + left.sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        count, concentration = self.dim - 1, self.concentration
        powers = 2 * concentration.unsqueeze(-1) + (count - 3) - counting(count, concentration)
        top = concentration + count / 2
        log_volume = count * (math.log(math.pi) / 2 - top.lgamma()) + (top - 0.5).mvlgamma(count)
        return (powers * diagonal_of(value)[..., 1:].log()).sum(-1) - log_volume
