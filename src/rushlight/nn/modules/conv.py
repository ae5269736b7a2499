"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight import empty
from rushlight._core.geometry import Shape
from rushlight._ops._support import spec_of
from rushlight._primitives.windows import Sliding
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.functional._convolution import spans, transposed_size
from rushlight.nn.functional._support import Extent
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _repeated, _reverse_repeat_tuple, _single
from rushlight.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and parameters of a convolution or of its transpose."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent,
        padding: Extent | str,
        dilation: Extent,
        transposed: bool,
        output_padding: Extent,
        groups: int,
        bias: bool,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.transposed, self.kernel_size = transposed, _single(kernel_size)
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups must be positive and divide both {in_channels} and {out_channels} "
                f"channels, but is {groups}"
            )
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride = self._each(stride)
        self.dilation, self.output_padding = self._each(dilation), self._each(output_padding)
        self.padding: Any = padding if isinstance(padding, str) else self._each(padding)
        self.padding_mode = padding_mode
        named = () if self.transposed else ("valid", "same")[: 2 if max(self.stride) == 1 else 1]
        if isinstance(padding, str) and padding not in named:
            raise ValueError(f"here padding must be sizes or one of {named}, not {padding!r}")
        self._reversed_padding_repeated_twice = self._margins()
        placement: dict[str, Any] = {"device": device, "dtype": dtype}
        first, second = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        self.weight = Parameter(empty(first, second // groups, *self.kernel_size, **placement))
        self.register_parameter(
            "bias", Parameter(empty(out_channels, **placement)) if bias else None
        )
        self.reset_parameters()

    def _each(self, sizes: Extent) -> Shape:
        return _repeated(sizes, len(self.kernel_size))

    def _margins(self) -> Sequence[int]:
        """The padding as `functional.pad` takes it."""
        if not isinstance(self.padding, str):
            return _reverse_repeat_tuple(self.padding, 2)
        totals = spans(self.kernel_size, self.dilation) if self.padding == "same" else self._each(0)
        return [margin for total in totals[::-1] for margin in (total // 2, total - total // 2)]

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


class _Convolution(_ConvNd):
    _rank: ClassVar[int]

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
        sizes = in_channels, out_channels, _repeated(kernel_size, self._rank), stride, padding
        super().__init__(*sizes, dilation, False, 0, groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTransposeNd(_ConvNd):
    _rank: ClassVar[int]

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
        sizes = in_channels, out_channels, _repeated(kernel_size, self._rank), stride, padding
        super().__init__(
            *sizes, dilation, True, output_padding, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Apply the layer. `output_size` chooses among the sizes that the stride leaves open."""
        window = self.stride, self.padding, self.kernel_size
        extras = self._output_padding(input, output_size, *window, self._rank, self.dilation)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        settings = self.stride, self.padding, extras, self.groups, self.dilation
        return convolve(input, self.weight, self.bias, *settings)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Shape,
        padding: Shape,
        kernel_size: Shape,
        num_spatial_dims: int,
        dilation: Shape | None = None,
    ) -> Shape:
        if output_size is None:
            return self.output_padding
        rank, sliding = num_spatial_dims, Sliding(stride, padding, dilation or self._each(1))
        if len(output_size) not in (rank, spec_of(input).ndim):
            raise ValueError(f"output_size needs {rank} or {input.ndim} sizes, not {output_size}")
        least = transposed_size(input.shape[-rank:], kernel_size, sliding)
        extras = tuple(size - low for size, low in zip(output_size[-rank:], least, strict=True))
        if not all(0 <= extra < step for extra, step in zip(extras, stride, strict=True)):
            raise ValueError(
                f"output_size must exceed {least} by less than the stride {stride}, "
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


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of a `Conv1d`, which spreads each element over a window."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of a `Conv2d`, which spreads each element over a window."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of a `Conv3d`, which spreads each element over a window."""

    _rank = 3
