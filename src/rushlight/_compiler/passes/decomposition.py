"""Notes what a decomposition would do, without running it. Those only compute, and never write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._compiler.capture.recorder import decomposed, is_decomposed
from rushlight._compiler.ir.graph import Call, Constant, Value, Window
from rushlight.arrays import host
from rushlight.core.primitive import Plan, Rule
from rushlight.core.state import clean_state, state
from rushlight.core.tensor_base import Storage, Tensor, storage_of, wrap
from rushlight.primitives import copies


def sketch(plan: Plan, operands: Sequence[Any], rule: Rule | None = None) -> list[Value]:
    """The values that `rule`, or the primitive's own, makes of windows. The last is the result."""
    with clean_state():
        state.recorder, state.watchers = (sketcher := _Sketcher()), 1  # type: ignore[assignment]
        tensors = [_stand_in(each) if isinstance(each, Window) else each for each in operands]
        decomposed(plan, tensors, rule)
    return sketcher.values


def _stand_in(window: Window) -> Tensor:
    storage = Storage(np.empty(window.offset + window.spec.span, np.uint8))
    storage.label = window.value
    tensor = wrap(storage.window(window.spec, window.offset), window.spec)
    tensor._storage, tensor._counter, tensor._offset = storage, [0], window.offset
    return tensor


def _window(tensor: Tensor) -> Window:
    value = storage_of(tensor).label if tensor._spec.numel else None
    return Window(value, tensor._offset, tensor._spec)


class _Sketcher:
    def __init__(self) -> None:
        self.values: list[Value] = []

    def compute(self, plan: Plan, operands: Sequence[Any]) -> Tensor:
        if is_decomposed(plan):
            return decomposed(plan, operands)
        if plan.primitive is copies.constant:
            self.values.append(Constant(host.copied(operands[0], plan.spec), plan.spec))
        else:
            noted = (_window(each) if isinstance(each, Tensor) else each for each in operands)
            self.values.append(Call(plan, tuple(noted)))
        result = wrap(host.allocate(plan.spec), plan.spec)
        storage_of(result).label = self.values[-1]
        return result
