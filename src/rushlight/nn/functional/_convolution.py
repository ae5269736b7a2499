"""Convolutions, which as in PyTorch do not flip the weight, and their transposes."""

from __future__ import annotations

from rushlight._core.devices import CPU
from rushlight._core.dispatch import call
from rushlight._core.dtypes import float64
from rushlight._core.geometry import Shape
from rushlight._core.spec import Spec
from rushlight._ops._formats import (
    has_channels_last,
    in_channels_last,
    with_channels_last_gradient,
)
from rushlight._ops._support import require_one_device, spec_of, with_dense_gradient
from rushlight._primitives import convolution
from rushlight._primitives.families import General, require_kind
from rushlight._primitives.windows import Sliding
from rushlight._tensor import Tensor
from rushlight.nn.functional._support import Extent, per_dimension

__all__ = [
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_tbc",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
]


def _check_operands(
    rank: int, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool
) -> None:
    name = f"conv_transpose{rank}d" if transposed else f"conv{rank}d"
    x, w = spec_of(input), spec_of(weight)
    require_one_device(name, input=input, weight=weight, bias=bias)
    if x.ndim - rank not in (1, 2) or w.ndim != rank + 2 or 0 in w.shape[2:]:
        raise RuntimeError(
            f"{name} needs an input of {rank + 1} or {rank + 2} dimensions and a weight of "
            f"{rank + 2}, with at least one tap; got {x} and {w}"
        )
    if groups <= 0 or w.shape[0] < groups or w.shape[0] % groups:
        raise RuntimeError(f"{name} cannot divide a weight of {w} into {groups} groups")
    inputs, outputs = (w.shape[1] * groups, w.shape[0])[:: -1 if transposed else 1]
    if x.shape[-rank - 1] != inputs:
        raise RuntimeError(
            f"{name} with a weight of {w} and groups={groups} needs {inputs} input channels, "
            f"but {x} has {x.shape[-rank - 1]}"
        )
    if bias is not None and spec_of(bias).shape != (outputs,):
        raise RuntimeError(f"{name} needs a bias of shape ({outputs},), not {bias._spec_}")
    for other in (weight, bias):
        if other is not None and other.dtype is not x.dtype:
            raise RuntimeError(f"{name} needs one dtype, not {x.dtype} and {other.dtype}")
    require_kind(name, x.dtype, "ifc")


def _gives_channels_last(x: Spec, w: Spec) -> bool:
    """Either operand decides, but on the CPU PyTorch keeps no format for volumes in float64."""
    is_asked = has_channels_last(x) or has_channels_last(w)
    return is_asked and not (x.ndim == 5 and x.dtype is float64 and x.device is CPU)


def _applied(
    primitive: General,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    size: Shape,
    sliding: Sliding,
    groups: int,
) -> Tensor:
    rank = len(size)
    if any(count < 1 for count in size) or 0 in input.shape[-rank:]:
        raise RuntimeError(
            f"a kernel of size {tuple(weight.shape[2:])} does not fit an input of size "
            f"{tuple(input.shape[-rank:])}: the output would have size {size}"
        )
    is_single = input.ndim < weight.ndim
    batch = input[None] if is_single else input
    if is_kept := _gives_channels_last(batch._spec_, weight._spec_):
        batch, weight = with_channels_last_gradient(batch), with_channels_last_gradient(weight)
    output = call(primitive, batch, weight, size, sliding, groups)
    output = output[0] if is_single and not is_kept else output
    output = output if bias is None else output + bias.view(len(bias), *[1] * rank)
    if not is_kept:
        return output
    return in_channels_last(output)[0] if is_single else in_channels_last(output)


def spans(taps: Shape, dilation: Shape) -> list[int]:
    """How far a window's last tap lies from its first, along each dimension."""
    return [gap * (width - 1) for width, gap in zip(taps, dilation, strict=True)]


def convolved_size(size: Shape, taps: Shape, sliding: Sliding) -> Shape:
    """How many windows fit along each dimension."""
    reaches = spans(taps, sliding.dilation)
    return tuple(
        (length + 2 * margin - reach - 1) // step + 1
        for length, reach, step, margin, _ in zip(size, reaches, *sliding, strict=True)
    )


def _convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Extent,
    padding: Extent | str,
    dilation: Extent,
    groups: int,
) -> Tensor:
    _check_operands(rank, input, weight, bias, groups, transposed=False)
    steps, gaps = (
        per_dimension("stride", stride, rank, 1),
        per_dimension("dilation", dilation, rank, 1),
    )
    reaches, size = spans(weight.shape[2:], gaps), input._spec_.shape[-rank:]
    if padding == "same":
        if max(steps) > 1:
            raise RuntimeError(f"padding='same' needs a stride of 1, not {stride}")
        before = tuple(reach // 2 for reach in reaches)
    elif isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"padding must be sizes, 'valid' or 'same', not {padding!r}")
    else:
        before = per_dimension("padding", 0 if isinstance(padding, str) else padding, rank, 0)
        size = convolved_size(size, weight.shape[2:], Sliding(steps, before, gaps))
    sliding = Sliding(steps, before, gaps)
    return _applied(convolution.convolution, input, weight, bias, size, sliding, groups)


def transposed_size(size: Shape, taps: Shape, sliding: Sliding) -> Shape:
    """The least size that a convolution takes to `size`."""
    reaches = spans(taps, sliding.dilation)
    return tuple(
        (count - 1) * step + reach + 1 - 2 * margin
        for count, reach, step, margin, _ in zip(size, reaches, *sliding, strict=True)
    )


def _convolve_transposed(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Extent,
    padding: Extent,
    output_padding: Extent,
    groups: int,
    dilation: Extent,
) -> Tensor:
    _check_operands(rank, input, weight, bias, groups, transposed=True)
    sliding = Sliding(
        per_dimension("stride", stride, rank, 1),
        per_dimension("padding", padding, rank, 0),
        per_dimension("dilation", dilation, rank, 1),
    )
    extras = per_dimension("output_padding", output_padding, rank, 0)
    if any(extra >= max(step, gap) for extra, step, _, gap in zip(extras, *sliding, strict=True)):
        raise RuntimeError(
            f"output_padding must be less than the stride or the dilation, but they are {extras}, "
            f"{sliding.stride} and {sliding.dilation}"
        )
    least = transposed_size(input.shape[-rank:], weight.shape[2:], sliding)
    size = tuple(map(sum, zip(least, extras, strict=True)))
    return _applied(convolution.to_input, input, weight, bias, size, sliding, groups)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent | str = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters along the last dimension of `(samples, channels, length)`, or of one sample.

    `weight` is `(filters, channels / groups, taps)`. `padding` may also be "valid" or "same".
    """
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent | str = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv1d`, over the last two dimensions."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent | str = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv1d`, over the last three dimensions."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of `(time, samples, channels)` with a weight of `(taps, channels, filters)`."""
    input, weight = with_dense_gradient(input), with_dense_gradient(weight)
    output = conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=pad)
    return output.permute(2, 0, 1).contiguous()


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
) -> Tensor:
    """The transpose of `conv1d` with the same weight. `output_padding` lengthens the result."""
    return _convolve_transposed(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
) -> Tensor:
    """The transpose of `conv2d` with the same weight. `output_padding` lengthens the result."""
    return _convolve_transposed(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Extent = 1,
    padding: Extent = 0,
    output_padding: Extent = 0,
    groups: int = 1,
    dilation: Extent = 1,
) -> Tensor:
    """The transpose of `conv3d` with the same weight. `output_padding` lengthens the result."""
    return _convolve_transposed(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
