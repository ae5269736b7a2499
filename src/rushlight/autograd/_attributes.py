"""The attributes and methods through which a tensor takes part in autograd."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core.batching import Batch
from rushlight._core.dtypes import dtype
from rushlight._core.kinds import ZERO, Kind, Level, detached, kind_of, unwrap_closed
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor, alias, counter_of, rebind, version_of
from rushlight._core.warn import warn
from rushlight.autograd import _engine as engine
from rushlight.autograd._nodes import Leaf, Node, RemovableHandle, register
from rushlight.autograd._public_nodes import Node as PublicNode
from rushlight.autograd._public_nodes import edge_of
from rushlight.autograd._tape import check_writable, history, set_history


def unwrap_in_place(tensor: Tensor) -> Tensor:
    """Turn a tensor that has outlived its `grad` or `jvp` into its contents."""
    while is_differentiating(kind := kind_of(tensor)) and kind not in state.stack.levels:
        inner: Any = tensor._inner_
        rebind(tensor, inner)
        tensor._node_, tensor._view_ = inner._node_, inner._view_
    return tensor


def is_differentiating(kind: Kind | None) -> bool:
    return isinstance(kind, Level) and not isinstance(kind, Batch)


def constant_of(tensor: Tensor) -> Tensor:
    """The tensor beneath every `grad` and `jvp`, where parameters and their data live."""
    while is_differentiating(kind_of(tensor)):
        tensor = tensor._inner_  # type: ignore[assignment]
    return tensor


def requires_grad(self: Tensor) -> bool:
    """Whether gradients are computed for this tensor."""
    if self._array_ is None:
        self = unwrap_closed(self)
    return (self._node_ if self._view_ is None else history(self)) is not None


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Make a leaf require gradients, or stop it."""
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, not {type(requires_grad).__name__}")
    if self._array_ is None and isinstance(kind_of(unwrap_in_place(self)), Batch) and requires_grad:
        raise RuntimeError("a tensor cannot start to require grad inside vmap; use func.grad")
    if not is_leaf(self):
        if not requires_grad:
            raise RuntimeError("only a leaf can stop requiring grad; use detach() for this tensor")
    elif not requires_grad:
        self._node_ = None
    elif not self._spec_.dtype._differentiable:
        raise RuntimeError(f"only floating and complex tensors can require grad, not {self.dtype}")
    else:
        self._node_, self._view_ = leaf_of(self), None
    return self


def leaf_of(tensor: Tensor) -> Leaf:
    if not hasattr(tensor, "_leaf_"):
        tensor._leaf_ = Leaf(tensor)
    tensor._leaf_.spec = tensor._spec_
    return tensor._leaf_


def is_leaf(self: Tensor) -> bool:
    """Whether it has no history: it was made directly, or does not require gradients."""
    node = history(self if self._array_ is not None else unwrap_closed(self))
    return node is None or not node.edges


def grad_fn(self: Tensor) -> PublicNode | None:
    """The step of the backward pass that belongs to the operation which made this tensor."""
    node = None if is_leaf(self) else unwrap_closed(self)._node_
    return edge_of(node)[0]


def get_grad(self: Tensor) -> Tensor | None:
    """The gradient that `backward` has accumulated, or None."""
    if self._grad is None and self._node_ and self._node_.edges and not retains_grad(self):
        warn("this tensor is not a leaf, so backward leaves its grad empty; call retain_grad()")
    return self._grad


def set_grad(self: Tensor, value: Tensor | None) -> None:
    if value is not None:
        if not isinstance(value, Tensor):
            raise TypeError(f"grad must be a tensor or None, not {type(value).__name__}")
        if value is self:
            raise RuntimeError("a tensor cannot be its own grad")
        spec, hooks = self._spec_, getattr(getattr(self, "_leaf_", None), "hooks", None)
        if hooks is not None and hooks.grad_dtype is not ...:
            spec = spec.like(hooks.grad_dtype or value._spec_.dtype)
        if not value._spec_.is_alike(spec):
            raise RuntimeError(
                f"this tensor's grad must be {spec} on device {self.device}, not "
                f"{value._spec_} on {value.device}"
            )
        if value._array_ is None and value._kind_ is ZERO:  # backward must be able to add to it
            value = value.clone()
    self._grad = value


def get_grad_dtype(self: Tensor) -> dtype | None:
    """The dtype that this leaf's gradients are cast to and summed in, or None for any."""
    if not is_leaf(self):
        raise RuntimeError("only a leaf has a grad_dtype")
    hooks = getattr(getattr(self, "_leaf_", None), "hooks", None)
    return self._spec_.dtype if hooks is None or hooks.grad_dtype is ... else hooks.grad_dtype


def set_grad_dtype(self: Tensor, value: dtype | None) -> None:
    get_grad_dtype(self)
    if value is not None and not isinstance(value, dtype):
        raise RuntimeError(f"grad_dtype must be a dtype or None, not {type(value).__name__}")
    if self._grad is not None and value not in (None, self._grad._spec_.dtype):
        raise RuntimeError(
            f"grad_dtype cannot become {value} while grad is {self._grad._spec_}; "
            "set grad to None first"
        )
    not_replayable("sets a tensor's grad_dtype")
    leaf_of(unwrap_in_place(self)).ensure_hooks().grad_dtype = value


def delete_grad(self: Tensor) -> None:
    self._grad = None


def get_data(self: Tensor) -> Tensor:
    """The same memory without history. Autograd does not notice writes to it."""
    return detached(self, [0])


def set_data(self: Tensor, value: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"data must be a tensor, not {type(value).__name__}")
    if self._array_ is None or value._array_ is None:
        value = constant_of(value)
        if any(isinstance(kind_of(each), Batch) for each in (constant_of(self), value)):
            raise RuntimeError("a tensor cannot be given new data inside vmap; use copy_()")
        if is_differentiating(kind_of(unwrap_in_place(self))):
            set_data(inner := self._inner_, value)
            value = self._kind_.wrapper(inner, value._spec_)
    node = history(self)
    if node is not None and not value.dtype._differentiable:
        raise RuntimeError(f"a tensor that requires grad cannot take data of {value.dtype}")
    if value._storage_ is not self._storage_ or value._spec_ is not self._spec_:
        self._view_ = None
    rebind(self, value)
    if isinstance(node, Leaf):
        node.spec = self._spec_


def rearrange_(self: Tensor, view_of: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Turn a tensor into a view of itself, as `t_` does."""
    unwrap_in_place(self)
    if state.grad_enabled:
        check_writable(self, needs_gradient=False)
    node, old_view = history(self), self._view_
    result = view_of(self, *args, **kwargs)
    if result is self:
        return self
    rebind(self, result)
    counter_of(self)[0] += 1
    if hasattr(result, "_dual_"):
        self._dual_ = result._dual_
    if old_view is not None and result._view_ is not None:
        self._view_ = result._view_
        self._view_.tracked = old_view.tracked
        if not state.grad_enabled and old_view.tracked:
            self._view_.base_node = None  # its history is stale, so replay its path at the next use
    if state.grad_enabled:
        set_history(self, result._node_)
    elif isinstance(node, Leaf):
        node.spec = self._spec_
    return self


def detach(input: Tensor) -> Tensor:
    """The same memory without history."""
    return alias(input) if input._array_ is not None else detached(input)


def detach_(self: Tensor) -> Tensor:
    """Drop this tensor's history."""
    if unwrap_in_place(self)._view_ is not None:
        raise RuntimeError("a view cannot be detached in place; use detach()")
    rebind(self, detached(self))
    self._node_ = None
    if hasattr(self, "_dual_"):
        del self._dual_
    return self


def version(self: Tensor) -> int:
    """How many times this tensor, or a view that shares its counter, has been written."""
    not_replayable("reads a tensor's version")
    return version_of(self)


def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add this tensor's gradient to the `grad` of every leaf that it depends on."""
    engine.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


def _required_node(self: Tensor, action: str) -> Node:
    node = history(self)
    if node is None:
        raise RuntimeError(f"cannot {action} a tensor that does not require grad")
    return node


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook` with this value's gradient. What it returns, unless None, replaces that."""
    return register(_required_node(self, "hook").ensure_hooks().on_gradient, hook)


def register_post_accumulate_grad_hook(
    self: Tensor, hook: Callable[[Tensor], None]
) -> RemovableHandle:
    """Call `hook` with this leaf once a backward pass has updated its `grad`."""
    node = _required_node(self, "hook")
    if node.edges:
        raise RuntimeError("only a leaf accumulates gradients; use register_hook on this tensor")
    return register(node.ensure_hooks().after_accumulating, hook)


def retain_grad(self: Tensor) -> None:
    """Have backward fill this tensor's `grad` although it is not a leaf."""
    node = _required_node(self, "retain the gradient of")
    if node.edges:
        node.ensure_hooks().retained = weakref.ref(self)


def retains_grad(self: Tensor) -> bool:
    """Whether `retain_grad` was called on this tensor, which is not a leaf."""
    node = history(self)
    return bool(node and node.hooks and node.hooks.retained)
