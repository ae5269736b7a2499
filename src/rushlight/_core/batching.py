"""The level that `vmap` opens. Its tensors wrap a batch of samples along dimension 0."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight._core import geometry, mutation
from rushlight._core.dispatch import call
from rushlight._core.interpreters import interpret
from rushlight._core.kinds import Beneath, Level
from rushlight._core.primitive import PRIMITIVES, Plan
from rushlight._core.spec import Spec
from rushlight._core.stack import Handler
from rushlight._core.tensor import Array, Tensor


def batched_spec(sample: Spec, size: int) -> Spec:
    """Samples without gaps, one after another."""
    return sample.strided((size, *sample.shape), (max(sample.numel, 1), *sample.strides))


@functools.lru_cache(maxsize=1024)
def _sample_spec(batch: Spec) -> Spec:
    return batch.strided(batch.shape[1:], batch.strides[1:])


class Batch(Level):
    def __init__(self, size: int, randomness: str) -> None:
        self.size, self.randomness = size, randomness

    def wrap(self, batch: Any) -> Any:
        """A batch as a tensor of this level. What is no tensor is the same for every sample."""
        if not isinstance(batch, Tensor):
            return batch
        return self.wrapper(batch, _sample_spec(batch._spec_))

    def whole(self, value: Any) -> Any:
        """Every sample of a tensor, even if it is the same for all. Call this beneath the level."""
        value = self.unwrapped(before := self.without_closed_levels(value))
        is_shared = value is before and isinstance(value, Tensor)
        return value.expand(self.size, *value.shape) if is_shared else value

    def escaped(self, tensor: Tensor) -> Tensor:
        raise RuntimeError(
            "a tensor that stands for a batch was used outside its vmap; return it from the "
            "function instead of storing it, and pass it to a custom Function as an argument"
        )

    def values(self, tensor: Tensor, how: str) -> Array:
        raise RuntimeError(
            f"vmap cannot read a tensor's values into Python, by {how}: each sample has its own. "
            "Use where() instead of a branch or a mask"
        )

    def process(
        self, below: Handler, plan: Plan, operands: Sequence[Any], into: Tensor | None
    ) -> Tensor:
        primitive, is_batched = plan.primitive, list(map(self.owns, operands))
        if primitive.is_random and self.randomness == "error":
            raise RuntimeError(
                "a random draw inside vmap needs randomness='different' or randomness='same'"
            )
        differs = any(is_batched) or (primitive.is_random and self.randomness == "different")
        if not differs and (into is None or not self.owns(into)):
            with Beneath():
                return interpret(primitive, operands, plan.params, into)
        if into is not None:
            return self._write(plan, operands, into)
        with Beneath():
            batches = [x._inner_ if y else x for x, y in zip(operands, is_batched, strict=True)]
            result = primitive.batch(plan, self.size, batches, is_batched)
            sample = plan.spec
            if (
                not primitive.is_view
                and not geometry.same_layout(  # a later `view` must work
                    sample.shape, result._spec_.strides[1:], sample.strides
                )
            ):
                result = call(PRIMITIVES["_to_copy"], result, batched_spec(sample, self.size))
        return self.wrapper(result, _sample_spec(result._spec_))

    def _write(self, plan: Plan, operands: Sequence[Any], target: Tensor) -> Tensor:
        if not self.owns(target):
            raise RuntimeError(
                f"vmap cannot write a batch of results of {plan.primitive} into a tensor that all "
                "samples share; use the out-of-place form, or make the target from a batched "
                "tensor with new_zeros()"
            )
        if not mutation.is_copy(plan, operands, target):
            return mutation.as_copy(plan, operands, target)
        source, whole = operands[1], self.unwrapped(target)
        with Beneath():
            if self.owns(source):
                source = with_sample_rank(source._inner_, target._spec_.ndim)
            call(plan.primitive, whole, source, into=whole)
        return target


def with_sample_rank(batch: Tensor, ndim: int) -> Tensor:
    """A view whose samples have `ndim` dimensions, so that they broadcast past dimension 0."""
    size, *shape = batch._spec_.shape
    return batch if len(shape) == ndim else batch.view(size, *[1] * (ndim - len(shape)), *shape)
