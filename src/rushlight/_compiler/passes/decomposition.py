"""Rewrites a primitive in simpler ones, by recording what its `decompose` rule does.

y = mean(x)   ->   t = sum(x); y = div(t, n)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._compiler.ir.graph import GraphBuilder, Value, Window
from rushlight._core import dispatch, interpreters
from rushlight._core.primitive import Operand, Plan, Rule
from rushlight._core.spec import Spec
from rushlight._core.state import clean_state, push
from rushlight._core.symbolic import hint
from rushlight._core.tensor import Array, Storage, Tensor, storage_of, wrap
from rushlight._primitives import copies


def is_filled(plan: Plan) -> bool:
    return all(getattr(each, "numel", 1) for each in (plan.spec, *plan.operands))


def decomposed(plan: Plan, operands: Sequence[Operand], rule: Rule) -> list[Value]:
    """The values that `rule` makes of windows. The last is the result. Nothing is computed."""
    with clean_state(), interpreters.BeneathAutograd():
        push(interpreters.Execution(recorder := _Recorder()))  # type: ignore[arg-type]
        tensors = [
            recorder.tensor_for(each) if isinstance(each, Window) else each for each in operands
        ]
        result = rule(*tensors, *plan.params)
        dispatch.call(copies.convert, result.reshape(plan.spec.shape), plan.spec)
    return recorder.builder.graph.values


class Placeholder(Storage):
    """Memory that no kernel has filled."""

    __slots__ = ()


def placeholder(spec: Spec, offset: int = 0, memory: Array | None = None) -> Tensor:
    """A tensor that no kernel fills, though it has memory as a real one does."""
    if memory is None:
        memory = np.empty(hint(offset + spec.span), np.uint8)  # whose pages stay untouched
    storage = Placeholder(memory)
    tensor, storage.nbytes = wrap(storage.window(spec, offset), spec), offset + spec.span
    tensor._storage_, tensor._counter_, tensor._offset_ = storage, [0], offset
    return tensor


class _Recorder:
    """Decompositions only compute, and never write."""

    def __init__(self) -> None:
        self.builder = GraphBuilder()
        self._values: dict[Storage, Value | None] = {}

    def tensor_for(self, window: Window) -> Tensor:
        self._values[storage_of(tensor := placeholder(window.spec, window.offset))] = window.value
        return tensor

    def _window(self, tensor: Tensor) -> Window:
        value = self._values.get(storage_of(tensor)) if tensor._spec_.numel else None
        return Window(value, tensor._offset_, tensor._spec_)

    def compute(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        noted = (self._window(each) if isinstance(each, Tensor) else each for each in operands)
        return self.tensor_for(Window(self.builder.call(plan, noted), 0, plan.spec))
