"""Tensors whose class defines `__torch_dispatch__`.

A wrapper has no values: its handler finds them among its attributes. One that was made over a
tensor's memory keeps that tensor as `_inner_`, for the calls that pass by the handler.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, interpreters, layouts, placement
from rushlight._core import tensor as tensor_base
from rushlight._core.kinds import Subclass, kind_of, values_of
from rushlight._core.spec import Spec, make_spec
from rushlight._core.stack import Rank
from rushlight._core.state import state, using
from rushlight._core.tensor import Array, Storage, Tensor, alias, wrap
from rushlight._ops.pickling import attributes_of, set_attributes
from rushlight._ops.printing import describe
from rushlight._subclasses import dispatching, handlers
from rushlight._subclasses.aten import aten
from rushlight._subclasses.conversion import alias_with_attributes, copy_attributes

_MOST_PRINTED = 1000


class _Wrapper(Subclass):
    apply = staticmethod(handlers.handle)
    overrule = staticmethod(handlers.overrule)

    def alias(self, tensor: Tensor, cls: type[Tensor] | None) -> Tensor:
        result = super().alias(tensor, cls or type(tensor))
        self.share_attributes(tensor, result)
        if cls is None:  # as for `detach`, so the tensors inside must lose their history too
            for name, value in attributes_of(result).items():
                if isinstance(value, Tensor) and value.requires_grad:
                    set_attributes(result, {name: alias_with_attributes(value)})
        return result

    def share_attributes(self, source: Tensor, target: Tensor) -> None:
        """A wrapper's attributes are its contents, so whatever shows its elements needs them."""
        copy_attributes(source, target)

    def values(self, tensor: Tensor, how: str) -> Array:
        name, spec = type(tensor).__name__, tensor._spec_
        if how == "numpy()":
            raise RuntimeError(f"{name} defines __torch_dispatch__, so it has no NumPy form")
        if tensor._inner_ is not None and (state.skips_dispatch or spec.numel != 1):
            return values_of(tensor._inner_, how)
        if state.skips_dispatch:
            raise RuntimeError(f"{name} is a wrapper without values of its own; unwrap it first")
        with using(Rank.TRANSFORM, ()), interpreters.BeneathAutograd():
            numbers = _numbers(tensor)
        return np.array(numbers, spec.numpy).reshape(spec.shape)


def _numbers(tensor: Tensor) -> list[Any]:
    """ATen reads one element at a time, so that is all that a handler need support.

    Slices lead there. They keep every dimension, since a class may stand for matrices alone.
    """
    spec = tensor._spec_
    if kind_of(tensor) is not WRAPPER:
        return values_of(tensor, "tolist()").ravel().tolist()
    if spec.numel == 1:
        return [dispatching.offer(aten._local_scalar_dense.default, (tensor,), {})]
    dim = next(at for at, size in enumerate(spec.shape) if size != 1)
    parts = [tensor.narrow(dim, at, 1) for at in range(spec.shape[dim])]
    if any(part._spec_.numel * len(parts) != spec.numel for part in parts):
        raise RuntimeError(
            f"the values of a {type(tensor).__name__} cannot be read: its __torch_dispatch__ "
            f"gave {parts[0]._spec_} for one slice of {spec} along dimension {dim}"
        )
    return [number for part in parts for number in _numbers(part)]


WRAPPER = _Wrapper()


def _new(cls: type[Tensor], spec: Spec, offset: int) -> Tensor:
    tensor = wrap(None, spec, cls)  # type: ignore[arg-type]
    tensor._kind_, tensor._inner_, tensor._offset_ = WRAPPER, None, offset
    tensor._storage_, tensor._counter_ = Storage(None, offset + spec.span), [0]
    return tensor


def make_wrapper(
    cls: type[Tensor],
    size: Sequence[int],
    strides: Sequence[int] | None,
    storage_offset: int | None,
    memory_format: layouts.memory_format | None,
    dtype: dtypes.dtype | None,
    device: devices.DeviceLike,
) -> Tensor:
    if not (isinstance(cls, type) and dispatching.dispatches(cls)):
        raise TypeError(f"a wrapper's class must define __torch_dispatch__, and {cls} does not")
    if strides is not None and len(strides) != len(size):
        raise RuntimeError(f"size {tuple(size)} needs as many strides, not {tuple(strides)}")
    dtype = dtypes.default.floating if dtype is None else dtypes.as_dtype(dtype)
    # It allocates nothing, and may hold a fake tensor, so its GPU need not exist.
    index = device.index if isinstance(device, devices.device) and device.type == "cuda" else None
    home = placement.resolve(device) if index is None else placement.cuda(index)
    spec = make_spec(size, dtype, home, strides)
    if strides is None:
        spec = layouts.spec_in_format(spec, memory_format)
    return _new(cls, spec, (storage_offset or 0) * dtype.itemsize)


def hide_values(tensor: Tensor) -> None:
    """Make a new tensor go to its class's handler, although it has values of its own."""
    if kind_of(tensor) is not WRAPPER:
        tensor._inner_ = alias(tensor, kind.tensor_class if (kind := kind_of(tensor)) else None)
        tensor._array_, tensor._kind_ = None, WRAPPER  # type: ignore[assignment]


def prepare_class(cls: type[Tensor]) -> None:
    """Give a class that defines `__torch_dispatch__` the methods that need no array."""
    construct = cls.__new__

    @functools.wraps(construct)
    def __new__(cls: type[Tensor], *args: Any, **kwargs: Any) -> Tensor:
        result = construct(cls, *args, **kwargs)
        if dispatching.dispatches(type(result)):
            hide_values(result)
        return result

    cls.__new__ = staticmethod(__new__)  # type: ignore[assignment, method-assign]
    methods = {"__deepcopy__": _deep_copy, "__reduce__": pickled, "__repr__": _describe}
    for name, method in methods.items():
        if getattr(cls, name) is getattr(tensor_base._concrete, name):
            setattr(cls, name, method)


def _rebuild_wrapper(
    cls: type[Tensor], inner: Tensor | None, layout: tuple[Any, ...], requires_grad: bool
) -> Tensor:
    if inner is None:
        return make_wrapper(cls, *layout).requires_grad_(requires_grad)
    return cls._make_subclass(cls, inner, requires_grad)


def pickled(self: Tensor) -> tuple[Any, ...]:
    spec = self._spec_
    offset = self._offset_ // spec.dtype.itemsize
    layout = spec.shape, spec.strides, offset, None, spec.dtype, spec.device
    arguments = type(self), self._inner_, layout, self.requires_grad
    return _rebuild_wrapper, arguments, attributes_of(self), None, None, set_attributes


def _deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not self.is_leaf:
        raise RuntimeError("deepcopy works only on leaves, and this tensor has a grad_fn")
    result = memo[id(self)] = _rebuild_wrapper(*copy.deepcopy(pickled(self)[1], memo))
    set_attributes(result, copy.deepcopy(attributes_of(self), memo))
    result._grad = copy.deepcopy(self._grad, memo)
    return result


def _describe(self: Tensor) -> str:
    if self._inner_ is None and self._spec_.numel > _MOST_PRINTED:
        return f"{type(self).__name__}(..., size={self._spec_.shape}, dtype={self._spec_.dtype})"
    return describe(self)


_rebuild_wrapper.__module__ = "rushlight"  # which is how pickles name it
