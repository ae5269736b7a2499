"""Writes a recorded graph as a Python function that calls its eager kernels in a row.

y = exp(x).sum(1)   ->   def run(a0): v1 = c0(a0._array_); v2 = c1(v1); return [v2]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._compiler.capture import rebuild
from rushlight._compiler.ir.graph import Call, Constant, Graph, Input, Value, Window
from rushlight._core import tensor as tensor_base
from rushlight._core.primitive import quiet
from rushlight._core.spec import Spec
from rushlight._core.tensor import storage_of, wrap
from rushlight._primitives.families import Pointwise


class KernelRow:
    """An input is a tensor or, if `is_array` says so, an array that has all its memory."""

    def __init__(self, graph: Graph, inputs: Sequence[Spec], is_array: Sequence[bool]) -> None:
        self._names: dict[Value | None, str] = {}
        self._specs: dict[Value | None, Spec] = {}
        self._tensors: dict[Value | None, str] = {}
        self._lines = [f"def run({', '.join(f'a{at}' for at in range(len(inputs)))}):"]
        self._namespace: dict[str, Any] = {
            "ndarray": np.ndarray,
            "storage_of": storage_of,
            "window": rebuild.window,
            "wrap": wrap,
        }
        self._views: dict[Window, str] = {}
        self._fixed: set[Value | None] = set()  # those that no input affects, which are made once
        for value in graph.values:
            if isinstance(value, Input):
                name, self._specs[value] = f"a{value.index}", inputs[value.index]
                self._names[value] = name if is_array[value.index] else f"{name}._array_"
                self._tensors.update({} if is_array[value.index] else {value: name})
            elif isinstance(value, Constant):
                self._names[value], self._specs[value] = self.constant(value.array), value.spec
                self._fixed.add(value)
            else:
                assert isinstance(value, Call)
                plan, given = value.plan, value.operands
                if isinstance(plan.primitive, Pointwise):
                    plan, given = quiet().run(plan.primitive.without_numbers, plan, given)
                texts = [self.array(x) if type(x) is Window else self.constant(x) for x in given]
                text = f"{self.constant(plan.kernel)}({', '.join(texts)})"
                if not value.plan.primitive.is_random and all(map(self._is_fixed, value.operands)):
                    self._fixed.add(value)
                self._names[value], self._specs[value] = self._define(text, value), value.plan.spec

    def _is_fixed(self, operand: object) -> bool:
        if isinstance(operand, Window):
            return operand.value in self._fixed
        return isinstance(operand, (int, float))

    def constant(self, value: object) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def _define(self, text: str, value: Value | None = None) -> str:
        if value in self._fixed:
            return self.constant(quiet().run(eval, text, self._namespace))
        self._lines.append(f"{(name := f'v{len(self._lines)}')} = {text}")
        return name

    def whole(self, value: Value | None) -> Window:
        return Window(value, 0, self._specs[value])

    def array(self, window: Window) -> str:
        if window.value is None:
            return self.constant(np.empty(window.spec.shape, window.spec.numpy))
        (value, offset, spec), name = window, self._names[window.value]
        if window == self.whole(value):
            return name
        if window not in self._views:
            if tensor := self._tensors.get(value):
                memory, start = f"storage_of({tensor}).memory", f"{tensor}._offset_ + {offset}"
            else:
                memory = name if self._specs[value].is_contiguous else f"{name}.ravel('K')"
                start = str(offset)
            dtype = self.constant(spec.numpy)
            text = f"ndarray({spec.shape}, {dtype}, {memory}, {start}, {spec.byte_strides})"
            self._views[window] = self._define(text, value)
        return self._views[window]

    def tensor(self, window: Window) -> str:
        """A tensor without history. Those of one value share their memory."""
        value, whole = window.value, self.whole(window.value)
        if value not in self._tensors:
            array = self._names[value] + ".copy('K')" * (value in self._fixed)
            text = f"wrap({array}, {self.constant(whole.spec)})"
            self._tensors[value] = self._define(text)
        if window == whole:
            return self._tensors[value]
        layout = f"{self.constant(window.spec)}, {window.offset}"
        return (
            f"window({self._tensors[value]}, {layout}, {self.constant(tensor_base._concrete)}, 1)"
        )

    def function(self, results: str) -> Callable[..., Any]:
        exec("\n    ".join([*self._lines, f"return {results}"]), self._namespace)
        function: Callable[..., Any] = self._namespace.pop("run")
        return function
