"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight._tensor import Tensor
from rushlight.core.geometry import Shape
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.functional._convolution import spans, transposed_size
from rushlight.nn.functional._support import Extent
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.operators._support import spec_of
from rushlight.operators.creation import arange, empty
from rushlight.primitives.windows import Sliding

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Filters(Module):
    """The settings and parameters of a convolution or of its transpose."""

    _rank: ClassVar[int]
    transposed: ClassVar[bool]
    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent,
        padding: Extent | str,
        output_padding: Extent,
        dilation: Extent,
        groups: int,
        bias: bool,
        padding_mode: str,
        **placement: Any,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups must be positive and divide both {in_channels} and {out_channels} "
                f"channels, but is {groups}"
            )
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = self._each(kernel_size), self._each(stride)
        self.dilation, self.output_padding = self._each(dilation), self._each(output_padding)
        self.padding: Any = padding if isinstance(padding, str) else self._each(padding)
        self.padding_mode = padding_mode
        named = () if self.transposed else ("valid", "same")[: 2 if max(self.stride) == 1 else 1]
        if isinstance(padding, str) and padding not in named:
            raise ValueError(f"here padding must be sizes or one of {named}, not {padding!r}")
        first, second = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        self.weight = Parameter(empty(first, second // groups, *self.kernel_size, **placement))
        self.register_parameter(
            "bias", Parameter(empty(out_channels, **placement)) if bias else None
        )
        self.reset_parameters()

    def _each(self, sizes: Extent) -> Shape:
        return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * self._rank

    def reset_parameters(self) -> None:
        """Draw the weight and the bias evenly from within `1 / sqrt(fan_in)` of 0."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        fan_in = math.prod(self.weight.shape[1:])
        if self.bias is not None and fan_in:
            init.uniform_(self.bias, -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

    def extra_repr(self) -> str:
        """The sizes, and the settings that are not the defaults."""
        zeros, ones = self._each(0), self._each(1)
        settings = {
            "kernel_size": (self.kernel_size, None),
            "stride": (self.stride, None),
            "padding": (self.padding, zeros),
            "dilation": (self.dilation, ones),
            "output_padding": (self.output_padding, zeros),
            "groups": (self.groups, 1),
            "bias": (self.bias is not None, True),
            "padding_mode": (self.padding_mode, "zeros"),
        }
        shown = [f"{name}={value}" for name, (value, usual) in settings.items() if value != usual]
        return ", ".join([str(self.in_channels), str(self.out_channels), *shown])


def _extended(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    """`input`, lengthened along `dim` with its own values."""
    length = input.size(dim)
    if mode != "replicate" and max(before, after) > length - (mode == "reflect"):
        raise RuntimeError(f"a size of {length} is too small to {mode}-pad by {max(before, after)}")
    at, last = arange(-before, length + after, device=input.device), length - 1
    if mode == "reflect":
        return input.index_select(dim, last - (last - at.abs()).abs())
    return input.index_select(dim, at % length if mode == "circular" else at.clamp(0, last))


class _Convolution(_Filters):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent | str = 0,
        dilation: Extent = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, 0, dilation
        super().__init__(*sizes, groups, bias, padding_mode, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            is_same = padding == "same"
            totals = spans(self.kernel_size, self.dilation) if is_same else [2 * n for n in padding]
            for dim, total in enumerate(totals, -self._rank):
                input = _extended(input, dim, total // 2, total - total // 2, self.padding_mode)
            padding = 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(_Filters):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Extent = 0,
        output_padding: Extent = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Extent = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation
        super().__init__(*sizes, groups, bias, padding_mode, device=device, dtype=dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Apply the layer. `output_size` chooses among the sizes that the stride leaves open."""
        extras = self.output_padding if output_size is None else self._extras(input, output_size)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        settings = self.stride, self.padding, extras, self.groups, self.dilation
        return convolve(input, self.weight, self.bias, *settings)

    def _extras(self, input: Tensor, output_size: Sequence[int]) -> Shape:
        rank, sliding = self._rank, Sliding(self.stride, self.padding, self.dilation)
        if len(output_size) not in (rank, spec_of(input).ndim):
            raise ValueError(f"output_size needs {rank} or {input.ndim} sizes, not {output_size}")
        least = transposed_size(input.shape[-rank:], self.kernel_size, sliding)
        extras = tuple(size - low for size, low in zip(output_size[-rank:], least, strict=True))
        if not all(0 <= extra < step for extra, step in zip(extras, self.stride, strict=True)):
            raise ValueError(
                f"output_size must exceed {least} by less than the stride {self.stride}, "
                f"but is {tuple(output_size)}"
            )
        return extras


class Conv1d(_Convolution):
    """Learned filters that slide over the last dimension. See `functional.conv1d`."""

    _rank = 1


class Conv2d(_Convolution):
    """Learned filters that slide over the last two dimensions. See `functional.conv2d`."""

    _rank = 2


class Conv3d(_Convolution):
    """Learned filters that slide over the last three dimensions. See `functional.conv3d`."""

    _rank = 3


class ConvTranspose1d(_Transposed):
    """The transpose of a `Conv1d`, which spreads each element over a window."""

    _rank = 1


class ConvTranspose2d(_Transposed):
    """The transpose of a `Conv2d`, which spreads each element over a window."""

    _rank = 2


class ConvTranspose3d(_Transposed):
    """The transpose of a `Conv3d`, which spreads each element over a window."""

    _rank = 3
