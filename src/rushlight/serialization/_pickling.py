"""The pickler, which spells tensors and names as PyTorch does and sets the storages aside."""

from __future__ import annotations

import copyreg
import functools
import pickle
import sys
import threading
from collections import OrderedDict
from types import FunctionType
from typing import Any

import numpy as np

from rushlight._backends.arrays.generator import Generator
from rushlight._core import conjugation, deferral, devices, dtypes, hardware, layouts, ownership
from rushlight._core.geometry import Size
from rushlight._core.kinds import META, ZERO, innermost, is_composite, kind_of, open_dry_run
from rushlight._core.tensor import Array, alias
from rushlight._ops import interop, storages
from rushlight._ops.pickling import attributes_of
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage, typed
from rushlight._subclasses import wrappers
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.rnn import RNNBase
from rushlight.nn.modules.transformer import TransformerEncoderLayer
from rushlight.nn.parameter import Parameter
from rushlight.serialization import _names
from rushlight.serialization import _rebuilding as rebuilding
from rushlight.serialization._records import Record

Reduction = tuple[Any, ...]
_PythonPickler: Any = pickle._Pickler
_PLAIN_DATA = {bool, bytes, dict, float, int, list, str, tuple, type(None)}
_FRAMES_PER_LEVEL, _LEVELS_AT_ONCE = 5, 16
_DEEPEST = 2**15  # levels, from Python 3.12 on, which guards the C stack by other means
_recursion_lock = threading.Lock()


def _allow_frames(count: int) -> None:
    with _recursion_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + count)


def _bytes_on_host(memory: Array) -> memoryview:
    return ownership.bytes_of(hardware.on_host(memory)).data


class Pickler(_PythonPickler):  # type: ignore[misc]
    """Extends the pickler that is written in Python, since only that can rename a global."""

    def __init__(self, file: Any, protocol: int, is_legacy: bool) -> None:
        super().__init__(file, protocol)
        self._reference_end = (None,) * is_legacy
        # A file gives each storage one dtype. Holding the storages keeps their ids apart.
        self._storages: dict[UntypedStorage, tuple[str, dtypes.dtype]] = {}
        self._depth = 0
        self._deepest = max(sys.getrecursionlimit(), _DEEPEST * (sys.version_info >= (3, 12)))

    def records(self) -> dict[str, Record]:
        """Each storage's bytes, by key. In a dry run, those that it would not read are empty."""
        deferral.flush()
        records: dict[str, Record] = {}
        dry_run = open_dry_run()
        for storage, (key, dtype) in self._storages.items():
            memory, count = storage._core.memory, storage.nbytes() // dtype.itemsize
            is_kept = memory is not None and (not dry_run or dry_run.reads_record(dtype, count))
            kept = memory if is_kept else np.empty(0, np.uint8)
            records[key] = functools.partial(_bytes_on_host, kept)
        return records

    def counts(self) -> dict[str, int]:
        entries = self._storages.items()
        return {key: storage.nbytes() // dtype.itemsize for storage, (key, dtype) in entries}

    def _entry(self, storage: UntypedStorage, dtype: dtypes.dtype) -> tuple[str, dtypes.dtype]:
        if storage._core.memory is None and open_dry_run() is None:
            raise RuntimeError(f"cannot save a storage on {storage.device} that has no values")
        if storage.nbytes() % dtype.itemsize or dtype not in storages.STORAGE_TYPES:
            dtype = dtypes.uint8
        return self._storages.setdefault(storage, (str(len(self._storages)), dtype))

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, (TypedStorage, UntypedStorage)):
            return None
        key, dtype = self._entry(value.untyped(), value._element)
        if dtype is not value._element:
            raise RuntimeError(f"cannot save one storage as both {dtype} and {value._element}")
        storage_class, location = storages.STORAGE_TYPES[dtype], str(value.device)
        return "storage", storage_class, key, location, len(value), *self._reference_end

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if type(value) not in _PLAIN_DATA and id(value) not in self.memo:
            if (name := _names.torch_name(value)) is not None:
                module, _, name = name.rpartition(".")
                self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
                self.memoize(value)
                return
            if isinstance(value, str) and _names.is_ours(type(value).__module__):
                value = str.__str__(value)  # the alias's `__version__`
        # A level of nesting takes several of Python's frames here, and none in the C pickler.
        if self._depth >= self._deepest:
            raise RecursionError(f"cannot save an object nested over {self._deepest} levels deep")
        self._depth += 1
        frames = 0 if self._depth % _LEVELS_AT_ONCE else _LEVELS_AT_ONCE * _FRAMES_PER_LEVEL
        if frames:
            _allow_frames(frames)
        try:
            super().save(value, save_persistent_id)
        finally:
            self._depth -= 1
            if frames:
                _allow_frames(-frames)

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _PLAIN_DATA:
            return NotImplemented
        if is_composite(value):
            return _sparse(value)
        if isinstance(value, Tensor):
            return NotImplemented if _pickles_itself(type(value)) else self._tensor(value)
        if isinstance(value, Module):
            return _module(value, self.proto)
        return _other(value)

    def _tensor(self, tensor: Tensor) -> Reduction:
        cls = type(tensor)
        has_own_state = cls.__getstate__ is not object.__getstate__
        state = tensor.__getstate__() if has_own_state else attributes_of(tensor)
        if cls is Parameter:
            arguments: Reduction = alias(tensor), tensor.requires_grad, OrderedDict()
            if state:
                return rebuilding.rebuild_parameter_with_state, (*arguments, state)
            return rebuilding.rebuild_parameter, arguments
        function, fields = self._values(tensor)
        if cls is Tensor and not state:
            return function, fields
        return rebuilding.rebuild_from_type, (function, cls, fields, state)

    def _values(self, tensor: Tensor) -> Reduction:
        spec, requires_grad = tensor._spec_, tensor.requires_grad
        layout: Reduction
        fields: Reduction
        if kind_of(tensor) is wrappers.WRAPPER:
            if tensor._inner_ is None:
                layout = spec.shape, spec.strides, tensor._offset_ // spec.dtype.itemsize
                fields = type(tensor), spec.dtype, *layout, layouts.strided, spec.device
                return rebuilding.rebuild_wrapper_subclass, (*fields, requires_grad)
            tensor = tensor._inner_
        kind = kind_of(innermost(tensor))
        if kind is META:
            return rebuilding.rebuild_meta_tensor, (
                spec.dtype,
                spec.shape,
                spec.strides,
                requires_grad,
            )
        if tensor._array_ is None:
            interop.read(tensor, "saving it")  # a fake or a batch refuses
        conjugated = conjugation.stored_dtype(tensor)
        if kind is ZERO or conjugated not in (None, spec.dtype):
            tensor = tensor.clone()
            spec = tensor._spec_
        storage = storages.untyped_storage(tensor)
        _, dtype = self._entry(storage, spec.dtype)
        layout = tensor._offset_ // spec.dtype.itemsize, spec.shape, spec.strides
        fields = typed(storage, dtype), *layout, requires_grad, OrderedDict()
        flags = [{"conj": True}] if conjugated is spec.dtype else []
        if dtype is spec.dtype:
            return rebuilding.rebuild_tensor_v2, (*fields, *flags)
        return rebuilding.rebuild_tensor_v3, (*fields, spec.dtype, *flags)


def _sparse(tensor: Any) -> Reduction:
    from rushlight.sparse._objects import saved_form

    state = {name: value for name, value in vars(tensor).items() if name != "_is_param"}
    if isinstance(tensor, Parameter):
        arguments: Reduction = tensor.detach(), tensor.requires_grad, OrderedDict()
        return rebuilding.rebuild_parameter_with_state, (*arguments, state)
    call = rebuilding.rebuild_sparse_tensor, saved_form(tensor)
    return (rebuilding.rebuild_from_type, (call[0], Tensor, call[1], state)) if state else call


def _pickles_itself(cls: type[Tensor]) -> bool:
    """Whether a subclass has its own way. `Tensor` and its wrappers share theirs with `pickle`."""
    is_inherited = cls.__reduce__ in (Tensor.__reduce__, wrappers.pickled)
    return not is_inherited or cls.__reduce_ex__ is not Tensor.__reduce_ex__


def _module(module: Module, protocol: int) -> Any:
    """A module with the attributes that PyTorch's class of the same name relies on."""
    reduction: Any = module.__reduce_ex__(protocol)
    if reduction[0] is not copyreg.__newobj__ or type(reduction[2]) is not dict:  # type: ignore[attr-defined]
        return reduction
    state = dict(reduction[2])
    for name, value in state.items():
        if isinstance(value, dict) and name.startswith("_") and "_hooks" in name:
            state[name] = OrderedDict(value)  # it refers to these weakly, which a dict forbids
    if isinstance(module, RNNBase):
        state["_flat_weights"] = module._flat_weights
    if isinstance(module, TransformerEncoderLayer):
        state.setdefault("activation_relu_or_gelu", 0)  # which turns its fused path off
    return *reduction[:2], state, *reduction[3:]


def _other(value: Any) -> Any:
    if isinstance(value, devices.device):
        return devices.device, (value.type, value.index)[: 1 if value.index is None else 2]
    if isinstance(value, Size):
        return Size, (tuple(value),)
    if isinstance(value, layouts.layout):
        return rebuilding.get_layout, (repr(value),)
    if isinstance(value, Generator):
        return Generator, (value.device,), (value.initial_seed(), None, value.get_state())
    if _names.is_result_type(type(value)):
        return type(value), (tuple(value), {})
    if isinstance(value, FunctionType):
        name = value.__qualname__.removeprefix("Tensor.")
        if getattr(Tensor, name, None) is value:
            return getattr, (Tensor, name)
    return NotImplemented
