"""What the functions share: the reduction of losses, and arithmetic on half-precision tensors."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.core.dtypes import for_arithmetic
from rushlight.core.warn import warn
from rushlight.operators._support import cast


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
