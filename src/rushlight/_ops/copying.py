"""Operators that copy a tensor: to another dtype or layout, into another, or joined to others."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight._core import devices, dtypes, geometry, placement
from rushlight._core.dispatch import call
from rushlight._core.layouts import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    memory_format,
    preserve_format,
    spec_in_format,
)
from rushlight._core.spec import Spec
from rushlight._core.tensor import Tensor
from rushlight._ops._support import (
    Operand,
    cast,
    into,
    require_apart,
    require_fit,
    respelled,
    spec_of,
)
from rushlight._primitives import copies
from rushlight._primitives.connections import connected

__all__ = ["cat", "clone", "concat", "concatenate", "fill", "stack"]


def clone(input: Tensor, *, memory_format: memory_format = preserve_format) -> Tensor:
    """A copy in new memory, through which gradients flow."""
    return call(copies.convert, input, spec_in_format(spec_of(input), memory_format))


def is_contiguous(self: Tensor, memory_format: memory_format = contiguous_format) -> bool:
    """Whether the elements lie in memory in the order of this format, without gaps."""
    spec = self._spec_
    if memory_format is contiguous_format or memory_format is preserve_format:
        return spec.is_contiguous
    return memory_format._fits(spec.ndim) and geometry.same_layout(
        spec.shape, spec.strides, spec_in_format(spec, memory_format).strides
    )


def contiguous(self: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """The tensor itself if it is contiguous, else a copy that is."""
    return self if is_contiguous(self, memory_format) else clone(self, memory_format=memory_format)


def _nearest_format(spec: Spec) -> memory_format:
    """The format whose order of dimensions the strides follow, with or without gaps.

    It is `contiguous_format` for every other order, and where the strides leave it open.
    """
    candidate = {4: channels_last, 5: channels_last_3d}.get(spec.ndim)
    if candidate is None or not spec.numel or not spec.strides[1]:
        return contiguous_format
    reach = 0
    for dim in (1, *range(spec.ndim - 1, 1, -1)):
        if spec.strides[dim] < reach:
            return contiguous_format
        reach = spec.strides[dim] * spec.shape[dim]
    return candidate if spec.strides[1] != reach <= spec.strides[0] else contiguous_format


def to(
    self: Tensor,
    *args: Any,
    device: devices.DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format = preserve_format,
) -> Tensor:
    """The tensor with a given device or dtype, or another tensor's; itself if it has them.

    A `memory_format` asks only for an order of dimensions; `contiguous` also closes gaps.
    """
    flags = []
    for argument in args:
        if isinstance(argument, Tensor):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, bool):
            flags.append(argument)
        elif isinstance(argument, (dtypes.dtype, type)):
            dtype = argument  # type: ignore[assignment]
        elif argument is not None:
            device = argument
    home = placement.resolve(device, self._spec_.device)
    dtype = self._spec_.dtype if dtype is None else dtypes.as_dtype(dtype)
    keeps_layout = memory_format in (preserve_format, None) or memory_format is _nearest_format(
        self._spec_
    )
    is_unchanged = dtype is self._spec_.dtype and home is self._spec_.device and keeps_layout
    if is_unchanged and not (copy or any(flags[1:])):
        return self
    spec = spec_in_format(self._spec_, memory_format, dtype).on(home)
    return call(copies.convert, self, spec)


def cpu(self: Tensor, memory_format: memory_format = preserve_format) -> Tensor:
    """The tensor in host memory; itself if it already is."""
    return to(self, device=devices.CPU, memory_format=memory_format)


def cuda(
    self: Tensor,
    device: devices.DeviceLike = None,
    non_blocking: bool = False,
    memory_format: memory_format = preserve_format,
) -> Tensor:
    """The tensor on a GPU, by default the current one; itself if it already is."""
    target = devices.device("cuda" if device is None else device)
    if target.type != "cuda":
        raise RuntimeError(f"cuda() moves a tensor to a CUDA device, not to {target}; use to()")
    return to(self, device=target, memory_format=memory_format)


def type_as(self: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and device of `other`."""
    return to(self, other)


def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, broadcast and cast."""
    return call(copies.copy, self, src, into=self)


def _filled(input: Tensor, value: Operand, target: Tensor | None) -> Tensor:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"fill needs a number or a 0-dim tensor, not shape {value.shape}")
    require_fit(value, spec_of(input).dtype)
    return call(copies.copy, input, value, into=target)


def fill(input: Tensor, value: Operand) -> Tensor:
    """As `full_like`, but a value that is a tensor gets a gradient."""
    return _filled(input, value, None)


def fill_(self: Tensor, value: Operand) -> Tensor:
    """Set every element to a number or a 0-dim tensor."""
    return _filled(self, value, self)


def zero_(self: Tensor) -> Tensor:
    """Set every element to 0."""
    return call(copies.copy, self, 0, into=self)


def tensor_list(name: str, tensors: Any) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name} takes a list or tuple of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name} needs at least one tensor")
    return tensors


def _check_cat_target(out: Tensor, tensors: Sequence[Tensor]) -> None:
    require_apart("cat", out, tensors)
    for tensor in tensors:
        if not dtypes.can_cast(tensor.dtype, out.dtype):
            raise TypeError(f"cat's {tensor.dtype} values can't be cast to the {out.dtype} of out")


def cat(
    tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None, **aliases: Any
) -> Tensor:
    """Join tensors along an existing dimension."""
    if aliases:
        return respelled(cat, aliases, tensors, dim=dim, out=out)
    specs = [spec_of(tensor) for tensor in tensor_list("cat", tensors)]
    first = specs[0]
    if out is not None:
        _check_cat_target(out, tensors)
    if len(set(specs)) == 1 and first.ndim and first.numel:
        return into(out, call(copies.cat, *tensors, geometry.wrap_dim(dim, first.ndim)))
    if not all(spec.ndim for spec in specs):
        raise RuntimeError("cat cannot join 0-dim tensors; use stack")
    dtype = functools.reduce(dtypes.promote_types, {spec.dtype for spec in specs})
    # A tensor of shape (0,) may stand beside any other, as the start of a growing result.
    parts = [cast(tensor, dtype) for tensor in tensors if tensor._spec_.shape != (0,)]
    if len({spec.device for spec in specs}) > 1:
        named = [(f"tensor {at}", spec) for at, spec in enumerate(specs)]
        raise placement.device_error("cat", named, first.device)
    if not parts:
        parts, dim = [cast(tensor, dtype) for tensor in tensors], 0
    joined = call(copies.cat, *parts, geometry.wrap_dim(dim, parts[0].ndim))
    skipped = (tensor for tensor in tensors if tensor._spec_.shape == (0,))
    return into(out, functools.reduce(connected, skipped, joined))


concat = concatenate = cat


def stack(
    tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None, **aliases: Any
) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    if aliases:
        return respelled(stack, aliases, tensors, dim=dim, out=out)
    shapes = dict.fromkeys(spec_of(tensor).shape for tensor in tensor_list("stack", tensors))
    if len(shapes) > 1:
        raise RuntimeError(f"stack needs tensors of one shape, but got {list(shapes)}")
    return cat([tensor.unsqueeze(dim) for tensor in tensors], dim, out=out)
