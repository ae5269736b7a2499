"""The batching rules that many primitives share.

Under `vmap`, a batching rule computes a primitive for every sample at once. It takes the plan for
one sample, the number of samples, the operands, and which of them are batches. Samples lie along
dimension 0 of those operands, and of the result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from rushlight._core.batching import batched_spec
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape
from rushlight._core.primitive import Plan
from rushlight._core.tensor import Tensor

BatchRule = Callable[[Plan, int, list[Any], list[bool]], Tensor]


def all_batched(size: int, operands: list[Any], is_batched: list[bool]) -> list[Any]:
    """The operands, with a batch dimension on every tensor that all samples share."""
    return [
        each if batched or not isinstance(each, Tensor) else each.expand(size, *each.shape)
        for each, batched in zip(operands, is_batched, strict=True)
    ]


class Vectorized:
    """Broadcasts every tensor to a leading batch dimension, and calls the same primitive.

    `updates` has a function for each parameter that must change, of its value and the batch's size.
    """

    def __init__(self, **updates: Callable[[Any, int], object]) -> None:
        self.updates = updates

    def __call__(
        self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]
    ) -> Tensor:
        params = dict(zip(plan.primitive.param_names, plan.params, strict=True))
        params |= {name: update(params[name], size) for name, update in self.updates.items()}
        return call(plan.primitive, *all_batched(size, operands, is_batched), *params.values())


# For a primitive that treats all leading dimensions alike.
vectorized = Vectorized()


def _shifted(dims: int | Shape, size: int) -> int | Shape:
    return tuple(dim + 1 for dim in dims) if isinstance(dims, tuple) else dims + 1


def along(param: str) -> Vectorized:
    """For a primitive that works along the dimension, or tuple of dimensions, in this parameter."""
    return Vectorized(**{param: _shifted})


def shaped_by(param: str) -> Vectorized:
    """For a primitive whose result has the spec in this parameter."""
    return Vectorized(**{param: batched_spec})


def once(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
    """For a factory or a check: one call, on the whole batch, gives every sample's result."""
    return call(plan.primitive, *operands, *plan.params).expand(size, *plan.spec.shape)


def unbatchable(message: str) -> BatchRule:
    """For a primitive that `vmap` must refuse."""

    def refuse(plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> NoReturn:
        raise RuntimeError(message)

    return refuse
