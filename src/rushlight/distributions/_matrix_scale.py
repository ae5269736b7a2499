"""The base of distributions whose scale is a positive definite matrix, in one of three forms."""

from __future__ import annotations

from typing import ClassVar

from rushlight import linalg
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import diagonal_of, identity
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import lazy_property


def half_log_det(factor: Tensor) -> Tensor:
    """Half the log-determinant of the matrix that has this Cholesky factor."""
    return diagonal_of(factor).log().sum(-1)


def squared_ratio(factor: Tensor, columns: Tensor) -> Tensor:
    """The squared Frobenius norm of `inverse(factor) @ columns`."""
    return linalg.solve_triangular(factor, columns, upper=False).square().sum((-2, -1))


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    """Reversed, the Cholesky factor is upper, so that its inverse transpose is lower."""
    inverse = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1).mT
    return linalg.solve_triangular(inverse, identity(precision.shape[-1], precision), upper=False)


class MatrixScale(Distribution):
    arg_constraints: ClassVar = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    _for_all_batches: tuple[str, ...] = ("_unbroadcasted_scale_tril",)
    _unbroadcasted_scale_tril: Tensor

    def _given_matrix(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        pairs = zip(MatrixScale.arg_constraints, matrices, strict=True)
        given = [(name, matrix) for name, matrix in pairs if matrix is not None]
        if len(given) != 1:
            names = ", ".join(MatrixScale.arg_constraints)
            raise ValueError(f"{type(self).__name__} needs exactly one of {names}")
        name, matrix = given[0]
        if matrix.ndim < 2:
            raise ValueError(
                f"{name} must be a matrix or a batch of them, not {list(matrix.shape)}"
            )
        return name, matrix

    def _factorise(self, name: str, matrix: Tensor) -> None:
        """Find the Cholesky factor. Call it after validation, which has the clearer error."""
        if name == "covariance_matrix":
            matrix = linalg.cholesky(matrix)
        elif name == "precision_matrix":
            matrix = _precision_to_scale_tril(matrix)
        self._unbroadcasted_scale_tril = matrix

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        inverse = linalg.solve_triangular(factor, identity(factor.shape[-1], factor), upper=False)
        return self._over_batch(inverse.mT @ inverse)
