"""The function that an archive means by `torch.NAME` or `ops.SPACE.NAME`."""

from __future__ import annotations

import importlib
from typing import Any

import rushlight
from rushlight._subclasses.aten import aten
from rushlight._subclasses.interception import LAZY_NAMESPACES, is_operator
from rushlight._tensor import Tensor
from rushlight.jit._archive import layers, tensors, values
from rushlight.jit._archive.values import Function

_PRIM = values.PRIM | tensors.PRIM | layers.PRIM
_FOR_TENSORS = tensors.ATEN | layers.ATEN
# A tensor in second place leaves these operators of a list or a dict.
_OF_CONTAINERS = (list, tuple, dict, str)


def _public(name: str) -> Function | None:
    """The public function or method of this name, which autocast and subclasses see as usual."""
    family, _, rest = name.partition("_")
    if family in LAZY_NAMESPACES:
        found = getattr(getattr(rushlight, family, None), rest, None)
    else:
        found = getattr(rushlight, name, None) or getattr(Tensor, name, None)
    return found if is_operator(name, found) else getattr(aten, name, None)


def _either(for_tensors: Function, for_values: Function) -> Function:
    def run(first: Any, *args: Any, **options: Any) -> object:
        if isinstance(first, Tensor) or (
            args and isinstance(args[0], Tensor) and not isinstance(first, _OF_CONTAINERS)
        ):
            return for_tensors(first, *args, **options)
        return for_values(first, *args, **options)

    return run


def find(space: str, name: str, version: int) -> Function | None:
    """The operator, as an archive of this version means it; None if Rushlight lacks it."""
    if space == "prim":
        return _PRIM.get(name)
    if space != "aten":
        return getattr(getattr(importlib.import_module("rushlight.ops"), space, None), name, None)
    changed, outdated = tensors.OUTDATED.get(name, (0, None))
    for_tensors = outdated if version < changed else _FOR_TENSORS.get(name) or _public(name)
    for_values = values.ATEN.get(name)
    if for_tensors and for_values:
        return _either(for_tensors, for_values)
    return for_tensors or for_values
