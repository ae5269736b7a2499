"""A distribution pushed through transforms."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._support import Shape
from rushlight.distributions._transform import Transform, widened
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transforms import ComposeTransform
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The distribution of a sample of `base_distribution` after each of the transforms in turn."""

    arg_constraints: ClassVar = {}
    _per_batch: tuple[str, ...] = ()

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        parts = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(parts, list) or not all(isinstance(each, Transform) for each in parts):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms}")
        whole, base = ComposeTransform(parts), base_distribution
        before, rank = base.batch_shape + base.event_shape, len(base.event_shape)
        needed = whole.domain.event_dim
        if len(before) < needed:
            raise ValueError(
                f"the transforms need {needed} dimensions, but samples have shape {list(before)}"
            )
        after = whole.forward_shape(before)
        if (widest := whole.inverse_shape(after)) != before:
            base = base.expand(widest[: len(widest) - rank])
        self.base_dist: Any = Independent(base, needed - rank) if needed > rank else base
        self.transforms = parts
        cut = len(after) - whole.codomain.event_dim - max(rank - needed, 0)
        super().__init__(after[:cut], after[cut:], validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        new = super().expand(batch_shape, _instance)
        shape = ComposeTransform(self.transforms).inverse_shape(new._extended_shape())
        new.base_dist = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        new.transforms = self.transforms
        return new

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        return widened(self.transforms[-1].codomain, len(self.event_shape))

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check(value)
        rank, stretch = len(self.event_shape), []
        for transform in reversed(self.transforms):
            before, extra = transform.inv(value), rank - transform.codomain.event_dim
            stretch.append(_sum_rightmost(transform.log_abs_det_jacobian(before, value), extra))
            value, rank = before, extra + transform.domain.event_dim
        base = _sum_rightmost(
            self.base_dist.log_prob(value), rank - len(self.base_dist.event_shape)
        )
        return base - sum(stretch[1:], stretch[0]) if stretch else base

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """A falling transform turns a probability into its complement."""
        sign = ComposeTransform(self.transforms).sign
        return value if isinstance(sign, int) and sign == 1 else sign * (value - 0.5) + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._monotonize_cdf(value)))
