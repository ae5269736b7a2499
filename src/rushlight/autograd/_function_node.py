"""A custom `Function` on the tape: its context and its node."""

from __future__ import annotations

import contextlib
import copy
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.dispatch import call
from rushlight._core.state import state
from rushlight._core.tensor import Tensor
from rushlight._primitives import copies
from rushlight.autograd import _anomaly as anomaly
from rushlight.autograd._nodes import (
    Bundle,
    Gradients,
    Node,
    Ported,
    released_error,
    unpack,
    with_history,
    with_tangent,
)

Slot = tuple[str, int]  # an attribute of a context, and a position among its leaves


class FunctionCtx:
    """What a `Function`'s forward hands to its backward. It also takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: Sequence[Tensor | None] = ()
        self._for_forward: Sequence[Tensor | None] | None = None
        self._dirty: Sequence[Tensor] = ()
        self._constant: Sequence[Tensor] = ()
        self._materializes = True
        self._owner: weakref.ref[FunctionNode] | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, with their history and a check against writes."""
        for position, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    f"save_for_backward takes tensors, but argument {position} is "
                    f"{type(tensor).__name__}; store it as an attribute of ctx"
                )
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Name the tensors that `jvp` needs. Reverse mode keeps none of them."""
        self._for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that forward wrote to. It must also return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, or None, for an output that was not used."""
        self._materializes = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        node = self._owner() if self._owner else None
        return tuple(self._to_save) if node is None else node.unpack_all()

    @property
    def saved_for_forward(self) -> tuple[Tensor | None, ...] | None:
        """What `save_for_forward` was given."""
        return None if self._for_forward is None else tuple(self._for_forward)

    def _mapped(self, convert: Callable[[Slot, Tensor], Tensor]) -> FunctionCtx:
        """A copy for another level, with each tensor converted."""
        other = copy.copy(self)
        other._to_save, other._owner = self.saved_tensors, None
        for name, value in vars(other).items():
            old, structure = pytree.tree_flatten(value)
            new = [
                convert((name, at), x) if isinstance(x, Tensor) else x for at, x in enumerate(old)
            ]
            if any(map(operator.is_not, new, old)):  # else the user's container stays the same one
                setattr(other, name, pytree.tree_unflatten(new, structure))
        return other


def listed(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, (tuple, list)) else [returned]


def results_of(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


def shaped_as(result: Any, outputs: Sequence[Any]) -> Any:
    if not isinstance(result, tuple):
        return outputs[0]
    return result._make(outputs) if hasattr(result, "_make") else tuple(outputs)


class FunctionNode(Ported):
    __slots__ = ("context", "function", "histories", "is_tensor", "results", "saved")

    def __init__(
        self,
        function: Any,  # a `Function`, or what stands for one under `vmap`
        context: FunctionCtx,
        edges: Sequence[Node | None],
        is_tensor: Sequence[bool],
    ) -> None:
        super().__init__(edges, [])
        self.function, self.context, self.is_tensor = function, context, is_tensor
        # Each is a tensor, its version and, if it is a result, its position among them.
        self.saved: list[tuple[Tensor | None, int, int | None]] | None = []
        self.histories: Sequence[Node | None] = ()  # that those had, which are not results
        self.results: dict[int, weakref.ref[Tensor]] = {}  # as forward made them, by position
        self.origin = anomaly.call_stack() if anomaly.mode.enabled else None

    def unpack_all(self) -> tuple[Tensor | None, ...]:
        if self.saved is None:
            raise released_error(self.name())
        tensors = [
            None
            if tensor is None
            else unpack(self, tensor, version, None if index is None else self.port(index))
            for tensor, version, index in self.saved
        ]
        for at, node in enumerate(self.histories if state.grad_enabled else ()):
            if (tensor := tensors[at]) is not None:
                tensors[at] = with_history(tensor, node)
        return tuple(tensors)

    @contextlib.contextmanager
    def _results_linked(self) -> Iterator[None]:
        """A result kept as `ctx.y` has its history only in this block, as that is a cycle."""
        alive = {id(y): at for at, each in self.results.items() if (y := each()) is not None}

        def linked(value: Any) -> Any:
            if id(value) in alive:
                port, value = self.port(alive[id(value)]), with_tangent(value)
                value._node_ = port
            return value

        fields, swapped = vars(self.context), {}
        for name, value in fields.items() if alive else ():
            if any(id(each) in alive for each in pytree.tree_leaves(value)):
                swapped[name] = value, pytree.tree_map(linked, value)
        fields.update({name: new for name, (_, new) in swapped.items()})
        try:
            yield
        finally:
            fields.update({k: old for k, (old, new) in swapped.items() if fields.get(k) is new})

    def apply(self, gradient: Bundle, wanted: Sequence[Any]) -> Gradients:
        incoming = [gradient.get(index) for index in range(len(self.outputs))]
        model = next(iter(gradient.values()), None)
        for index, spec in enumerate(self.outputs):
            if incoming[index] is None and spec is not None and self.context._materializes:
                incoming[index] = (
                    call(copies.full, 0, spec.fresh())
                    if model is None
                    else model.new_zeros(spec.shape, dtype=spec.dtype, device=spec.device)
                )
        with self._results_linked() if state.grad_enabled else contextlib.nullcontext():
            returned = self.function.backward(self.context, *incoming)
        gradients = listed(returned)
        count = len(self.edges)
        if len(gradients) < count or any(extra is not None for extra in gradients[count:]):
            raise RuntimeError(
                f"{self.name()} returned {len(gradients)} gradients, but forward has {count} inputs"
            )
        for position, is_tensor in enumerate(self.is_tensor):
            if not is_tensor and gradients[position] is not None:
                raise RuntimeError(
                    f"{self.name()} returned a gradient for input {position}, which is no tensor"
                )
        return gradients[:count]

    def release(self) -> None:
        if self.saved:
            self.saved, self.histories = None, ()

    @property
    def is_released(self) -> bool:
        return self.saved is None

    def name(self) -> str:
        return f"{self.function.__name__}Backward"
