"""Operations whose derivatives the user writes."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight.autograd import anomaly
from rushlight.autograd.grad_mode import no_grad
from rushlight.autograd.graph import Bundle, Gradients, Node, Port, released_error, unpack
from rushlight.autograd.tape import check_writable, history, rewrite_history
from rushlight.core.dispatch import call
from rushlight.core.spec import Spec
from rushlight.core.state import state
from rushlight.core.tensor_base import Tensor, alias, counter_of, version_of
from rushlight.primitives import copies

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """What a `Function`'s forward hands to its backward. It also takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: Sequence[Tensor | None] = ()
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


class FunctionNode(Node):
    __slots__ = ("__weakref__", "context", "function", "is_tensor", "outputs", "ports", "saved")

    def __init__(
        self,
        function: type[Function],
        context: FunctionCtx,
        edges: Sequence[Node | None],
        is_tensor: Sequence[bool],
    ) -> None:
        super().__init__(edges, None)
        self.function, self.context, self.is_tensor = function, context, is_tensor
        self.outputs: list[Spec | None] = []
        # Each is a tensor, its version and, if it is a result, its position among them.
        self.saved: list[tuple[Tensor | None, int, int | None]] | None = []
        self.ports: dict[int, weakref.ref[Port]] = {}
        self.origin = anomaly.call_stack() if anomaly.mode.enabled else None
        context._owner = weakref.ref(self)

    def port(self, index: int) -> Port:
        reference = self.ports.get(index)
        port = reference() if reference else None
        if port is None:
            port = Port(self, index, self.outputs[index])  # type: ignore[arg-type]
            self.ports[index] = weakref.ref(port)
        return port

    def unpack_all(self) -> tuple[Tensor | None, ...]:
        if self.saved is None:
            raise released_error(self.name())
        return tuple(
            None
            if tensor is None
            else unpack(self, tensor, version, None if index is None else self.port(index))
            for tensor, version, index in self.saved
        )

    def apply(self, gradient: Bundle, wanted: Sequence[Any]) -> Gradients:
        incoming = [gradient.get(index) for index in range(len(self.outputs))]
        for index, spec in enumerate(self.outputs):
            if incoming[index] is None and spec is not None and self.context._materializes:
                incoming[index] = call(copies.full, 0, spec.fresh())
        returned = self.function.backward(self.context, *incoming)
        gradients = list(returned) if isinstance(returned, (tuple, list)) else [returned]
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
            self.saved = None

    @property
    def is_released(self) -> bool:
        return self.saved is None

    def name(self) -> str:
        return f"{self.function.__name__}Backward"


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`.

    `forward` takes `ctx` first, unless the class also defines `setup_context(ctx, inputs, output)`.
    """

    generate_vmap_rule: ClassVar[bool] = False

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the result. Gradients are off here."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Save what backward needs, for a `forward` that takes no `ctx`."""
        raise NotImplementedError("this Function does not define setup_context")

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        """Turn a gradient for each output into a gradient, or None, for each input."""
        return cls.vjp(ctx, *grad_outputs)

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        """Another name under which `backward` may be defined."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` and record `backward` as its derivative."""
        has_setup = cls.setup_context is not Function.setup_context
        if has_setup:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if any(isinstance(value, Tensor) and value.requires_grad for value in kwargs.values()):
            raise TypeError("apply() differentiates only tensors that are passed by position")
        edges = [history(arg) if isinstance(arg, Tensor) else None for arg in args]
        context = FunctionCtx(tuple(edge is not None for edge in edges))
        with no_grad():
            if has_setup:
                result = cls.forward(*args, **kwargs)
                cls.setup_context(context, args, result)
            else:
                result = cls.forward(context, *args, **kwargs)
        for tensor in context._dirty:
            counter_of(tensor)[0] += 1
        results = result if isinstance(result, tuple) else (result,)
        if state.grad_enabled and any(edges):
            node = FunctionNode(cls, context, edges, [isinstance(arg, Tensor) for arg in args])
            outputs = _connect(node, args, results)
        else:
            outputs = [_without_history(each, context) for each in results]
        if not isinstance(result, tuple):
            return outputs[0]
        return result._make(outputs) if hasattr(result, "_make") else tuple(outputs)


def _among(tensor: Any, group: Sequence[Any]) -> bool:
    return any(tensor is member for member in group)


def _without_history(result: Any, context: FunctionCtx) -> Any:
    has_history = isinstance(result, Tensor) and history(result) is not None
    return alias(result) if has_history and not _among(result, context._dirty) else result


def _connect(node: FunctionNode, inputs: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Give the results their history, and move what the context saved to the node."""
    context, outputs = node.context, list(results)
    node.outputs = [each._spec if isinstance(each, Tensor) else None for each in results]
    for tensor in context._dirty:
        if not _among(tensor, results) or not _among(tensor, inputs):
            raise RuntimeError("a tensor given to mark_dirty must be both an input and an output")
        check_writable(tensor, needs_gradient=True)
    positions: dict[int, int] = {}
    for index, result in enumerate(results):
        if not isinstance(result, Tensor):
            continue
        is_dirty = _among(result, context._dirty)
        if not result.dtype._differentiable or _among(result, context._constant):
            outputs[index] = _without_history(result, context)
            if is_dirty and result._view is None:
                result._node = None
            continue
        if is_dirty:
            rewrite_history(result, node.port(index))
        else:
            # A new tensor: forward may return an input, a view, or something that it keeps.
            outputs[index] = _with_history(result, node.port(index), inputs)
        if is_dirty or not _among(result, inputs):
            positions.setdefault(id(result), index)
    node.saved = [
        (None, 0, None)
        if tensor is None
        else (
            alias(tensor) if id(tensor) in positions else tensor,
            version_of(tensor),
            positions.get(id(tensor)),
        )
        for tensor in context._to_save
    ]
    context._to_save = context._dirty = context._constant = ()
    return outputs


def _with_history(result: Tensor, port: Port, inputs: Sequence[Any]) -> Tensor:
    storage = result._storage
    shares = storage and any(getattr(each, "_storage", None) is storage for each in inputs)
    if shares or _among(result, inputs):
        # An untracked view refuses differentiable writes, which would bypass the user's backward.
        with no_grad():
            result = result.view_as(result)
    else:
        result = alias(result)
    result._node = port
    return result


class _NoSecondDerivative(Function):
    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Any) -> Any:
        return tensors[:count]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("a backward marked @once_differentiable cannot be differentiated twice")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that has no derivative of its own, so that asking for one is an error."""

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *gradients: Any) -> Any:
        with no_grad():
            result = backward(ctx, *gradients)
        if not state.grad_enabled:
            return result
        results = tuple(result) if isinstance(result, (tuple, list)) else (result,)
        try:
            saved = ctx.saved_tensors
        except RuntimeError:  # they were overwritten or freed, so backward cannot have read them
            saved = ()
        return _NoSecondDerivative.apply(len(results), *results, *gradients, *saved)

    return guarded
