"""The older backward hooks, which watch the last operation of a module's `forward`.

They leave the output alone, so unlike full hooks they allow writing to it in place.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.state import not_replayable
from rushlight._tensor import Tensor
from rushlight.autograd._hook_tables import Hook
from rushlight.nn.modules._legacy_operands import Listener, active_tap_mode

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


def hook_last_operation(module: Module, output: Any, hooks: Sequence[Hook]) -> None:
    while isinstance(output, (Mapping, list, tuple)) and output:
        parts = list(output.values() if isinstance(output, Mapping) else output)
        output = next((each for each in parts if isinstance(each, Tensor)), parts[0])
    node = output.grad_fn if isinstance(output, Tensor) else None
    if node is None:
        return
    not_replayable("calls a module with a hook from `register_backward_hook`")
    listeners: list[Listener] = [functools.partial(hook, module) for hook in hooks]
    if (tap_mode := active_tap_mode()) and (tap := tap_mode.taps.get(node)):
        tap.listeners += listeners
        listeners = [tap.note]
    for listener in listeners:
        node.register_hook(listener)
