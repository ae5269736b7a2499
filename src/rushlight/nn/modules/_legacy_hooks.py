"""The older backward hooks, which watch the last operation of a module's `forward`.

They leave the output alone, so unlike full hooks they allow writing to it in place.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.state import not_replayable
from rushlight._tensor import Tensor
from rushlight.autograd._engine import validated
from rushlight.autograd._hook_tables import Hook, add_hook
from rushlight.autograd.graph import Bundle, Node
from rushlight.nn.modules._backward_hooks import Gradients, replaced
from rushlight.nn.modules._legacy_operands import Listener, active_tap_mode

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


class _Listener:
    """Waits among a node's own hooks, where it changes nothing, until the node has run."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener

    def __call__(self, gradient: Any) -> None:
        return None


@functools.cache
def _with_listeners(kind: Any) -> type[Node]:
    """A subclass for the few nodes that are watched, so that all the others pay nothing."""

    def apply(self: Any, gradient: Any, wanted: Sequence[Any]) -> Sequence[Any]:
        grad_output: Gradients = (gradient,)
        if isinstance(gradient, Bundle):
            grad_output = tuple(map(gradient.get, range(len(self.outputs))))
        grad_input = tuple(
            validated(each, edge.spec, self) if edge and isinstance(each, Tensor) else None
            for edge, each in zip(self.edges, kind.apply(self, gradient, wanted), strict=True)
        )
        for each in tuple(self.hooks.on_gradient.values()):
            if isinstance(each, _Listener):
                grad_input = replaced(grad_input, each.listener(grad_input, grad_output))
        return grad_input

    return type(kind.__name__, (kind,), {"__slots__": (), "apply": apply, "has_listeners": True})


def hook_last_operation(module: Module, output: Any, hooks: Sequence[Hook]) -> None:
    while isinstance(output, (Mapping, list, tuple)) and output:
        parts = list(output.values() if isinstance(output, Mapping) else output)
        output = next((each for each in parts if isinstance(each, Tensor)), parts[0])
    node = output.grad_fn if isinstance(output, Tensor) else None
    if node is None:
        return
    not_replayable("calls a module with a hook from `register_backward_hook`")
    if not hasattr(node, "has_listeners"):
        node.__class__ = _with_listeners(type(node))  # type: ignore[arg-type]
    listeners: list[Listener] = [functools.partial(hook, module) for hook in hooks]
    if (tap_mode := active_tap_mode()) and (tap := tap_mode.taps.get(node)):
        tap.listeners += listeners
        listeners = [tap.note]
    for listener in listeners:
        add_hook(node.ensure_hooks().on_gradient, _Listener(listener))
