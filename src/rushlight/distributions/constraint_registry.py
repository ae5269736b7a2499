"""For each constraint, a transform from unconstrained values onto it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.state import note_a_new_setting
from rushlight._tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._transform import Transform
from rushlight.distributions.constraints import Constraint

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Called with a constraint, it returns a transform whose codomain is that constraint."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Have `factory` make the transform for a class of constraints. Also a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not isinstance(kind, type) or not issubclass(kind, Constraint):
            raise TypeError(f"expected a constraint or a class of them, not {constraint!r}")
        note_a_new_setting()
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {type(constraint).__name__}")
        return self._registry[type(constraint)](constraint)


biject_to = ConstraintRegistry()  # one to one, with a Jacobian
transform_to = ConstraintRegistry()  # cheaper or better conditioned, for optimisation


def _onto_interval(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return transforms.ComposeTransform(
        [transforms.SigmoidTransform(), transforms.AffineTransform(low, high - low)]
    )


def _onto_ray(start: Any, direction: int) -> Transform:
    return transforms.ComposeTransform(
        [transforms.ExpTransform(), transforms.AffineTransform(start, direction)]
    )


def _register_common(onto: ConstraintRegistry) -> None:
    factories: dict[Any, Callable[[Any], Transform]] = {
        constraints.real: lambda _: transforms.identity_transform,
        constraints.greater_than: lambda c: _onto_ray(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _onto_ray(c.lower_bound, 1),
        constraints.less_than: lambda c: _onto_ray(c.upper_bound, -1),
        constraints.interval: _onto_interval,
        constraints.half_open_interval: _onto_interval,
        constraints.corr_cholesky: lambda _: transforms.CorrCholeskyTransform(),
        constraints.independent: lambda c: transforms.IndependentTransform(
            onto(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform([*map(onto, c.cseq)], c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform([*map(onto, c.cseq)], c.dim),
    }
    for constraint, factory in factories.items():
        onto.register(constraint, factory)


_register_common(biject_to)
_register_common(transform_to)
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
for _matrices in (constraints.positive_definite, constraints.positive_semidefinite):
    transform_to.register(_matrices, lambda _: transforms.PositiveDefiniteTransform())
