"""Pooling over sliding windows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._tensor import Tensor
from rushlight.operators.copying import cat
from rushlight.operators.creation import arange
from rushlight.operators.pointwise import where

__all__ = ["max_pool1d"]

Extent = int | Sequence[int]


def _single(name: str, value: Any, least: int) -> int:
    sizes = value if isinstance(value, (tuple, list)) else (value,)
    if len(sizes) != 1 or operator.index(sizes[0]) < least:
        raise RuntimeError(f"{name} must be one integer of at least {least}, not {value}")
    return int(sizes[0])


def max_pool1d(
    input: Tensor,
    kernel_size: Extent,
    stride: Extent | None = None,
    padding: Extent = 0,
    dilation: Extent = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window along the last dimension; the first of a tie.

    `ceil_mode` keeps a last window that is not full. `return_indices` adds the positions.
    """
    size = _single("kernel_size", kernel_size, 1)
    step = size if stride in (None, (), []) else _single("stride", stride, 1)
    before, gap = _single("padding", padding, 0), _single("dilation", dilation, 1)
    if input.ndim not in (2, 3):
        raise RuntimeError(f"max_pool1d needs 2 or 3 dimensions, not shape {tuple(input.shape)}")
    if not input.is_floating_point():
        raise NotImplementedError(f"max_pool1d works on floating tensors, not on {input.dtype}")
    if before > size // 2:
        raise RuntimeError(f"padding can be at most half of kernel_size {size}, not {before}")
    *leading, length = input.shape
    span = gap * (size - 1) + 1
    count = (length + 2 * before - span + (step - 1 if ceil_mode else 0)) // step + 1
    if ceil_mode and (count - 1) * step >= before + length:  # it would hold only padding
        count -= 1
    if count < 1 or not length:
        raise RuntimeError(f"a window that spans {span} elements does not fit in {length}")
    after = max((count - 1) * step + span - before - length, 0)
    if before or after:
        left, right = (input.new_full((*leading, width), -math.inf) for width in (before, after))
        input = cat([left, input, right], -1)
    values, offsets = input.unfold(-1, span, step)[..., ::gap].max(-1)
    if not return_indices:
        return values
    positions = offsets * gap + (arange(count, device=input.device) * step - before)
    return values, where(positions < 0, positions % gap, positions)  # padding ties with -inf
