"""A module's members by dotted path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rushlight._tensor import Tensor
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


def _module_class() -> type[Module]:
    from rushlight.nn.modules.module import Module  # which imports this file

    return Module


def _member(owner: Module, name: str, kind: type) -> Any:
    member = getattr(owner, name, None)
    if not isinstance(member, kind):
        raise AttributeError(f"{owner._get_name()} has no {kind.__name__} named {name!r}")
    return member


def get_submodule(self: Module, target: str) -> Module:
    """The descendant at a dotted path; this module for an empty one."""
    module = self
    for name in target.split(".") if target else ():
        module = _member(module, name, _module_class())
    return module


def set_submodule(self: Module, target: str, module: Module, strict: bool = False) -> None:
    """Put a module at a dotted path, whose parent must exist. If `strict`, so must the path."""
    if not target:
        raise ValueError("set_submodule needs a path, and this one is empty")
    if not isinstance(module, _module_class()):
        raise ValueError(f"set_submodule needs a Module, not {type(module).__name__}")
    path, _, name = target.rpartition(".")
    parent = self.get_submodule(path)
    if strict or hasattr(parent, name):
        _member(parent, name, _module_class())
    setattr(parent, name, module)


def get_parameter(self: Module, target: str) -> Parameter:
    """The parameter at a dotted path."""
    path, _, name = target.rpartition(".")
    return _member(self.get_submodule(path), name, Parameter)


def get_buffer(self: Module, target: str) -> Tensor:
    """The buffer at a dotted path."""
    path, _, name = target.rpartition(".")
    owner = self.get_submodule(path)
    if name not in owner._buffers:
        raise AttributeError(f"{owner._get_name()} has no buffer {name!r}")
    return owner._buffers[name]  # type: ignore[return-value]
