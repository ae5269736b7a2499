"""Random tensors for tests."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes, layouts
from rushlight._core.devices import DeviceLike
from rushlight._core.geometry import integers
from rushlight._ops.creation import empty
from rushlight._ops.sampling import randint
from rushlight._ops.views import view_as_real
from rushlight._tensor import Tensor


def _interval(dtype: dtypes.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    """The part of [low, high) that the dtype can hold."""
    lowest: float
    highest: float
    if dtype is dtypes.bool_:
        lowest, highest, usual = 0, 2, (0, 2)
    elif dtype._differentiable:
        lowest, highest, usual = dtypes.finfo(dtype).min, dtypes.finfo(dtype).max, (-9, 9)
    else:
        lowest, highest = dtypes.iinfo(dtype).min, min(dtypes.iinfo(dtype).max + 1, 2**63 - 1)
        usual = max(lowest, -9), 10
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if not (low < high or (low == high and dtype._differentiable)):
        raise ValueError(f"the range from low={low} to high={high} is empty")
    if high < lowest or low >= highest:
        raise ValueError(f"{dtype} has no values between {low} and {high}")
    return max(low, lowest), min(high, highest)


def make_tensor(
    *shape: int | Sequence[int],
    dtype: dtypes.dtype,
    device: DeviceLike,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: layouts.memory_format | None = None,
) -> Tensor:
    """Values drawn evenly from [low, high), which by default is about -9 to 9.

    With `noncontiguous` it is every other element of a larger tensor. `exclude_zero` puts the
    smallest positive normal number, or 1, in the place of each zero.
    """
    if noncontiguous and memory_format is not None:
        raise ValueError("give noncontiguous or memory_format, not both")
    if requires_grad and not dtype._differentiable:
        raise ValueError(f"a tensor of {dtype} cannot require grad")
    sizes, (low, high) = list(integers(shape)), _interval(dtype, low, high)
    has_gaps = noncontiguous and math.prod(sizes) > 1
    if has_gaps:
        sizes[-1] *= 2
    if dtype._differentiable:
        result = empty(sizes, dtype=dtypes.float32 if dtype.itemsize == 1 else dtype, device=device)
        parts = view_as_real(result) if dtype.is_complex else result
        scale = (
            2 if high - low > dtypes.finfo(parts.dtype).max else 1
        )  # so that the width is finite
        parts.uniform_(low / scale, high / scale).mul_(scale)
        result = result.to(dtype)
    else:
        result = randint(math.ceil(low), math.ceil(high), sizes, dtype=dtype, device=device)
    if has_gaps:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result.masked_fill_(result == 0, dtypes.finfo(dtype).tiny if dtype._differentiable else 1)
    return result.requires_grad_(requires_grad)
