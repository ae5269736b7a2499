"""Copying a tensor: to another dtype, device or layout, or into another tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import devices, dtypes, geometry, placement
from rushlight._core.dispatch import call
from rushlight._core.layouts import (
    contiguous_format,
    memory_format,
    preserve_format,
    spec_in_format,
)
from rushlight._core.tensor import Tensor
from rushlight._ops._formats import CHANNELS_LAST, has_channels_last
from rushlight._ops._support import Operand, into_each, into_exactly, require_fit, spec_of
from rushlight._ops.views import (
    as_strided,
    diagonal,
    expand,
    narrow,
    permute,
    reshape,
    select,
    slice_params,
    split_with_sizes,
    squeeze,
    t,
    transpose,
    unbind,
    unfold,
    unsafe_split,
    unsqueeze,
    view,
    view_as_complex,
    view_as_real,
)
from rushlight._primitives import copies, views
from rushlight.autograd._attributes import detach

__all__ = [
    "alias_copy", "as_strided_copy", "clone", "detach_copy", "diagonal_copy", "expand_copy", "fill",
    "narrow_copy", "permute_copy", "select_copy", "slice_copy", "split_copy",
    "split_with_sizes_copy", "squeeze_copy", "t_copy", "transpose_copy", "unbind_copy",
    "unfold_copy", "unsqueeze_copy", "view_as_complex_copy", "view_as_real_copy", "view_copy",
]  # fmt: skip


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
    keeps_layout = memory_format in (preserve_format, None) or memory_format is (
        CHANNELS_LAST[self._spec_.ndim] if has_channels_last(self._spec_) else contiguous_format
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


# Copies of views


def _copying(name: str, view: Callable[..., Any]) -> Callable[..., Any]:
    def copy(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        spec_of(input)
        shown = view(input, *args, **kwargs)
        if isinstance(shown, Tensor):
            return into_exactly(copy.__name__, out, shown.clone(memory_format=contiguous_format))
        return tuple(into_each(out, [x.clone(memory_format=contiguous_format) for x in shown]))

    copy.__name__ = copy.__qualname__ = f"{name}_copy"
    copy.__doc__ = f"The elements that `{name}` shows, in new contiguous memory."
    return copy


def _slice(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return call(views.slice_, input, *slice_params(input, dim, slice(start, end, step)))


def _narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if dim >= input.ndim:  # of the type that PyTorch raises here, unlike in `narrow`
        raise RuntimeError(f"narrow_copy has no dimension {dim} in {input._spec_}")
    return narrow(input, dim, start, length)


def _view_or_reshape(input: Tensor, size: Any = None, dtype: dtypes.dtype | None = None) -> Tensor:
    if dtype is None and not isinstance(size, dtypes.dtype):
        return reshape(input, size)
    return view(input, dtype=dtype or size)


alias_copy = _copying("alias", lambda input: input)
as_strided_copy = _copying("as_strided", as_strided)
detach_copy = _copying("detach", detach)
diagonal_copy = _copying("diagonal", diagonal)
expand_copy = _copying("expand", expand)
narrow_copy = _copying("narrow", _narrow)
permute_copy = _copying("permute", permute)
select_copy = _copying("select", select)
slice_copy = _copying("slice", _slice)
split_copy = _copying("split", unsafe_split)
split_with_sizes_copy = _copying("split_with_sizes", split_with_sizes)
squeeze_copy = _copying("squeeze", squeeze)
t_copy = _copying("t", t)
transpose_copy = _copying("transpose", transpose)
unbind_copy = _copying("unbind", unbind)
unfold_copy = _copying("unfold", unfold)
unsqueeze_copy = _copying("unsqueeze", unsqueeze)
view_copy = _copying("view", _view_or_reshape)
view_as_complex_copy = _copying("view_as_complex", view_as_complex)
view_as_real_copy = _copying("view_as_real", view_as_real)
