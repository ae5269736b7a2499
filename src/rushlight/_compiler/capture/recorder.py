"""Watches a call run eagerly, and notes the primitives that reach the kernels."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends.native import runtime
from rushlight._compiler.capture.refusal import Refusal
from rushlight._compiler.ir.graph import Call, Constant, Graph, Input, Store, Value, Window
from rushlight.autograd.graph import Node, next_sequence
from rushlight.core import devices, dispatch, dtypes, hardware, routing
from rushlight.core.primitive import Plan, Primitive, Rule
from rushlight.core.spec import Spec, make_spec
from rushlight.core.tensor_base import Storage, Tensor, storage_of, wrap
from rushlight.primitives import convolution, copies, matmul

LiveNumber = tuple[dict[str, Any], str, int | None]
# The fixed kernels that a replay is likely to need, which can be built while the recording goes on.
_LIBRARIES: dict[Primitive, tuple[str, ...]] = {
    matmul.matmul: ("matrices",),
    convolution.convolution: ("matrices", "windows"),
}


def address_of(tensor: Tensor) -> int:
    return tensor._array.__array_interface__["data"][0]


@dataclass(eq=False, slots=True)
class Buffer:
    """A stretch of memory, and the value that it holds now."""

    value: Value | None
    origin: Input | None = None  # for the caller's memory, which starts at `address`
    address: int = 0
    spec: Spec | None = None  # for memory that the call allocated


class Recorder:
    """The caller's tensors are known by address, so those that overlap share one input."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.graph = Graph()
        self.refusal: Refusal | None = None
        self.has_met_error = False  # of the kind that depends on values
        self.first_sequence = next_sequence()
        self.live_numbers: list[LiveNumber] = []
        self.anchored: set[Storage] = set()  # those in which the caller's tensors must not move
        self._own: set[Buffer] = set()
        self._known_nodes = {getattr(each, "_leaf", None) for each in tensors}
        self._known_nodes.update(each._node for each in tensors)
        spans = [(address_of(each), each._spec.span, at) for at, each in enumerate(tensors)]
        runs: list[list[int]] = []  # the first tensor, address and end of each
        for address, span, position in sorted(each for each in spans if each[1]):
            if runs and address < runs[-1][2]:
                runs[-1][::2] = min(runs[-1][0], position), max(runs[-1][2], address + span)
            else:
                runs.append([position, address, address + span])
        self.inputs: list[Buffer] = []
        for _, address, end in sorted(runs):
            value = self._input(end - address)
            self.inputs.append(Buffer(value, value, address))
        self._by_address = sorted(self.inputs, key=lambda buffer: buffer.address)
        self._addresses = [buffer.address for buffer in self._by_address]

    def _input(self, nbytes: int) -> Input:
        value = Input(self.graph.input_count, nbytes)
        self.graph.input_count += 1
        self.graph.values.append(value)
        return value

    def locate(self, tensor: Tensor) -> tuple[Buffer | None, int]:
        """The buffer that holds a tensor's elements, and how many bytes into it they start."""
        spec, label = tensor._spec, tensor._storage.label if tensor._storage else None
        if tensor._array is None:
            self.refuse("returns or stores a tensor that has no memory of its own")
        if not spec.numel or tensor._array is None:
            return None, 0
        if label in self._own:
            return label, tensor._offset
        address = address_of(tensor)
        position = bisect.bisect_right(self._addresses, address) - 1
        if position >= 0:
            buffer = self._by_address[position]
            offset = address - buffer.address
            assert buffer.origin is not None
            if offset + spec.span <= buffer.origin.nbytes and not offset % spec.dtype.itemsize:
                return buffer, offset
        self.refuse("uses a tensor that cannot be reached from its arguments or variables")
        return None, 0

    def _window(self, tensor: Tensor) -> Window:
        buffer, offset = self.locate(tensor)
        return Window(buffer and buffer.value, offset, tensor._spec)  # type: ignore[arg-type]

    def _label(self, tensor: Tensor, value: Value) -> Tensor:
        buffer = storage_of(tensor).label = Buffer(value, spec=tensor._spec)
        self._own.add(buffer)
        return tensor

    def compute(self, plan: Plan, operands: Sequence[Any]) -> Tensor:
        if plan.primitive in _LIBRARIES and plan.spec.dtype in (dtypes.float32, dtypes.float64):
            runtime.prepare(
                *(f"{name} {plan.spec.dtype.itemsize}" for name in _LIBRARIES[plan.primitive])
            )
        if self.refusal is None and is_decomposed(plan):
            return decomposed(plan, operands)
        try:
            result = routing.run_kernel(plan, operands)
        except Exception:
            self.has_met_error = True
            self.refuse(f"handles an error from {plan.primitive} that depends on values")
            raise
        if self.refusal is not None:
            return result
        if plan.primitive is copies.constant:
            values = hardware.on_host(result._array).copy()
            self.graph.values.append(constant := Constant(values, plan.spec))
            return self._label(result, constant)
        noted = (self._window(each) if isinstance(each, Tensor) else each for each in operands)
        self.graph.values.append(value := Call(plan, tuple(noted)))
        return self._label(result, value)

    def write(self, target: Tensor, value: Tensor) -> None:
        buffer, offset = self.locate(target)
        if buffer is not None and self.refusal is None:
            buffer.value = Store(Window(buffer.value, offset, target._spec), self._window(value))
            self.graph.values.append(buffer.value)

    def live_number(self, table: dict[str, Any], key: str, position: int | None) -> Any:
        value = table[key] if position is None else table[key][position]
        if self.refusal is not None:  # perhaps for fake tensors, which a real one may not join
            return value
        self.live_numbers.append((table, key, position))
        number = np.array(value, np.float64)
        tensor = wrap(number, make_spec((), dtypes.float64, devices.CPU))
        return self._label(tensor, self._input(number.nbytes))

    def backward(self, nodes: Collection[Node], targets: Collection[Node] | None) -> None:
        """A replay cannot see the history that the caller's tensors bring with them."""
        older = [node for node in nodes if node.sequence < self.first_sequence]
        entries = {
            edge
            for node in nodes
            if node.sequence > self.first_sequence
            for edge in node.edges
            if edge is not None and edge.sequence < self.first_sequence
        }
        if any(node.edges for node in older):
            # Stopping at the one such tensor that the pass meets is safe, whatever lies behind it.
            stops_there = targets is not None and len(targets) == 1 and entries <= set(targets)
            is_plain = stops_there and all(not node.hooks for node in entries)
            if not is_plain or len(older) == len(nodes) or not entries <= self._known_nodes:
                self.refuse("differentiates through operations that ran before it was called")
        elif not self._known_nodes.issuperset(older):
            self.refuse("differentiates by a tensor that cannot be reached from its variables")

    def depends_on_offset(self, tensor: Tensor) -> None:
        self.anchored.add(storage_of(tensor))

    def refuse(self, reason: str) -> None:
        if self.refusal is None:
            self.refusal = Refusal.here(reason)

    def finish(self, outputs: Sequence[Buffer]) -> Graph:
        """Name the results, and cut the graph loose from the storages that outlive the call."""
        self.graph.outputs = [(buffer.value, buffer.spec) for buffer in outputs]  # type: ignore[misc]
        for buffer in self.inputs:
            if buffer.value is not buffer.origin:
                self.graph.commits[buffer.origin] = buffer.value  # type: ignore[index, assignment]
        return self.graph

    def close(self) -> None:
        for buffer in self._own:
            buffer.value = None
        self._own.clear()
        self.anchored.clear()


def is_decomposed(plan: Plan) -> bool:
    return plan.primitive.decompose is not None and is_filled(plan)


def decomposed(plan: Plan, operands: Sequence[Any], rule: Rule | None = None) -> Tensor:
    rule = rule or plan.primitive.decompose
    assert rule is not None
    with routing.BeneathAutograd():
        result = rule(*operands, *plan.params)
        return dispatch.call(copies.convert, result.reshape(plan.spec.shape), plan.spec)


def is_filled(plan: Plan) -> bool:
    return all(getattr(each, "numel", 1) for each in (plan.spec, *plan.operands))
