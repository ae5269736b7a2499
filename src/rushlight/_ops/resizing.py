"""Methods that give a tensor another size over its own memory, which grows if it must."""

from __future__ import annotations

from typing import Any

from rushlight._core import holders, layouts, relocation
from rushlight._core.batching import Batch
from rushlight._core.geometry import integers
from rushlight._core.kinds import kind_of, open_dry_run
from rushlight._core.spec import Spec
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor, counter_of, storage_of, version_of
from rushlight._ops._support import spec_of, with_dense_gradient
from rushlight._ops.copying import cat
from rushlight.autograd._attributes import constant_of, rearrange_


def _room(tensor: Tensor, needed: int) -> int:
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
    room = _room(tensor, spec.numel)
    if spec.numel > room and not relocation.can_grow(tensor):
        return _leave_storage(tensor, spec, room)
    if spec.numel > room:
        relocation.make_room(tensor, spec)
    return rearrange_(tensor, lambda x: x.as_strided(spec.shape, spec.strides))


def _leave_storage(tensor: Tensor, spec: Spec, room: int) -> Tensor:
    """A batch or a wrapper grows by a copy, where its views could not follow."""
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
    self: Tensor, *sizes: Any, size: Any = None, memory_format: layouts.memory_format | None = None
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


def resize(self: Tensor, *sizes: Any) -> Tensor:
    """The old name of `reshape`."""
    return with_dense_gradient(self.contiguous()).view(*sizes)


def resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """The old name of `reshape_as`."""
    return resize(self, spec_of(tensor).shape)
