"""Transforms that are made of other transforms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._ops import manipulation
from rushlight._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape
from rushlight.distributions._transform import Transform, widened
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.utils import _sum_rightmost


class ComposeTransform(Transform):
    """Applies its parts in order."""

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        rank = 0
        for part in reversed(self.parts):
            rank = max(rank - part.codomain.event_dim, 0) + part.domain.event_dim
        return widened(self.parts[0].domain, rank) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        rank = 0
        for part in self.parts:
            rank = max(rank - part.domain.event_dim, 0) + part.codomain.event_dim
        return widened(self.parts[-1].codomain, rank) if self.parts else constraints.real

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def inv(self) -> Transform:
        return super().inv if self._inv is None else self._inv

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = self
        return inverse

    def _with_cache(self, cache_size: int) -> Transform:
        return ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, rank = [], self.domain.event_dim
        for position, part in enumerate(self.parts, 1):
            after, extra = (
                y if position == len(self.parts) else part(x),
                rank - part.domain.event_dim,
            )
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, after), extra))
            x, rank = after, extra + part.codomain.event_dim
        return sum(terms[1:], terms[0]) if terms else x.new_zeros(x.shape)

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Takes the last batch dimensions of another transform as part of one event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)

    def _with_cache(self, cache_size: int) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        _require_rank(x, self.domain)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _require_rank(y, self.codomain)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        each = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(each, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


def _require_rank(value: Tensor, constraint: Constraint) -> None:
    if value.ndim < constraint.event_dim:
        raise ValueError(f"a value needs {constraint.event_dim} dimensions, but has {value.ndim}")


class _SideBySide(Transform):
    """Gives each piece of a tensor along `dim` to a transform of its own."""

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms = [each.with_cache(cache_size) if cache_size else each for each in tseq]
        self.dim = dim

    bijective = property(lambda self: all(each.bijective for each in self.transforms))

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _joined(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _paired(self, *values: Tensor) -> Iterable[Any]:
        return zip(self.transforms, *map(self._pieces, values), strict=True)

    def _require_size(self, x: Tensor, size: int) -> None:
        if not -x.ndim <= self.dim < x.ndim or x.shape[self.dim] != size:
            raise AssertionError(f"expected size {size} in dimension {self.dim} of {list(x.shape)}")

    def _call(self, x: Tensor) -> Tensor:
        return self._joined([each(piece) for each, piece in self._paired(x)])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._joined([each.inv(piece) for each, piece in self._paired(y)])


class CatTransform(_SideBySide):
    """Applies each transform to a stretch of dimension `dim`, of the given length or of 1."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.transforms):
            raise AssertionError("CatTransform needs one length for each transform")
        self.length = sum(self.lengths)

    @constraints.dependent_property
    def domain(self) -> Constraint:
        return constraints.cat([each.domain for each in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        return constraints.cat([each.codomain for each in self.transforms], self.dim, self.lengths)

    def _with_cache(self, cache_size: int) -> Transform:
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        self._require_size(x, self.length)
        return x.split(self.lengths, self.dim)

    def _joined(self, pieces: list[Tensor]) -> Tensor:
        return manipulation.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        rank = self.event_dim
        terms = [
            _sum_rightmost(each.log_abs_det_jacobian(before, after), rank - each.event_dim)
            for each, before, after in self._paired(x, y)
        ]
        dim = self.dim % x.ndim
        return manipulation.cat(terms, dim) if dim < x.ndim - rank else sum(terms[1:], terms[0])


class StackTransform(_SideBySide):
    """Applies each transform to one slice along dimension `dim`."""

    @constraints.dependent_property
    def domain(self) -> Constraint:
        return constraints.stack([each.domain for each in self.transforms], self.dim)

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        return constraints.stack([each.codomain for each in self.transforms], self.dim)

    def _with_cache(self, cache_size: int) -> Transform:
        return StackTransform(self.transforms, self.dim, cache_size)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        self._require_size(x, len(self.transforms))
        return x.unbind(self.dim)

    def _joined(self, pieces: list[Tensor]) -> Tensor:
        return manipulation.stack(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._joined(
            [each.log_abs_det_jacobian(*pair) for each, *pair in self._paired(x, y)]
        )
