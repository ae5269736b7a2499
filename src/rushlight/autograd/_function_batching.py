"""The batching rule of a custom `Function` that has none of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.batching import Batch
from rushlight._core.kinds import unwrap_closed
from rushlight._core.tensor import Tensor
from rushlight.autograd import _engine as engine
from rushlight.autograd._function_node import FunctionCtx, Slot, listed, results_of, shaped_as


class BatchedFunction:
    """A `Function` for whole batches. Each rule opens the level again, and runs the user's."""

    def __init__(self, function: Any, level: Batch, args: Sequence[Any]) -> None:
        self.__name__ = function.__name__
        self._function, self._level = function, level
        self._is_batch = list(map(level.owns, args))
        self._specs = [getattr(each, "_spec_", None) for each in args]
        self._batch_slots: set[Slot] = set()
        self.is_shared = False  # whether the call has turned out to be the same for all samples

    def _samples(self, values: Sequence[Any]) -> list[Any]:
        pairs = zip(values, self._is_batch, strict=True)
        return [
            self._level.wrap(unwrap_closed(each)) if is_batch else each for each, is_batch in pairs
        ]

    def _run(self, context: FunctionCtx, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with self._level:
            result = self._function._run(context, samples := self._samples(args), kwargs)
        results = list(map(self._level.without_closed_levels, results_of(result)))
        # Without a batch among its arguments, forward may still draw one, or reach one.
        self.is_shared = not any(self._is_batch) and not any(map(self._level.owns, results))
        if self.is_shared:
            return result
        pairs = zip(samples, args, self._is_batch, strict=True)
        wholes = {id(sample): arg for sample, arg, is_batch in pairs if is_batch}
        outputs = [wholes[id(x)] if id(x) in wholes else self._whole(x) for x in results]
        wholes |= {id(x): whole for x, whole in zip(results, outputs, strict=True)}

        def whole(slot: Slot, tensor: Tensor) -> Tensor:
            if id(tensor) in wholes:
                self._batch_slots.add(slot)
            return wholes.get(id(tensor), tensor)  # any other stays a sample of this level

        vars(context).update(vars(context._mapped(whole)))
        return shaped_as(result, outputs)

    def _whole(self, result: Any) -> Any:
        """A result that all samples share is repeated, so that each may write to its own."""
        whole = self._level.whole(result)
        return (
            whole.clone() if isinstance(whole, Tensor) and not self._level.owns(result) else whole
        )

    def _for_a_sample(self, context: FunctionCtx, saved: str) -> FunctionCtx:
        def sample(slot: Slot, tensor: Tensor) -> Tensor:
            slot = (saved, slot[1]) if slot[0] == "_to_save" else slot
            return self._level.wrap(unwrap_closed(tensor)) if slot in self._batch_slots else tensor

        return context._mapped(sample)

    def backward(self, context: FunctionCtx, *gradients: Any) -> Any:
        if self.is_shared:
            return self._function.backward(context, *gradients)
        with self._level as level:
            samples = (level.wrap(unwrap_closed(each)) for each in gradients)
            found = listed(
                self._function.backward(self._for_a_sample(context, "_to_save"), *samples)
            )
            for at, (gradient, spec) in enumerate(zip(found, self._specs, strict=False)):
                if gradient is not None and spec is not None and spec.dtype._differentiable:
                    found[at] = engine.validated(gradient, spec, self)
        # The engine sums the gradient of an input that all samples share.
        return list(map(level.whole, found))

    def jvp(self, context: FunctionCtx, *tangents: Any) -> Any:
        if self.is_shared:
            return self._function.jvp(context, *tangents)
        saved = "_to_save" if context._for_forward is None else "_for_forward"
        with self._level as level:
            found = self._function.jvp(self._for_a_sample(context, saved), *self._samples(tangents))
        return list(map(level.whole, listed(found)))

    def __repr__(self) -> str:
        return f"<{self.__name__}Backward>"
