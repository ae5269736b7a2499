"""Knows which modules are running, in the forward pass and in the backward one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Self

from rushlight._core.pytree import tree_leaves
from rushlight._tensor import Tensor
from rushlight.autograd import Variable
from rushlight.autograd.graph import register_multi_grad_hook
from rushlight.nn.modules import module as modules
from rushlight.nn.modules.module import Module

__all__ = ["ModuleTracker"]


class ModuleTracker:
    """Within the block, `parents` holds "Global" and the paths of the modules that are running.

    A path starts with the class of the outermost module. `is_bw` tells whether they are running
    backward.
    """

    def __init__(self) -> None:
        self.parents, self.is_bw = {"Global"}, False
        self._paths: weakref.WeakKeyDictionary[Module, str] = weakref.WeakKeyDictionary()
        self._removals: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        self._removals += [
            modules.register_module_forward_pre_hook(self._before).remove,
            modules.register_module_forward_hook(self._after, always_call=True).remove,
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        while self._removals:
            self._removals.pop()()

    def _path_of(self, module: Module) -> str:
        if module not in self._paths:
            for path, each in module.named_modules(prefix=type(module).__name__):
                self._paths.setdefault(each, path)
        return self._paths[module]

    def _before(self, module: Module, inputs: object) -> None:
        self.parents.add(path := self._path_of(module))
        self._at_gradients_of(inputs, path, is_entered=False)

    def _after(self, module: Module, inputs: object, outputs: object) -> None:
        self.parents.discard(path := self._path_of(module))
        self._at_gradients_of(outputs, path, is_entered=True)

    def _at_gradients_of(self, values: object, path: str, is_entered: bool) -> None:
        def cross(gradients: object) -> None:
            if not self.is_bw:
                self.is_bw = True
                Variable._execution_engine.queue_callback(self._end_backward)
            (self.parents.add if is_entered else self.parents.discard)(path)

        if tensors := [x for x in tree_leaves(values) if isinstance(x, Tensor) and x.requires_grad]:
            self._removals.append(register_multi_grad_hook(tensors, cross).remove)

    def _end_backward(self) -> None:
        self.parents, self.is_bw = {"Global"}, False
