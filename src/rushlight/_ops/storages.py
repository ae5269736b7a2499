"""A tensor's storage: getting, setting, resizing, sharing and pinning it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from rushlight._backends.arrays import blocks
from rushlight._core import devices, dtypes, geometry, holders, layouts, relocation
from rushlight._core.batching import Batch
from rushlight._core.geometry import integers
from rushlight._core.kinds import META, Indirect, Valueless, innermost, kind_of, open_dry_run
from rushlight._core.spec import Spec, make_spec
from rushlight._core.state import not_replayable, state
from rushlight._core.tensor import Tensor, counter_of, storage_of, version_of
from rushlight._ops import storage_classes
from rushlight._ops._support import Sizes, spec_of, with_dense_gradient
from rushlight._ops.manipulation import cat
from rushlight._ops.storage_classes import TypedStorage, UntypedStorage, tensor_over, typed
from rushlight.autograd._attributes import constant_of, rearrange_, set_data
from rushlight.autograd._tape import check_writable, set_history

__all__ = [
    "BFloat16Storage", "BoolStorage", "ByteStorage", "CharStorage", "ComplexDoubleStorage",
    "ComplexFloatStorage", "DoubleStorage", "FloatStorage", "HalfStorage", "IntStorage",
    "LongStorage", "ShortStorage", "Storage", "is_storage",
]  # fmt: skip


# Classes such as `FloatStorage`


class StorageType(type):
    """A class such as `FloatStorage`: it makes a `TypedStorage`, and `isinstance` tests one."""

    dtype: dtypes.dtype

    def __call__(cls, data: Any = 0, *, wrap_storage: UntypedStorage | None = None) -> TypedStorage:
        return TypedStorage(data, wrap_storage=wrap_storage, dtype=cls.dtype)

    def __instancecheck__(cls, instance: Any) -> bool:
        return (
            isinstance(instance, TypedStorage)
            and instance.dtype is cls.dtype
            and instance.device is devices.CPU
        )

    def from_buffer(
        cls, buffer: Any, byte_order: str = "native", count: int = -1, offset: int = 0
    ) -> TypedStorage:
        """A copy of the elements in a buffer."""
        copied = UntypedStorage.from_buffer(buffer, byte_order, count, offset, cls.dtype)
        return typed(copied, cls.dtype)

    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """Map the first `size` elements of a file. If `shared`, writes reach it."""
        nbytes = size * cls.dtype.itemsize
        return typed(UntypedStorage.from_file(filename, shared, nbytes), cls.dtype)


STORAGE_TYPES: dict[dtypes.dtype, StorageType] = {}


def _storage_type(name: str, dtype: dtypes.dtype) -> StorageType:
    doc = f"Makes a storage of {dtype._name} from a size or from values."
    fields = {"dtype": dtype, "__doc__": doc, "__module__": __name__}
    return STORAGE_TYPES.setdefault(dtype, StorageType(name, (), fields))


BoolStorage = _storage_type("BoolStorage", dtypes.bool_)
ByteStorage = _storage_type("ByteStorage", dtypes.uint8)
CharStorage = _storage_type("CharStorage", dtypes.int8)
ShortStorage = _storage_type("ShortStorage", dtypes.int16)
IntStorage = _storage_type("IntStorage", dtypes.int32)
LongStorage = _storage_type("LongStorage", dtypes.int64)
HalfStorage = _storage_type("HalfStorage", dtypes.float16)
BFloat16Storage = _storage_type("BFloat16Storage", dtypes.bfloat16)
Storage = FloatStorage = _storage_type("FloatStorage", dtypes.float32)
DoubleStorage = _storage_type("DoubleStorage", dtypes.float64)
ComplexFloatStorage = _storage_type("ComplexFloatStorage", dtypes.complex64)
ComplexDoubleStorage = _storage_type("ComplexDoubleStorage", dtypes.complex128)


def is_storage(obj: object, /) -> bool:
    """Whether this is a storage, typed or not."""
    return isinstance(obj, (TypedStorage, UntypedStorage))


# Between a tensor and its storage


def untyped_storage(self: Tensor) -> UntypedStorage:
    """The bytes that this tensor shares with its views."""
    if isinstance(kind_of(constant_of(self)), Batch):
        raise NotImplementedError("inside vmap a tensor is a batch, which has no one storage")
    inner = innermost(self)
    kind = kind_of(inner)
    valueless = kind if isinstance(kind, Valueless) else META
    return storage_classes.untyped(storage_of(inner), inner._spec_.device, valueless)


def storage(self: Tensor) -> TypedStorage:
    """The storage, as elements of this tensor's dtype."""
    return typed(untyped_storage(self), self._spec_.dtype)


def _view_for_set(
    like: Tensor, source: Any, offset: int | None, size: Any, stride: Sequence[int] | None
) -> Tensor:
    """The view that the arguments of `set_` describe, without history."""
    dtype, device = like._spec_.dtype, like._spec_.device
    if not (isinstance(source, Tensor) or is_storage(source)):
        raise TypeError(f"set_ takes a tensor or a storage, not {type(source).__name__}")
    if getattr(source, "dtype", dtype) is not dtype:
        raise RuntimeError(f"a tensor of {dtype} cannot be set to elements of {source.dtype}")
    if source.device is not device:
        raise RuntimeError(f"a tensor on device {device} cannot be set to data on {source.device}")
    if size is None and (offset is not None or stride is not None):
        raise TypeError("set_ needs a size to go with an offset or with strides")
    offset = operator.index(offset or 0)
    if isinstance(source, Tensor):
        if size is None:
            return source.detach()
        if not source._spec_.is_contiguous:
            raise RuntimeError("set_ takes a size only with a storage or a contiguous tensor")
        offset, source = offset + source._offset_ // dtype.itemsize, untyped_storage(source)
    shape = (source.nbytes() // dtype.itemsize,) if size is None else tuple(map(int, size))
    strides = tuple(map(int, stride)) if stride else geometry.dense_strides(shape)
    if len(strides) != len(shape):
        raise RuntimeError(f"size {shape} needs as many strides, not {strides}")
    spec, untyped = make_spec(shape, dtype, device, strides), source.untyped()
    needed = offset * dtype.itemsize + spec.span
    if spec.numel and min(offset, *strides, 0) == 0 and needed > untyped.nbytes():
        untyped.resize_(needed)
    return tensor_over(untyped, spec, offset)


def set_(
    self: Tensor,
    source: Tensor | TypedStorage | UntypedStorage | None = None,
    storage_offset: int | None = None,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Use the memory of a tensor, or of a storage, which may grow. With neither, become empty."""
    not_replayable("calls set_()")
    if source is None:
        source = self.new_empty(0)
    value = _view_for_set(self, source, storage_offset, size, stride)
    is_taped = state.grad_enabled and getattr(source, "requires_grad", False)
    if state.grad_enabled:
        check_writable(self, is_taped)
    if is_taped and (size is not None or state.stack.levels):
        raise NotImplementedError("set_ has no derivative with a size or in a transform; detach()")
    node = source.clone()._node_ if is_taped and isinstance(source, Tensor) else None
    set_data(self, value)
    counter_of(self)[0] += 1
    if state.grad_enabled:
        self._view_ = None
        set_history(self, node)
    return self


def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both show the same memory, with the same offset, shape and strides."""
    not_replayable("calls is_set_to()")
    layouts = [
        (storage_of(x), x._offset_, x._spec_.shape, x._spec_.strides) for x in (self, tensor)
    ]
    return layouts[0] == layouts[1]


def is_shared(self: Tensor) -> bool:
    """Whether other processes can see writes to it. That is said of all tensors on a GPU."""
    return untyped_storage(self).is_shared()


def share_memory_(self: Tensor) -> Tensor:
    """Move it, with its views, to memory that other processes can share."""
    has_memory = self._array_ is not None or isinstance(kind_of(self), Indirect)
    if has_memory and not is_shared(self):
        storage_classes.move_to_shared_memory(self)
    return self


def is_pinned(self: Tensor) -> bool:
    """Whether its memory was made by `pin_memory`."""
    return untyped_storage(innermost(self)).is_pinned()


def pin_memory(self: Tensor) -> Tensor:
    """A copy in pinned memory, through which gradients flow; itself if it is already there."""
    storage_classes.require_pinnable(self._spec_.device)
    if is_pinned(self):
        return self
    result = self.clone()
    if (inner := innermost(result))._array_ is not None:
        relocation.move(inner, blocks.pinned(storage_of(inner).nbytes))
    return result


# Resizing in place


def _capacity(tensor: Tensor, needed: int) -> int:
    """How many elements of memory, from the tensor's first on, it may take."""
    spec = tensor._spec_
    own = spec.span // spec.dtype.itemsize
    if needed <= own or isinstance(kind_of(constant_of(tensor)), Batch):  # the next sample follows
        return own
    not_replayable("enlarges a tensor in place, which depends on its storage offset")
    return max(storage_of(tensor).nbytes - tensor._offset_, 0) // spec.dtype.itemsize


def _resize(tensor: Tensor, wanted: Spec, memory_format: layouts.memory_format | None) -> Tensor:
    if kind_of(tensor) is relocation.OUTSIDE:
        relocation.make_room(tensor, tensor._spec_)
    if tensor.requires_grad:
        raise RuntimeError("a tensor that requires grad cannot be resized; use reshape()")
    if memory_format is None and wanted.shape == tensor._spec_.shape:
        return tensor
    spec = layouts.spec_in_format(wanted, memory_format)
    room = _capacity(tensor, spec.numel)
    if spec.numel > room and not relocation.can_grow(tensor):
        return _grow_by_copy(tensor, spec, room)
    if spec.numel > room:
        relocation.make_room(tensor, spec)
    return rearrange_(tensor, lambda x: x.as_strided(spec.shape, spec.strides))


def _grow_by_copy(tensor: Tensor, spec: Spec, room: int) -> Tensor:
    """Grow a batched or wrapper tensor by copying it. Views could not follow, so they raise."""
    kind = kind_of(tensor)
    others = [x for x in holders.of_tensor(tensor) if x is not tensor and kind_of(x) is kind]
    if others and open_dry_run() is None:
        raise RuntimeError(
            "this tensor shares its memory with another, and that memory cannot grow inside vmap "
            "or in a wrapper subclass; clone() the tensor first"
        )
    memory = cat([tensor.as_strided((room,), (1,)), tensor.new_zeros(spec.numel - room)])
    rearrange_(tensor, lambda x: memory.as_strided(spec.shape, spec.strides))
    counter_of(memory)[0] = version_of(tensor)
    tensor._view_, tensor._counter_ = None, memory._counter_
    return tensor


def resize_(
    self: Tensor,
    *sizes: Sizes,
    size: Sizes | None = None,
    memory_format: layouts.memory_format | None = None,
) -> Tensor:
    """Take another shape over the same memory, in memory's order. New elements are unspecified.

    If the storage is too small it grows, for all the tensors that show it.
    """
    if not sizes and size is None:
        raise TypeError("resize_ needs a size; give () for a 0-dim tensor")
    if memory_format is layouts.preserve_format:
        raise RuntimeError("resize_ has no layout to preserve; name a memory format, or none")
    return _resize(self, self._spec_.fresh(integers(sizes or (size,))), memory_format)


def resize_as_(
    self: Tensor, the_template: Tensor, *, memory_format: layouts.memory_format | None = None
) -> Tensor:
    """As `resize_`, to another tensor's shape. `preserve_format` keeps that one's channels last."""
    shape = spec_of(the_template).shape
    if memory_format is layouts.preserve_format:
        formats = layouts.contiguous_format, layouts.channels_last, layouts.channels_last_3d
        memory_format = next(filter(the_template.is_contiguous, formats), formats[0])
    return _resize(self, self._spec_.fresh(shape), memory_format)


def resize(self: Tensor, *sizes: Sizes) -> Tensor:
    """The old name of `reshape`."""
    return with_dense_gradient(self.contiguous()).view(*sizes)


def resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """The old name of `reshape_as`."""
    return resize(self, spec_of(tensor).shape)
