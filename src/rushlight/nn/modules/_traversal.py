"""Finding a module's descendants, parameters and buffers. What is shared is listed once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rushlight._tensor import Tensor
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def named_children(self: Module) -> Iterator[tuple[str, Module]]:
    """The modules directly inside this one, with their names."""
    seen = set()
    for name, child in self._modules.items():
        if child is not None and child not in seen:
            seen.add(child)
            yield name, child


def children(self: Module) -> Iterator[Module]:
    """The modules directly inside this one."""
    for _, child in self.named_children():
        yield child


def named_modules(
    self: Module, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Module]]:
    """This module and all its descendants, with their dotted paths, except those in `memo`."""
    if memo is None:
        memo = set()
    if self in memo:
        return
    if remove_duplicate:
        memo.add(self)
    yield prefix, self
    for name, child in self._modules.items():
        if child is not None:
            yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)


def modules(self: Module) -> Iterator[Module]:
    """This module and all its descendants, parents first."""
    seen: set[Module] = set()
    pending: list[Module | None] = [self]
    while pending:
        module = pending.pop()
        if module is None or module in seen:
            continue
        if type(module).named_modules is not named_modules:  # overridden, so it has the say
            found = module.named_modules() if module is self else module.named_modules(seen)
            yield from (each for _, each in found)
        else:  # the same order, without making the names
            seen.add(module)
            yield module
            pending += reversed(module._modules.values())


def named_members(
    self: Module,
    get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
    prefix: str = "",
    recurse: bool = True,
    remove_duplicate: bool = True,
) -> Iterator[tuple[str, Any]]:
    """The members that `get_members_fn` lists for each module, with their dotted paths."""
    seen = set()
    owners: Iterable[tuple[str, Module]] = [(prefix, self)]
    if recurse:
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
    for path, owner in owners:
        for name, tensor in get_members_fn(owner):
            if tensor is not None and tensor not in seen:
                if remove_duplicate:
                    seen.add(tensor)
                yield _joined(path, name), tensor


def named_parameters(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Parameter]]:
    """The parameters, with their dotted paths."""
    return self._named_members(lambda x: x._parameters.items(), prefix, recurse, remove_duplicate)


def named_buffers(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """The buffers, with their dotted paths."""
    return self._named_members(lambda x: x._buffers.items(), prefix, recurse, remove_duplicate)


def parameters(self: Module, recurse: bool = True) -> Iterator[Parameter]:
    """The parameters of this module and, if `recurse`, of its descendants."""
    if type(self).named_parameters is not named_parameters:
        yield from (parameter for _, parameter in self.named_parameters(recurse=recurse))
        return
    seen = set()
    for owner in modules(self) if recurse else (self,):
        for parameter in owner._parameters.values():
            if parameter is not None and parameter not in seen:
                seen.add(parameter)
                yield parameter


def buffers(self: Module, recurse: bool = True) -> Iterator[Tensor]:
    """The buffers of this module and, if `recurse`, of its descendants."""
    for _, buffer in self.named_buffers(recurse=recurse):
        yield buffer
