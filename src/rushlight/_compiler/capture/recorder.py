"""Watches a call run eagerly, and notes the primitives that reach the kernels."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rushlight._backends.native import runtime
from rushlight._compiler.capture.refusal import Place, Refusal
from rushlight._compiler.capture.tensor_index import TensorIndices
from rushlight._compiler.ir.graph import (
    Graph,
    GraphBuilder,
    Input,
    SizeRead,
    Store,
    Value,
    Window,
)
from rushlight._compiler.passes.decomposition import Placeholder, placeholder
from rushlight._core import devices, dtypes, interpreters
from rushlight._core.primitive import Operand, Plan, Primitive, Rule, quiet
from rushlight._core.spec import Spec, make_spec
from rushlight._core.symbolic import Symbols, hint
from rushlight._core.tensor import Storage, Tensor, storage_of
from rushlight._core.warn import user_frame, user_place
from rushlight._primitives import contraction, convolution, copies, matmul, pointwise
from rushlight.autograd._nodes import Node, next_sequence

T = TypeVar("T", bool, int)
LiveNumber = tuple[dict[str, Any], str, int | None]
# The library kernels that a replay is likely to need, which can be built during the recording.
_LIBRARIES: dict[Primitive, tuple[str, ...]] = {
    matmul.matmul: ("matrices",),
    contraction.contraction: ("matrices",),
    convolution.convolution: ("matrices", "windows"),
}


def address_of(tensor: Tensor) -> int:
    address: int = tensor._array_.__array_interface__["data"][0]
    return address


@dataclass(eq=False, slots=True)
class Buffer:
    """A stretch of memory, and the value that it holds now."""

    value: Value | None
    origin: Input | None = None  # for the caller's memory, which starts at `address`
    address: int = 0
    spec: Spec | None = None  # for memory that the call allocated


def is_placeholder(value: object) -> bool:
    return isinstance(value, Tensor) and type(value._storage_) is Placeholder


class Recorder:
    """Builds the graph of a call. It knows inputs by address, so those that overlap share one."""

    def __init__(self, tensors: Sequence[Tensor], symbols: Symbols | None = None) -> None:
        self.builder = GraphBuilder(symbols)
        self.outcomes: list[int] = []  # of the reads of values, in order
        self.results: list[weakref.ref[Storage]] = []  # of the calls, in order
        self.read_places: list[Place] = []
        self.size_places: list[Place] = []  # those that bind a symbol
        self.converting: dict[int, dict[str, object]] = {}  # globals of code that may `int` a size
        self.refusal: Refusal | None = None
        self.first_sequence = next_sequence()
        self.live_numbers: list[LiveNumber] = []
        self.anchored: set[Storage] = set()  # those in which the caller's tensors must not move
        self.accumulated: set[Node | None] = set()  # the caller's, that `backward` has reached
        self.tensor_indices = TensorIndices()
        self._own: dict[weakref.ref[Storage], Buffer] = {}  # what the call allocated
        self._known_nodes = {getattr(each, "_leaf_", None) for each in tensors}
        self._known_nodes.update(each._node_ for each in tensors)
        spans = [
            (address_of(x), at, x._spec_.span) for at, x in enumerate(tensors) if x._spec_.numel
        ]
        runs: list[list[int]] = []  # the first tensor, address and end of each
        for address, position, span in sorted(spans):
            if runs and address < hint(runs[-1][2]):
                runs[-1][::2] = min(runs[-1][0], position), max(runs[-1][2], address + span)
            else:
                runs.append([position, address, address + span])
        self.inputs: list[Buffer] = []
        for _, address, end in sorted(runs):
            value = self.builder.input(end - address)
            self.inputs.append(Buffer(value, value, address))
        self._by_address = sorted(self.inputs, key=lambda buffer: buffer.address)
        self._addresses = [buffer.address for buffer in self._by_address]

    def locate(self, tensor: Tensor) -> tuple[Buffer | None, int]:
        """The buffer that holds a tensor's elements, and how many bytes into it they start."""
        spec, storage = tensor._spec_, tensor._storage_
        if tensor._array_ is None:
            self.refuse("returns or stores a tensor that has no memory of its own")
        if not spec.numel or tensor._array_ is None:
            return None, 0
        if storage is not None and (own := self._own.get(weakref.ref(storage))):
            return own, tensor._offset_
        address = address_of(tensor)
        position = bisect.bisect_right(self._addresses, address) - 1
        if position >= 0:
            buffer = self._by_address[position]
            offset = address - buffer.address + (tensor._offset_ - hint(tensor._offset_))
            assert buffer.origin is not None
            if offset + spec.span <= buffer.origin.nbytes and not offset % spec.dtype.itemsize:
                return buffer, offset
        self.refuse("uses a tensor that cannot be reached from its arguments or variables")
        return None, 0

    def _window(self, tensor: Tensor) -> Window:
        buffer, offset = self.locate(tensor)
        return Window(buffer and buffer.value, offset, tensor._spec_)  # type: ignore[arg-type]

    def _label(self, tensor: Tensor, value: Value) -> Tensor:
        self._own[weakref.ref(storage_of(tensor))] = Buffer(value, spec=tensor._spec_)
        return tensor

    def compute(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        if plan.primitive in _LIBRARIES and plan.spec.dtype in (dtypes.float32, dtypes.float64):
            runtime.prepare(
                *(f"{name} {plan.spec.dtype.itemsize}" for name in _LIBRARIES[plan.primitive])
            )
        result = self._result(plan, operands)
        self.results.append(weakref.ref(storage_of(result)))
        return result if self.refusal else self._label(result, self._call(plan, operands))

    def write(self, plan: Plan, operands: Sequence[Operand], target: Tensor, writer: Rule) -> None:
        self._run(plan, quiet().run, writer, target._array_, *interpreters.arrays_of(operands))
        if self.refusal is None:
            value = Window(self._call(plan, operands), 0, plan.spec)
            buffer, offset = self.locate(target)
            if buffer is not None and self.refusal is None:
                place = Window(buffer.value, offset, target._spec_)
                buffer.value = self.builder.add(Store(place, value))

    def _call(self, plan: Plan, operands: Sequence[Operand]) -> Value:
        noted = (self._window(each) if isinstance(each, Tensor) else each for each in operands)
        return self.builder.call(plan, noted)

    def _result(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        result: Tensor = self._run(plan, interpreters.run_kernel, plan, operands)
        return result

    def _run(self, plan: Plan, kernel: Rule, *arguments: object) -> Any:
        try:
            return kernel(*arguments)
        except Exception:
            self.refuse(f"handles an error from {plan.primitive} that depends on values")
            raise

    def _outcome(self, read: Callable[[], T]) -> T:
        self.outcomes.append(outcome := read())
        self.read_places.append(user_place())
        return outcome

    def _noted(self, primitive: Primitive, window: Window, *rest: object) -> Window:
        """A call that only replays make. The operands after the first are numbers."""
        count = len(primitive.operand_names) - 1
        plan = primitive.plan((window.spec, *map(type, rest[:count]), *rest[count:]))
        return Window(self.builder.call(plan, (window, *rest[:count])), 0, plan.spec)

    def branch(self, tensor: Tensor, read: Callable[[], bool]) -> bool:
        outcome = self._outcome(read)
        if self.refusal is None:
            is_same = self._noted(
                pointwise.ne if outcome else pointwise.eq, self._window(tensor), False
            )
            self._noted(copies.check_values, is_same, RuntimeError, "a branch goes the other way")
        return outcome

    def size(self, tensor: Tensor, read: Callable[[], int]) -> int:
        size, frame = self._outcome(read), user_frame()[0]
        if "int" in frame.f_code.co_names and "int" not in frame.f_globals:
            self.converting[id(frame.f_globals)] = frame.f_globals
        if (symbols := self.builder.graph.symbols) and size > 1:
            size = symbols.symbol(size, lowest=2)
            self.size_places.append(self.read_places[-1])
        if self.refusal is None:
            own = self._noted(copies.convert, self._window(tensor), tensor._spec_)
            self.builder.add(SizeRead(own, size))
        return size

    def live_number(self, table: dict[str, Any], key: str, position: int | None) -> Any:
        value = table[key] if position is None else table[key][position]
        if self.refusal is not None:  # perhaps for fake tensors, which a real one may not join
            return value
        self.live_numbers.append((table, key, position))
        plan = copies.full.plan((float, make_spec((), dtypes.float64, devices.CPU)))
        filled = self.builder.call(plan, [self.builder.number(float)])
        result = self._result(plan, (float(value),))
        self.results.append(weakref.ref(storage_of(result)))
        return self._label(result, filled)

    def backward(
        self, nodes: Collection[Node], targets: Collection[Node] | None, accumulates: bool
    ) -> None:
        """Refuse a backward pass into the history of the inputs, which a replay cannot see."""
        if accumulates:
            self.accumulated.update(self._known_nodes.intersection(nodes))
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

    def indexes_as_view(self, source: Tensor, dim: int) -> bool:
        self.tensor_indices.note(source, dim)
        return True

    def depends_on_offset(self, tensor: Tensor) -> None:
        self.anchored.add(storage_of(tensor))

    def refuse(self, reason: str) -> None:
        if self.refusal is None:
            self.refusal = Refusal.here(reason)

    def finish(self, outputs: Sequence[Buffer]) -> Graph:
        """Name the results, and cut the graph loose from the storages that outlive the call."""
        finals = [(buffer.origin, buffer.value) for buffer in self.inputs]
        return self.builder.finish([(x.value, x.spec) for x in outputs], finals)  # type: ignore[arg-type, misc]

    def close(self) -> None:
        for buffer in self._own.values():
            buffer.value = None
        self._own.clear()
        self.anchored.clear()
        self.tensor_indices.forget()


class SymbolicRecorder(Recorder):
    """Records with symbolic sizes, and runs no kernel, so that nothing happens a second time.

    Reads of values get the outcomes that they had in the `real` call. A result of that call which
    is still alive lends its memory, since another thread may look at the variable that holds it.
    """

    def __init__(
        self, tensors: Sequence[Tensor], symbols: Symbols | None, real: Recorder | None = None
    ) -> None:
        super().__init__(tensors, symbols)
        self._earlier = iter(real.outcomes if real else ())
        self._real_results = iter(real.results if real else ())

    def _result(self, plan: Plan, operands: Sequence[Operand]) -> Tensor:
        real = next(self._real_results, lambda: None)()
        fits = real is not None and real.nbytes == hint(plan.spec.span) and not plan.is_on_gpu
        return placeholder(plan.spec, memory=real.memory if real and fits else None)

    def indexes_as_view(self, source: Tensor, dim: int) -> bool:
        if not self.tensor_indices.are_views:
            next(self._earlier)  # the position, which the real call read
        return self.tensor_indices.are_views

    def new_input(self, spec: Spec) -> Tensor:
        """A tensor that stands for an input of the graph, and that must not be written."""
        return self._label(placeholder(spec), self.builder.input(spec.span))

    def _run(self, plan: Plan, kernel: Rule, *arguments: object) -> None:
        pass

    def _outcome(self, read: Callable[[], T]) -> T:
        return super()._outcome(self._earlier.__next__)  # type: ignore[return-value]
