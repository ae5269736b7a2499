"""Transforms that map whole vectors or matrices."""

from __future__ import annotations

import math

from rushlight import linalg
from rushlight._core import dtypes
from rushlight._core.geometry import Size
from rushlight._ops import manipulation
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape, counting, diagonal_of, identity
from rushlight.distributions._transform import Fixed, Transform
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.utils import tril_matrix_to_vec, vec_to_tril_matrix
from rushlight.nn.functional import logsigmoid, softplus


def _split_last(shape: Shape, count: int) -> tuple[Size, Size]:
    if len(shape) < count:
        raise ValueError(f"a shape needs {count} dimensions here, but is {list(shape)}")
    return Size(shape[: len(shape) - count]), Size(shape[len(shape) - count :])


def _remainders(kept: Tensor) -> Tensor:
    """What is left of a stick before each of its breaks and after all, if each keeps this share."""
    return manipulation.cat([kept.new_ones(*kept.shape[:-1], 1), kept.cumprod(-1)], -1)


class ReshapeTransform(Transform):
    """Reshapes the trailing dimensions from `in_shape` to `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"{list(in_shape)} and {list(out_shape)} differ in number of elements")
        super().__init__(cache_size)

    @constraints.dependent_property
    def domain(self) -> Constraint:
        return constraints.independent(constraints.real, len(self.in_shape))

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        return constraints.independent(constraints.real, len(self.out_shape))

    def _with_cache(self, cache_size: int) -> Transform:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(_split_last(x.shape, len(self.in_shape))[0] + self.out_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(_split_last(y.shape, len(self.out_shape))[0] + self.in_shape)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_split_last(x.shape, len(self.in_shape))[0])

    def forward_shape(self, shape: Shape) -> Shape:
        return self._swapped(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._swapped(shape, self.out_shape, self.in_shape)

    @staticmethod
    def _swapped(shape: Shape, old: Size, new: Size) -> Shape:
        batch, event = _split_last(shape, len(old))
        if event != old:
            raise ValueError(f"expected a shape that ends in {list(old)}, not {list(shape)}")
        return batch + new


class SoftmaxTransform(Fixed):
    """From any vector to the simplex. It is not one to one."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        _split_last(shape, 1)
        return shape

    inverse_shape = forward_shape


class StickBreakingTransform(Fixed):
    """From any vector to the simplex of one more dimension, one to one. Zero maps to its centre."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    @staticmethod
    def _centre(x: Tensor) -> Tensor:
        return (x.shape[-1] - counting(x.shape[-1], x)).log()

    def _call(self, x: Tensor) -> Tensor:
        limits = dtypes.finfo(x.dtype)
        taken = (x - self._centre(x)).sigmoid().clamp(limits.tiny, 1 - limits.eps)
        return manipulation.cat([taken, x.new_ones(*x.shape[:-1], 1)], -1) * _remainders(1 - taken)

    def _inverse(self, y: Tensor) -> Tensor:
        shares = y[..., :-1]
        left = (1 - shares.cumsum(-1)).clamp(min=dtypes.finfo(y.dtype).tiny)
        return shares.log() - left.log() + self._centre(shares)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (logsigmoid(self._centre(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        batch, (size,) = _split_last(shape, 1)
        return Size((*batch, size + 1))

    def inverse_shape(self, shape: Shape) -> Shape:
        batch, (size,) = _split_last(shape, 1)
        return Size((*batch, size - 1))


class LowerCholeskyTransform(Fixed):
    """From any matrix to a lower triangle with a positive diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + diagonal_of(x).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + diagonal_of(y).log().diag_embed()


class PositiveDefiniteTransform(Fixed):
    """From any matrix to a positive definite one."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))


class CorrCholeskyTransform(Fixed):
    """From a vector of `n (n - 1) / 2` values to the Cholesky factor of a correlation matrix."""

    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        eps = dtypes.finfo(x.dtype).eps
        partial = vec_to_tril_matrix(x.tanh().clamp(eps - 1, 1 - eps), -1)
        lengths = _remainders((1 - partial.square()).sqrt())[..., :-1]
        return (partial + identity(partial.shape[-1], x)) * lengths

    @staticmethod
    def _squared_lengths(y: Tensor) -> Tensor:
        """What is left of its row's unit length before each element below the diagonal."""
        used = manipulation.cat(
            [y.new_zeros(*y.shape[:-1], 1), y[..., :-1].square().cumsum(-1)], -1
        )
        return tril_matrix_to_vec(1 - used, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) * self._squared_lengths(y).rsqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._squared_lengths(y).log() / 2 + log_tanh_slope(x)).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        batch, (count,) = _split_last(shape, 1)
        size = math.isqrt(2 * count) + 1
        if size * (size - 1) != 2 * count:
            raise ValueError(f"{count} values do not fill the triangle below a diagonal")
        return Size((*batch, size, size))

    def inverse_shape(self, shape: Shape) -> Shape:
        batch, (rows, columns) = _split_last(shape, 2)
        if rows != columns:
            raise ValueError(f"expected square matrices, not shape {list(shape)}")
        return Size((*batch, rows * (rows - 1) // 2))


def log_tanh_slope(x: Tensor) -> Tensor:
    return 2 * (math.log(2) - x - softplus(-2 * x))
