"""Dealing nested tensors out to GPUs, and joining them again. Both are differentiable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import devices, placement
from rushlight._core.devices import DeviceLike
from rushlight._core.warn import warn
from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor

__all__ = ["gather", "scatter", "scatter_kwargs"]


def device_for(device: DeviceLike) -> devices.device:
    """A number is a GPU's, but -1 is the CPU."""
    return devices.CPU if isinstance(device, int) and device == -1 else placement.resolve(device)


def scatter(inputs: Any, target_gpus: Sequence[DeviceLike], dim: int = 0) -> Any:
    """`inputs` for each GPU, with every tensor cut into chunks along `dim` and all else shared.

    A short batch may not reach the last GPUs.
    """
    if isinstance(inputs, Tensor):
        chunks = inputs.chunk(len(target_gpus), dim)
        return tuple(x.to(device_for(gpu)) for x, gpu in zip(chunks, target_gpus, strict=False))
    if not isinstance(inputs, (tuple, list, dict)) or not inputs:
        return [inputs for _ in target_gpus]
    items = inputs.values() if isinstance(inputs, dict) else inputs
    shares = zip(*(scatter(item, target_gpus, dim) for item in items), strict=False)
    if isinstance(inputs, dict):
        return [type(inputs)(zip(inputs, share, strict=True)) for share in shares]
    if hasattr(inputs, "_make"):
        return [inputs._make(share) for share in shares]
    return [list(share) if isinstance(inputs, list) else share for share in shares]


def scatter_kwargs(
    inputs: tuple[Any, ...],
    kwargs: dict[str, Any] | None,
    target_gpus: Sequence[DeviceLike],
    dim: int = 0,
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """`scatter` for the arguments of a call. Both results have the same length."""
    calls = scatter((tuple(inputs), kwargs or {}), target_gpus, dim)
    return tuple(args for args, _ in calls), tuple(dict(named) for _, named in calls)


def gather(outputs: Any, target_device: DeviceLike, dim: int = 0) -> Any:
    """Join results of one structure along `dim` on one device. Scalars become a vector."""
    first = outputs[0]
    if first is None:
        return None
    if isinstance(first, Tensor):
        moved = [each.to(device_for(target_device)) for each in outputs]
        if dim == 0 and not any(each.ndim for each in moved):
            warn("the results are scalars, so they are gathered as a vector of one for each GPU")
            moved = [each.unsqueeze(0) for each in moved]
        return cat(moved, dim)
    if not isinstance(first, (tuple, list, dict)):
        raise TypeError(f"only tensors and containers of them can be gathered, not {first!r}")
    if any(len(each) != len(first) for each in outputs):
        raise ValueError("the results to gather must all have the same structure")
    if isinstance(first, dict):
        columns = ((key, [each[key] for each in outputs]) for key in first)
        return type(first)((key, gather(column, target_device, dim)) for key, column in columns)
    joined = [gather(column, target_device, dim) for column in zip(*outputs, strict=True)]
    return first._make(joined) if hasattr(first, "_make") else type(first)(joined)
