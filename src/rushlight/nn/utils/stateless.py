"""Calls a module with other tensors in place of its own."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight._ops.manipulation import stack
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.parametrize import type_before_parametrizations

__all__ = ["functional_call"]


def _merged(tables: Any) -> dict[str, Any]:
    if isinstance(tables, dict):
        return dict(tables)
    if not isinstance(tables, (list, tuple)) or not all(isinstance(x, dict) for x in tables):
        raise ValueError("the tensors must come as a dict, or as a list or tuple of dicts")
    counts = collections.Counter(name for table in tables for name in table)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{repeated} stand in more than one of the dicts")
    return {name: tensor for table in tables for name, tensor in table.items()}


def _with_tied(given: dict[str, Any], own: dict[str, Tensor]) -> dict[str, Any]:
    """A tensor that the module keeps under several names is replaced under them all."""
    if len(set(own.values())) == len(own):
        return given
    replacements: dict[Tensor, Any] = {}
    for name in given.keys() & own.keys():
        if replacements.setdefault(own[name], given[name]) is not given[name]:
            raise ValueError(
                f"{name!r} is tied to another name that was given a different tensor; "
                "give one of them, or tie_weights=False"
            )
    return given | {name: replacements[x] for name, x in own.items() if x in replacements}


def _place_of(owners: dict[str, Module], path: str) -> tuple[dict[str, Any], str]:
    prefix, _, name = path.rpartition(".")
    if prefix not in owners:
        owners[prefix] = owners[""].get_submodule(prefix)
    owner = owners[prefix]
    for table in (owner._parameters, owner._buffers):
        if name in table:
            return table, name
    if not isinstance(getattr(owner, name, None), (Tensor, type(None))):
        raise TypeError(f"{path!r} is no tensor of the module, so it cannot be replaced")
    return owner.__dict__, name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with the given tensors in place of those of the same names.

    With `strict` the names must be exactly the module's. A tensor that the call assigns to one of
    those names is put in the given dict, and the module is left as it was.
    """
    given = _merged(parameter_and_buffer_dicts)
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    replacements = _with_tied(given, own) if tie_weights else given
    if strict and replacements.keys() != own.keys():
        raise RuntimeError(
            f"the names do not match the module's: missing {sorted(own.keys() - replacements)}, "
            f"unexpected {sorted(replacements.keys() - own)}"
        )
    for path, tensor in replacements.items():
        if not isinstance(tensor, (Tensor, type(None))):
            raise TypeError(f"{path!r} must be replaced by a tensor, not {type(tensor).__name__}")
    owners = {"": module}
    places = {path: _place_of(owners, path) for path in replacements}
    originals = [(table, name, name in table, table.get(name)) for table, name in places.values()]
    for path, (table, name) in places.items():
        table[name] = replacements[path]
    try:
        arguments = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*arguments, **kwargs or {})
    finally:
        if isinstance(parameter_and_buffer_dicts, dict):
            for path, tensor in given.items():
                table, name = places[path]
                if table.get(name, tensor) is not tensor:
                    parameter_and_buffer_dicts[path] = table[name]
        for table, name, existed, original in originals:
            if existed:
                table[name] = original
            else:
                table.pop(name, None)


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of modules of one class, stacked as new leaves for `vmap`."""
    if not models:
        raise RuntimeError("stack_module_state needs at least one module")
    if len({(type_before_parametrizations(each), each.training) for each in models}) > 1:
        raise RuntimeError("the modules must have one class, and all be in training mode or none")

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        if any(table.keys() != tables[0].keys() for table in tables):
            raise RuntimeError("the modules must have parameters and buffers of the same names")
        result = {}
        for name, first in tables[0].items():
            tensors = [table[name] for table in tables]
            if any(each.requires_grad != first.requires_grad for each in tensors):
                raise RuntimeError(f"{name!r} requires grad in some of the modules but not in all")
            result[name] = stack(tensors).detach().requires_grad_(first.requires_grad)
        return result

    parameters = stacked([dict(each.named_parameters()) for each in models])
    return parameters, stacked([dict(each.named_buffers()) for each in models])


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
