"""Padding with a constant, or with a tensor's own values."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core.dispatch import call
from rushlight._core.geometry import integers, replaced
from rushlight._core.symbolic import hint
from rushlight._ops._formats import keeps_channels_last
from rushlight._ops._support import Number, spec_of, with_dense_gradient
from rushlight._primitives import copies
from rushlight._primitives.zero_gradients import with_connected_gradient
from rushlight._tensor import Tensor
from rushlight.nn.functional._support import numbers_beside

__all__ = ["pad"]

_MODES = ("constant", "reflect", "replicate", "circular")
_MANY_PLANES = 8  # from which it is quicker to pad the positions of one, and read all at those


def _cropped(input: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Apply the margins that are negative."""
    start, length = max(-before, 0), input.shape[dim] + min(before, 0) + min(after, 0)
    if length < 0:
        raise RuntimeError(
            f"a padding of ({before}, {after}) cuts more than the {input.shape[dim]} elements of "
            f"dimension {dim}"
        )
    return input if length == input.shape[dim] else input.narrow(dim, start, length)


def _margin(input: Tensor, dim: int, width: int, is_last: bool, mode: str, value: Number) -> Tensor:
    length, shape = input.shape[dim], replaced(input.shape, dim, width)
    if mode == "constant":
        return input.new_full(shape, value)
    if mode == "replicate":
        return input.narrow(dim, length - 1 if is_last else 0, 1).expand(shape)
    if width > length - (mode == "reflect"):
        raise RuntimeError(
            f"dimension {dim} has size {length}, which is too small for {mode} padding of {width}"
        )
    if mode == "circular":
        return input.narrow(dim, 0 if is_last else length - width, width)
    return input.narrow(dim, length - 1 - width if is_last else 1, width).flip(dim)


def _extended(input: Tensor, dim: int, before: int, after: int, mode: str, value: Number) -> Tensor:
    """Apply the margins that are positive."""
    first = [_margin(input, dim, before, False, mode, value)] if before > 0 else []
    last = [_margin(input, dim, after, True, mode, value)] if after > 0 else []
    return call(copies.cat, *first, input, *last, dim) if first or last else input


def _check_own_values(input: Tensor, rank: int, mode: str, value: Number | None) -> None:
    if value:
        raise RuntimeError(f"only constant padding takes a value, and the mode is {mode!r}")
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"{mode} padding works on the last 1 to 3 dimensions, with 1 or 2 more in front of "
            f"them; got {2 * rank} margins for {input._spec_}"
        )
    if 0 in input.shape[-rank:]:
        raise RuntimeError(f"{input._spec_} has no values from which to make {mode} padding")


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    """Add margins, or cut where they are negative: a pair for each dimension, from the last.

    They hold `value`, or by `mode` the values mirrored ("reflect"), the outermost value
    ("replicate") or the values of the other end ("circular").
    """
    spec, margins = spec_of(input), integers(tuple(pad))
    rank = len(margins) // 2
    if len(margins) % 2 or rank > spec.ndim:
        raise RuntimeError(
            f"pad needs two margins for each of at most {spec.ndim} dimensions, not {margins}"
        )
    if mode not in _MODES:
        raise NotImplementedError(f"the mode of pad must be one of {_MODES}, not {mode!r}")
    if mode != "constant":
        _check_own_values(input, rank, mode, value)
    padding = _padded if mode == "circular" else _padded_in_format
    return padding(input, margins, mode, value)


def _padded(input: Tensor, margins: Sequence[int], mode: str, value: Number | None) -> Tensor:
    if mode not in ("reflect", "replicate"):
        return _by_pieces(input, margins, mode, value)
    input, rank = with_connected_gradient(input), len(margins) // 2
    leading, size = input.shape[:-rank], input.shape[-rank:]
    if hint(math.prod(leading)) < _MANY_PLANES:
        return _by_pieces(input, margins, mode, value)
    plane = numbers_beside(input, math.prod(size)).view(*[1] * len(leading), *size)
    positions = _by_pieces(plane, margins, mode, value)
    values = input.flatten(-rank).index_select(-1, positions.flatten())
    return values.view(*leading, *positions.shape[-rank:])


def _by_pieces(input: Tensor, margins: Sequence[int], mode: str, value: Number | None) -> Tensor:
    dims = input._spec_.dims[::-1]
    output, is_new = with_dense_gradient(input), False
    for dim, before, after in zip(dims, margins[::2], margins[1::2], strict=False):
        if mode in ("constant", "circular"):
            output = _cropped(output, dim, before, after)
        output = _extended(output, dim, before, after, mode, value or 0)
        if mode in ("reflect", "replicate"):  # these also draw on the values that are cut
            output = _cropped(output, dim, before, after)
        is_new = before >= 0 and after >= 0 and (is_new or before + after > 0)
    return output if is_new else output.clone()


_padded_in_format = keeps_channels_last(4, 5)(_padded)
