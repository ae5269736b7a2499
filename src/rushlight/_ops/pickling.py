"""`copy.copy`, `copy.deepcopy` and `pickle`. Tensors that shared memory still do afterwards."""

from __future__ import annotations

import contextlib
import copy
import copyreg
import os
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from rushlight._backends.arrays import blocks
from rushlight._backends.arrays.shared_memory import SharedBlock
from rushlight._core import (
    conjugation,
    deferral,
    devices,
    dtypes,
    geometry,
    gpus,
    hardware,
    ownership,
    placement,
)
from rushlight._core.kinds import META, ZERO, Indirect, innermost, kind_of, open_dry_run
from rushlight._core.naming import home_of
from rushlight._core.relocation import storage_behind
from rushlight._core.spec import make_spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import (
    Array,
    Storage,
    Tensor,
    TensorBase,
    alias,
    rebind,
    storage_of,
    wrap,
)
from rushlight._ops import interop
from rushlight._ops.storage_classes import move_to_shared_memory


def attributes_of(tensor: Tensor) -> dict[str, Any]:
    """What a subclass has stored on an instance, in its `__dict__` or in slots of its own."""
    slots = copyreg._slotnames(type(tensor))  # type: ignore[attr-defined]
    attributes = dict(vars(tensor))
    for name in slots:
        if name not in TensorBase.__slots__:
            with contextlib.suppress(AttributeError):  # an empty slot
                attributes[name] = object.__getattribute__(tensor, name)
    return attributes


def set_attributes(tensor: Tensor, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        object.__setattr__(tensor, name, value)


def _rebuild_storage(memory: Array | None, nbytes: int = 0) -> Storage:
    if memory is None:
        return Storage(None, nbytes)
    return blocks.storage_over(np.require(memory, requirements=["C", "ALIGNED", "WRITEABLE"]))


def _reduce_storage(storage: Storage) -> tuple[Any, ...]:
    deferral.flush()
    return _rebuild_storage, (hardware.on_host(storage.memory), storage.nbytes)


def _rebuild_tensor(
    cls: type[Tensor],
    storage: Storage,
    offset: int,
    shape: geometry.Shape,
    strides: geometry.Shape,
    dtype: dtypes.dtype,
    requires_grad: bool,
    device: devices.device = devices.CPU,
    conjugated: dtypes.dtype | None = None,
) -> Tensor:
    spec = make_spec(shape, dtype, placement.resolve(device), strides)
    if storage.memory is None:
        result = alias((META if spec.device is devices.META else ZERO).new(spec), cls)
    else:
        gpus.place_storage(storage, spec.device)
        result = wrap(storage.window(spec, offset), spec, cls)
    result = _as_leaf(result, storage, offset, requires_grad)
    if conjugated is not None:
        rebind(result, conjugation.toggled(result, conjugated))
    return result


def _as_leaf(tensor: Tensor, storage: Storage, offset: int, requires_grad: bool) -> Tensor:
    tensor._storage_, tensor._counter_, tensor._offset_ = storage, [0], offset
    if (dry_run := open_dry_run()) is not None:
        dry_run.claim(tensor)
    return tensor.requires_grad_(requires_grad)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    spec = tensor._spec_
    layout = tensor._offset_, spec.shape, spec.strides, spec.dtype
    return *layout, tensor.requires_grad, spec.device, conjugation.stored_dtype(tensor)


class _ClassByRealName:
    """Unpickles as a class, by its real module, so that a pickle never needs the alias."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (f"{home_of(self._cls)}:{self._cls.__qualname__}",)


def reduce_tensor(self: Tensor) -> tuple[Any, ...]:
    """Pickle as a leaf on the same device, with class and attributes but no `grad` or hooks."""
    not_replayable("pickles a tensor")
    if kind_of(innermost(self)) is not META:
        interop.read(self, "pickling it")
    kind = type(self)
    cls = kind if home_of(kind) == kind.__module__ else _ClassByRealName(kind)
    state: object = vars(self) or None
    if slots := {k: x for k, x in attributes_of(self).items() if k not in vars(self)}:
        state = state, slots
    return _rebuild_tensor, (cls, storage_of(self), *_layout(self)), state


def shallow_copy(self: Tensor) -> Tensor:
    """A leaf over the same memory, with the same class and attributes."""
    result = alias(self, type(self)).requires_grad_(self.requires_grad)
    set_attributes(result, attributes_of(self))
    return result


def deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """A leaf in new memory, with copies of the `grad` and the attributes."""
    if not self.is_leaf:
        raise RuntimeError(
            "deepcopy works only on leaves, and this tensor has a grad_fn; use detach().clone()"
        )
    not_replayable("makes a deep copy of a tensor")
    inner = innermost(self)
    if inner is not self and not interop.lacks_values(inner):
        interop.read(self, "deepcopy()")  # a batch refuses
    storage = copy.deepcopy(storage_of(self), memo)
    if inner._array_ is None and not isinstance(inner._kind_, Indirect):
        result = alias(inner._kind_.new(self._spec_), type(self))
        _as_leaf(result, storage, self._offset_, self.requires_grad)
    else:
        result = _rebuild_tensor(type(self), storage, *_layout(self))
    memo[id(self)] = result
    result._grad = copy.deepcopy(self._grad, memo)
    set_attributes(result, copy.deepcopy(attributes_of(self), memo))
    return result


# `multiprocessing` moves tensors to shared memory, and sends them by reference.


def _is_sent_by_reference(storage: Storage) -> bool:
    if hardware.memory_of(storage.memory) is not None:
        raise NotImplementedError(
            "a tensor on a real GPU cannot be shared with another process; send its cpu()"
        )
    return storage.memory is not None and storage.nbytes > 0


def _reduce_shared_storage(storage: Storage) -> Any:
    if not _is_sent_by_reference(storage):
        return _reduce_storage(storage)
    move_to_shared_memory(storage)
    deferral.flush()
    block = ownership.block_of(storage.memory)
    return _rebuild_shared_storage, (
        block,
        storage.memory.ctypes.data - block.address,
        storage.nbytes,
    )


def _rebuild_shared_storage(block: SharedBlock, offset: int, nbytes: int) -> Storage:
    return blocks.storage_over(block.piece(offset, nbytes))


def _reduce_shared_tensor(tensor: Tensor) -> Any:
    if tensor._array_ is not None and _is_sent_by_reference(storage_behind(tensor)):
        move_to_shared_memory(tensor)
    return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def register_for_multiprocessing(cls: type[Tensor]) -> None:
    """Send this class's tensors by a reducer that need not search for each storage's holders."""
    if os.name == "posix":
        ForkingPickler.register(cls, _reduce_shared_tensor)


def register_storage_class(cls: type[Storage]) -> None:
    """Have its instances copied, pickled and sent as plain storages. Reducers go by exact class."""
    copyreg.pickle(cls, _reduce_storage)
    if os.name == "posix":
        ForkingPickler.register(cls, _reduce_shared_storage)


register_storage_class(Storage)
