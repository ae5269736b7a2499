"""From an archive's records to its module."""

from __future__ import annotations

import enum
import pickle
from typing import Any, ClassVar

from rushlight._core.layouts import strided
from rushlight._tensor import Tensor
from rushlight.jit._archive.enums import LAYOUTS
from rushlight.jit._archive.objects import Archived, ArchivedModule
from rushlight.jit._archive.program import Declaration, Program
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.serialization._loading import Storages
from rushlight.serialization._locations import MapLocation
from rushlight.serialization._rebuilding import rebuild_sparse_tensor
from rushlight.serialization._unpickling import WeightsOnlyUnpickler, dispatch_table, load_checked
from rushlight.serialization._zip_format import ZipReader

_VERSIONS = range(1, 11)
_MOST_SOURCE = 2**24  # bytes, whose syntax tree takes a hundred times as many


def _untagged(value: object, tag: object = None) -> object:
    return value


_TAGGERS = (
    "build_boollist", "build_doublelist", "build_intlist", "build_tensorlist", "restore_type_tag",
)  # fmt: skip


class _Unpickler(WeightsOnlyUnpickler):
    """Makes what the allow-list has, and objects of the archive's own classes."""

    def __init__(self, reader: ZipReader, program: Program, map_location: MapLocation) -> None:
        super().__init__(reader.pickle(), encoding="utf-8")
        self._program = program
        self.persistent_load = Storages(reader, map_location)

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch.jit._pickle" and name in _TAGGERS:
            return _untagged
        found = self._program.classes.get(f"{module}.{name}") or self.allowed.find(module, name)
        if found is None:
            raise NotImplementedError(
                f"the TorchScript archive uses {module}.{name}, which its source does not define "
                "and Rushlight does not provide"
            )
        return found

    def load_reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if isinstance(function, enum.EnumType):  # which is given a bare value
            self.stack[-2:] = [function(arguments)]
        elif function is _untagged:
            self.stack[-2:] = [_untagged(*arguments)]
        elif function is rebuild_sparse_tensor:  # whose arguments are not a checkpoint's
            layout, shape, requires_grad, *parts, _ = arguments
            tensor = function(LAYOUTS.constant(layout), (*parts, shape))
            self.stack[-2:] = [tensor.requires_grad_(requires_grad)]
        else:
            WeightsOnlyUnpickler.dispatch[pickle.REDUCE[0]](self)

    def load_newobj(self) -> None:
        cls, _ = self.stack[-2:]
        if not issubclass(cls, Archived):
            raise pickle.UnpicklingError(f"the TorchScript archive makes an object of {cls}")
        self.stack[-2:] = [instance := object.__new__(cls)]
        if isinstance(instance, Module):
            Module.__init__(instance)

    def load_build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if not isinstance(target, Archived):
            raise pickle.UnpicklingError("the TorchScript archive sets the state of plain data")
        declared = self._program.declarations[type(target)]
        if restore := declared.state_methods.get("__setstate__"):
            restore(target, state)
        else:
            vars(target).update({name: state[name] for name in declared.fields})
        if isinstance(target, ArchivedModule):
            _register_members(target, declared)

    dispatch: ClassVar[Any] = dispatch_table(
        WeightsOnlyUnpickler.dispatch, REDUCE=load_reduce, NEWOBJ=load_newobj, BUILD=load_build
    )


def _register_members(module: ArchivedModule, declared: Declaration) -> None:
    """Move a module's parameters, buffers and children from its attributes to their tables."""
    attributes = vars(module)
    for kind, table in ("__parameters__", module._parameters), ("__buffers__", module._buffers):
        for name in declared.lists[kind]:
            tensor = table[name] = attributes.pop(name, table.get(name))
            if not isinstance(tensor, Tensor | None):
                raise RuntimeError(f"the TorchScript archive is damaged: {name!r} is no tensor")
            if tensor is None or table is not module._parameters:
                continue
            # In place, since lists and other modules hold it too.
            if tensor.layout is strided:
                tensor.__class__ = Parameter
            else:
                vars(tensor)["_is_param"] = True
    for name in declared.fields:
        if isinstance(attributes.get(name), Module):
            module._modules[name] = attributes.pop(name)


def _version(reader: ZipReader) -> int:
    name = ".data/version" if ".data/version" in reader.names() else "version"
    text = reader.contents(name)[:20].strip().decode(errors="replace")
    if text not in map(str, _VERSIONS):
        raise NotImplementedError(
            f"the TorchScript archive has version {text!r}; Rushlight reads {_VERSIONS[0]} to "
            f"{_VERSIONS[-1]}"
        )
    return int(text)


def read(reader: ZipReader, map_location: MapLocation) -> ArchivedModule:
    paths = [name for name in reader.names() if name.startswith("code/") and name.endswith(".py")]
    if (size := sum(map(reader.size, paths))) > _MOST_SOURCE:
        raise RuntimeError(
            f"the TorchScript archive has {size} bytes of source, and the limit is {_MOST_SOURCE}"
        )
    sources = {path: reader.contents(path).decode(errors="replace") for path in paths}
    program = Program(sources, _version(reader))
    constants = load_checked(_Unpickler(reader.within("constants"), program, map_location))
    if not isinstance(constants, tuple):
        raise RuntimeError("the TorchScript archive is damaged: its constants are no tuple")
    program.define(constants)
    module = load_checked(_Unpickler(reader, program, map_location))
    if not isinstance(module, ArchivedModule):
        raise RuntimeError("the TorchScript archive is damaged: it holds no module")
    return module
