"""Finds the parameters, their gradients and the optimizers' state among a dry run's storages."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._core.tensor import Tensor
from rushlight._tools.plan.memory import GRADIENTS, OPTIMIZER_STATE, OTHER, PARAMETERS
from rushlight._tools.plan.tensors import PlanKind
from rushlight.nn.modules.module import Module


def _tensors_in(value: Any, depth: int = 4) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, (dict, list, tuple)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each, depth - 1)


class Weights:
    def __init__(self, kind: PlanKind) -> None:
        self._kind = kind
        self._tensors: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._owners: dict[int, str] = {}
        self.count = self.trainable = 0

    def add(self, weight: Tensor, *sharing: Tensor) -> None:
        """Track a weight, and make it fake, with the tensors that share its memory."""
        if self._tensors.get(id(weight)) is not weight:
            self._tensors[id(weight)] = weight
            self._owners.pop(id(weight), None)
        if weight._array_ is not None and weight.requires_grad and not self._kind.is_real:
            self._kind.make_fake(weight, *sharing)
        self._mark(weight, PARAMETERS, None)

    def add_model(self, named: Iterable[tuple[str, Module]]) -> None:
        for name, module in named:
            for weight in module.parameters(recurse=False):
                self.add(weight)
                self._owners[id(weight)] = name
            for buffer in module.buffers(recurse=False):
                self._mark(buffer, OTHER, name)

    def add_optimizer(self, optimizer: Any) -> None:
        for group in getattr(optimizer, "param_groups", ()):
            for weight in _tensors_in(group["params"]):
                self.add(weight)

    def mark_state(self, optimizer: Any) -> None:
        for weight, state in list(getattr(optimizer, "state", {}).items()):
            for each in _tensors_in(state):
                if id(each) not in self._tensors:
                    self._mark(each, OPTIMIZER_STATE, self._owners.get(id(weight)))

    def classify(self, keeps_larger: bool = False) -> None:
        """Mark what is a parameter or a gradient now, and count the parameters."""
        sizes: dict[tuple[int, ...], tuple[int, bool]] = {}
        for key, weight in list(self._tensors.items()):
            if self._mark(weight, PARAMETERS, self._owners.get(key)):
                place = id(weight._storage_), weight._offset_, weight._spec_.numel
                sizes[place] = weight._spec_.numel, weight.requires_grad
            if weight._grad is not None:
                self._mark(weight._grad, GRADIENTS, self._owners.get(key))
        count = sum(size for size, _ in sizes.values())
        if count >= self.count or not keeps_larger:
            self.count = count
            self.trainable = sum(size for size, is_trained in sizes.values() if is_trained)

    def _mark(self, tensor: Tensor, role: str, owner: str | None) -> bool:
        block = self._kind.block_of(tensor)
        if block is not None:
            block.entry.role, block.entry.module = role, owner or block.entry.module
        return block is not None
