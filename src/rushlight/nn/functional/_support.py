"""What the functions share: the reduction of losses, spatial sizes, and half precision."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.dispatch import call, call_beside
from rushlight._core.geometry import Shape, integers
from rushlight._core.symbolic import hint
from rushlight._core.warn import warn
from rushlight._ops._support import spec_of
from rushlight._primitives import copies
from rushlight._primitives.resampling import Resampling, resample
from rushlight._tensor import Tensor

Extent = int | Sequence[int]


def per_dimension(name: str, value: Extent, rank: int, least: int) -> Shape:
    """A size for each of `rank` dimensions, from one for all or one for each."""
    sizes = integers((value,))
    if len(sizes) not in (1, rank) or any(size < least for size in sizes):
        raise RuntimeError(f"{name} must be 1 or {rank} integers of at least {least}, not {value}")
    return sizes * (rank // len(sizes))


def spatial_size(
    name: str, input: Tensor, rank: int, error: type[Exception] = RuntimeError
) -> Shape:
    """The last `rank` sizes of `(samples, channels, ...)`, or of one sample."""
    spec = spec_of(input)
    if spec.ndim - rank not in (1, 2):
        raise error(f"{name} needs {rank + 1} or {rank + 2} dimensions, not {spec}")
    if 0 in spec.shape[-rank - 1 :]:
        raise RuntimeError(f"in the input of {name} only the batch may be empty, but it is {spec}")
    return spec.shape[-rank:]


def numbers_beside(model: Tensor, count: int) -> Tensor:
    """The integers below `count`, where they can meet `model`."""
    return call_beside(model, copies.arange, count, model.device)


def resampled(input: Tensor, maps: Sequence[Resampling | None]) -> Tensor:
    """A new tensor, with a map or none applied along each of the last dimensions."""
    steps = [(dim, map) for dim, map in enumerate(maps, input.ndim - len(maps)) if map]
    if not steps:
        return input.clone()
    # The last dimension is the slowest to work along, so it comes when the tensor is smallest.
    last = steps[-1][1]
    for dim, map in steps[:: -1 if hint(last.count) > hint(last.length) else 1]:
        input = call(resample, input, dim, map.as_map(), False)
    return input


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
