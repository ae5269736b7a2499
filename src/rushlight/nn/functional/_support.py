"""What the functions share: the reduction of losses, sizes of windows, and half precision."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._tensor import Tensor
from rushlight.core.dtypes import for_arithmetic
from rushlight.core.geometry import Shape, integers
from rushlight.core.warn import warn
from rushlight.operators._support import cast

Extent = int | Sequence[int]


def per_dimension(name: str, value: Extent, rank: int, least: int) -> Shape:
    """A size for each of `rank` dimensions, from one for all or one for each."""
    sizes = integers((value,))
    if len(sizes) not in (1, rank) or min(sizes) < least:
        raise RuntimeError(f"{name} must be 1 or {rank} integers of at least {least}, not {value}")
    return sizes * (rank // len(sizes))


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction, unless one of the two older arguments was given."""
    if size_average is None and reduce is None:
        return reduction
    averages, reduces = size_average is None or size_average, reduce is None or reduce
    reduction = "none" if not reduces else "mean" if averages else "sum"
    warn(f"size_average and reduce are deprecated; write reduction={reduction!r}")
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses


def widened(tensor: Tensor) -> Tensor:
    """A half-precision tensor as float32, so that a composite rounds only once."""
    return cast(tensor, for_arithmetic(tensor.dtype))
