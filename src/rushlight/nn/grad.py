"""The gradients of a convolution, from the gradient of its output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._core import marks as _marks
from rushlight._core.dispatch import call
from rushlight._core.geometry import Shape, integers
from rushlight._core.missing import missing_name
from rushlight._ops._support import spec_of
from rushlight._primitives import convolution
from rushlight._primitives.families import require_kind
from rushlight._primitives.windows import Sliding
from rushlight._tensor import Tensor
from rushlight.nn.functional._convolution import convolved_size
from rushlight.nn.functional._support import Extent, per_dimension

__calls__ = _marks.Calls.PAST_OVERRIDES

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
]

_Settings = tuple[Extent, Extent, Extent, int]  # stride, padding, dilation and groups


def _sliding(
    rank: int, x: Shape, w: Shape, known: Tensor, g: Tensor, settings: _Settings
) -> Sliding:
    """How the windows slide, once it is certain that shapes `x` and `w` give that of `g`."""
    stride, padding, dilation, groups = settings
    sliding = Sliding(
        per_dimension("stride", stride, rank, 1),
        per_dimension("padding", padding, rank, 0),
        per_dimension("dilation", dilation, rank, 1),
    )
    if {len(x), len(w)} != {rank + 2} or groups < 1 or w[0] % groups or x[1] != w[1] * groups:
        raise RuntimeError(
            f"no conv{rank}d with groups={groups} has an input of shape {x} and a weight of {w}"
        )
    output = x[0], w[0], *convolved_size(x[2:], w[2:], sliding)
    if spec_of(g).shape != output or g.dtype is not known.dtype:
        raise RuntimeError(
            f"grad_output must have shape {output} and {known.dtype}, not {g._spec_}"
        )
    require_kind(f"conv{rank}d", g.dtype, "ifc")
    return sliding


def _to_input(rank: int, size: Sequence[int], w: Tensor, g: Tensor, settings: _Settings) -> Tensor:
    shape = integers(tuple(size))
    sliding = _sliding(rank, shape, spec_of(w).shape, w, g, settings)
    return call(convolution.to_input, g, w.conj(), shape[2:], sliding, settings[3])


def _to_weight(rank: int, x: Tensor, size: Sequence[int], g: Tensor, settings: _Settings) -> Tensor:
    shape = integers(tuple(size))
    sliding = _sliding(rank, spec_of(x).shape, shape, x, g, settings)
    return call(convolution.to_weight, x.conj(), g, shape[2:], sliding, settings[3])


def conv1d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv1d` for its input."""
    return _to_input(1, input_size, weight, grad_output, (stride, padding, dilation, groups))


def conv1d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv1d` for its weight."""
    return _to_weight(1, input, weight_size, grad_output, (stride, padding, dilation, groups))


def conv2d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv2d` for its input."""
    return _to_input(2, input_size, weight, grad_output, (stride, padding, dilation, groups))


def conv2d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv2d` for its weight."""
    return _to_weight(2, input, weight_size, grad_output, (stride, padding, dilation, groups))


def conv3d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv3d` for its input."""
    return _to_input(3, input_size, weight, grad_output, (stride, padding, dilation, groups))


def conv3d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Extent = 1,
    padding: Extent = 0,
    dilation: Extent = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv3d` for its weight."""
    return _to_weight(3, input, weight_size, grad_output, (stride, padding, dilation, groups))


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
