"""The nodes of the tape. Each stands for one tensor value and knows where its gradient goes.

A node refers only to older nodes, and never to its own tensor, so reference counting alone frees a
graph and sorting by age orders it.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any

from rushlight._core.dispatch import call
from rushlight._core.dtypes import dtype
from rushlight._core.kinds import is_composite
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Tensor, alias, version_of
from rushlight._primitives import copies, pointwise
from rushlight.autograd._saving import Packed

next_sequence = itertools.count().__next__
by_age = operator.attrgetter("sequence")
Gradients = Sequence[Any]
# In place of a gradient, from a node that stands for many: this pass has no path along that edge.
UNREACHED: Any = object()


class Hooks:
    """What users have asked to happen when a value's gradient is known."""

    __slots__ = (
        "after",
        "after_accumulating",
        "before",
        "grad_dtype",
        "metadata",
        "on_gradient",
        "retained",
    )

    def __init__(self) -> None:
        self.on_gradient: dict[int, Callable[..., Any]] = {}
        self.after_accumulating: dict[int, Callable[..., Any]] = {}
        # Around the node itself. They see all its gradients, and may replace them.
        self.before: dict[int, Callable[..., Any]] = {}
        self.after: dict[int, Callable[..., Any]] = {}
        self.metadata: dict[object, object] = {}
        self.retained: weakref.ref[Tensor] | None = None
        self.grad_dtype: dtype | EllipsisType | None = ...  # if not the value's own; None for any

    @property
    def has_any(self) -> bool:
        calls = self.on_gradient or self.after_accumulating or self.retained
        return bool(calls or self.before or self.after) or self.grad_dtype is not ...


class RemovableHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, table: dict[int, Any]) -> None:
        self._table = table
        self.id = next_sequence()

    def remove(self) -> None:
        """Remove the hook. Removing it again does nothing."""
        self._table.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Node:
    """One step of a backward pass. Users see it through `graph.Node`."""

    __slots__ = ("__weakref__", "edges", "hooks", "origin", "sequence", "spec")
    takes_lazy_zeros = is_leaf = False
    hides_paths = False  # whether only running it tells which of its edges a gradient takes

    def __init__(self, edges: Sequence[Node | None], spec: Spec | None) -> None:
        self.edges = edges
        self.spec = spec  # None where the gradient is a `Bundle`
        self.sequence = next_sequence()
        self.hooks: Hooks | None = None
        self.origin: Any = None  # where the forward call was made, in anomaly mode

    def apply(self, gradient: Any, wanted: Sequence[Any]) -> Gradients:
        """A gradient or None for each edge; those that are not `wanted` may be left out."""
        raise NotImplementedError

    def release(self) -> None:
        """Drop the saved tensors."""

    def unfold(self) -> bool:
        """If it stands for all the nodes of a call, become the last of them, and say so."""
        return False

    def settle(self) -> None:
        """Make sure that every gradient of its value will pass through this very node."""

    @property
    def is_released(self) -> bool:
        return False

    def name(self) -> str:
        """The name of the step."""
        return type(self).__name__

    def ensure_hooks(self) -> Hooks:
        if self.hooks is None:
            self.settle()
            self.hooks = Hooks()
        return self.hooks

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Bundle(dict[int, Tensor]):
    """The gradients that have reached the outputs of a node with several, by position."""

    def __add__(self, other: Bundle) -> Bundle:
        return Bundle(self | other)


class Port(Node):
    """One output of a node that has several."""

    __slots__ = ("index",)

    def __init__(self, owner: Node, index: int, spec: Spec) -> None:
        super().__init__((owner,), spec)
        self.index = index

    def apply(self, gradient: Tensor, wanted: Sequence[Any]) -> Gradients:
        return (Bundle({self.index: gradient}),)


class Ported(Node):
    """A node with several outputs. It refers to their ports weakly, since they refer to it."""

    __slots__ = ("outputs", "ports")

    def __init__(self, edges: Sequence[Node | None], outputs: list[Spec | None]) -> None:
        super().__init__(edges, None)
        self.outputs = outputs
        self.ports: dict[int, weakref.ref[Port]] = {}

    def spec_of(self, index: int) -> Spec | None:
        return self.outputs[index]

    def port(self, index: int) -> Port:
        reference = self.ports.get(index)
        port = reference() if reference else None
        if port is None:
            port = Port(self, index, self.spec_of(index))  # type: ignore[arg-type]
            self.ports[index] = weakref.ref(port)
        return port


class Leaf(Node):
    """The end of the tape, which adds the gradient to a tensor's `grad`."""

    __slots__ = ("_tensor",)
    is_leaf = True

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), tensor._spec_)
        self._tensor = weakref.ref(tensor)

    @property
    def variable(self) -> Tensor | None:
        """The tensor, unless nothing refers to it any more."""
        return self._tensor()

    def apply(self, gradient: Tensor | None, wanted: Sequence[Any]) -> Gradients:
        tensor = self._tensor()
        if tensor is not None and tensor._node_ is self:
            if gradient is not None:
                accumulate(tensor, gradient)
            for hook in list(self.hooks.after_accumulating.values()) if self.hooks else ():
                if hook(tensor) is not None:
                    raise RuntimeError("a post-accumulate hook must return None")
        return ()

    def name(self) -> str:
        return "AccumulateGrad"


_accumulating = threading.RLock()
_unclaimed = threading.Condition(_accumulating)
_claims: dict[int, int] = {}  # by a tensor's id, the one thread that may add to its `grad`
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_accumulating._at_fork_reinit)  # type: ignore[attr-defined]
    os.register_at_fork(after_in_child=_claims.clear)


@contextlib.contextmanager
def claimed(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Within the block no other thread accumulates into these, so built code may."""
    with _accumulating:
        _wait_for(*tensors)
        own = dict.fromkeys({*map(id, tensors)} - _claims.keys(), threading.get_ident())
        _claims.update(own)
    try:
        yield
    finally:
        with _accumulating:
            for each in own:
                _claims.pop(each, None)
            _unclaimed.notify_all()


def _wait_for(*tensors: Tensor) -> None:
    while not {*map(_claims.get, map(id, tensors))} <= {None, threading.get_ident()}:
        _unclaimed.wait()


def accumulate(tensor: Tensor, gradient: Tensor) -> None:
    """Add to `grad`, which shares memory with nothing and is laid out like its tensor."""
    with _accumulating:
        if _claims:
            _wait_for(tensor)
        total = tensor._grad
        if gradient._array_ is None and is_composite(gradient) and not is_composite(total):
            if total is None:
                tensor._grad = gradient.clone()
                return
            gradient = gradient.to_dense()
        if total is None:
            spec, kind = tensor._spec_, gradient._spec_.dtype
            tensor._grad = as_grad(spec if spec.dtype is kind else spec.like(kind), gradient)
        elif total._array_ is None and is_composite(total):
            is_in_place = is_composite(gradient) and not state.grad_enabled
            tensor._grad = total.add_(gradient) if is_in_place else total.add(gradient)
        elif state.grad_enabled:
            tensor._grad = total + gradient
        elif total._array_ is not None and gradient._array_ is not None:
            call(pointwise.add, total, gradient, into=total)
        else:
            total.add_(gradient)


def grad_spec(spec: Spec) -> Spec:
    return spec if spec.is_dense else spec.fresh()


def as_grad(spec: Spec, gradient: Tensor) -> Tensor:
    """A copy for the `grad` of a tensor with this spec."""
    return call(copies.convert, gradient, grad_spec(spec))


def adopt(tensor: Tensor, gradient: Tensor) -> None:
    """`accumulate` with gradients off, for what `as_grad` gave."""
    with _accumulating:
        if _claims:
            _wait_for(tensor)
        if tensor._grad is None:
            tensor._grad = gradient
        elif is_composite(tensor._grad):
            tensor._grad = tensor._grad.add(gradient)
        else:
            tensor._grad.add_(gradient)


def register(table: dict[int, Any], hook: Callable[..., Any]) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
    handle = RemovableHandle(table)
    table[handle.id] = hook
    return handle


def replaced(gradients: tuple[Any, ...], result: object) -> tuple[Any, ...]:
    """The gradients after a hook that may return others in their place."""
    if result is None:
        return gradients
    if not isinstance(result, (tuple, list)) or len(result) != len(gradients):
        given = f"{len(result)}" if isinstance(result, (tuple, list)) else type(result).__name__
        raise RuntimeError(
            f"this backward hook must return None or a tuple of {len(gradients)} gradients, "
            f"not {given}"
        )
    return tuple(result)


def released_error(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name} cannot run backward a second time: the tensors it saved were freed by the first "
        "pass. Give retain_graph=True to that first backward() or grad()"
    )


def require_unwritten(reader: str, saved: Tensor, version: int) -> None:
    if version_of(saved) != version:
        raise RuntimeError(
            f"{reader} needs a tensor ({saved._spec_}) that has been modified by an inplace "
            f"operation: it was saved at version {version} and is at version {version_of(saved)}. "
            "Use the out-of-place form of that operation, or clone() the tensor before it"
        )


def unpack(user: Node, saved: Any, version: int, node: Node | None = None) -> Tensor:
    """A saved tensor, if it has not been written since. A saved result gets its `node` back."""
    if type(saved) is Packed:
        saved = saved.tensor()
    elif (saved._counter_[0] if saved._counter_ else 0) != version:
        require_unwritten(user.name(), saved, version)
    if node is None:
        return saved
    result = with_tangent(saved)
    result._node_ = node
    return result


def with_history(saved: Tensor, node: Node | None) -> Tensor:
    """A saved operand with the node that it had, though it may have been detached since."""
    now = saved._node_
    if node is None or now is node or (now is not None and now.edges) or state.pulls_back:
        return saved
    result = with_tangent(saved)
    result._node_ = node
    return result


def with_tangent(tensor: Tensor) -> Tensor:
    """An alias that loses only the history."""
    result = alias(tensor)
    if hasattr(tensor, "_dual_"):
        result._dual_ = tensor._dual_
    return result
