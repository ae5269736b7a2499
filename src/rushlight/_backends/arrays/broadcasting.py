"""Arithmetic between an array and a smaller one, where NumPy's inner loop would be short."""

from __future__ import annotations

import math

from rushlight._backends.tuning import REPEAT_MAX_BYTES, REPEAT_MAX_LOOP, REPEAT_MIN_ELEMENTS
from rushlight._core.primitive import Kernel
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array


def by_repeating(ufunc: Kernel, x: Spec, y: Spec, result: Spec) -> Kernel | None:
    """A kernel that repeats the smaller operand into the result and then works there, or None.

    All three are contiguous and of one dtype.
    """
    is_first_whole = x.shape == result.shape
    whole, small = (x, y) if is_first_whole else (y, x)
    shape = result.shape
    if whole.shape != shape or result.numel < REPEAT_MIN_ELEMENTS or result.span > REPEAT_MAX_BYTES:
        return None
    sizes = (1,) * (len(shape) - small.ndim) + small.shape
    repeated = [dim for dim, size in enumerate(sizes) if size != shape[dim]]
    if not repeated or math.prod(sizes[repeated[0] : repeated[-1]]) != 1:
        return None
    inner, count = math.prod(shape[repeated[-1] + 1 :]), result.numel // small.numel
    if (count if inner == 1 else inner) > REPEAT_MAX_LOOP:
        return None

    def kernel(x: Array, y: Array) -> Array:
        out = (y if is_first_whole else x).reshape(-1, inner).repeat(count, 0).reshape(shape)
        return ufunc(x, out, out) if is_first_whole else ufunc(out, y, out)

    return kernel
