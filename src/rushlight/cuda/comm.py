"""Copying tensors between the GPUs of one process. Gradients flow back through the copies."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rushlight._core.devices import DeviceLike
from rushlight._core.missing import missing_name
from rushlight._ops.manipulation import cat
from rushlight._tensor import Tensor
from rushlight.cuda._devices import current_device

__all__ = [
    "broadcast", "broadcast_coalesced", "gather", "reduce_add", "reduce_add_coalesced", "scatter",
]  # fmt: skip

Devices = Sequence[DeviceLike]


def _target(destination: DeviceLike) -> DeviceLike:
    return current_device() if destination is None else "cpu" if destination == -1 else destination


def _require_one_of(devices: Devices | None, out: Sequence[Tensor] | None) -> None:
    if (devices is None) == (out is None):
        raise RuntimeError("give either devices or out, and not both")


def broadcast(
    tensor: Tensor, devices: Devices | None = None, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """A copy on each device, or in each tensor of `out`."""
    _require_one_of(devices, out)
    if out is not None:
        return tuple(each.copy_(tensor) for each in out)
    return tuple(tensor.to(device) for device in devices or ())


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Devices, buffer_size: int = 10485760
) -> list[list[Tensor]]:
    """For each device, copies of all the tensors. `buffer_size` is a hint."""
    return [[tensor.to(device) for tensor in tensors] for device in devices]


def reduce_add(inputs: Sequence[Tensor], destination: DeviceLike = None) -> Tensor:
    """The sum of tensors of one shape, on a device that by default is the current GPU."""
    if len(shapes := {each.shape for each in inputs}) != 1:
        raise ValueError(f"reduce_add needs tensors of one shape, but got {sorted(shapes)}")
    first, *others = (each.to(_target(destination)) for each in inputs)
    return sum(others, first)


def reduce_add_coalesced(
    inputs: Iterable[Iterable[Tensor]], destination: DeviceLike = None, buffer_size: int = 10485760
) -> tuple[Tensor, ...]:
    """`reduce_add` of corresponding tensors, given a list from each device."""
    return tuple(reduce_add(column, destination) for column in zip(*inputs, strict=True))


def scatter(
    tensor: Tensor,
    devices: Devices | None = None,
    chunk_sizes: Sequence[int] | None = None,
    dim: int = 0,
    streams: object = None,
    *,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """Consecutive parts along `dim`, one on each device or in each tensor of `out`."""
    _require_one_of(devices, out)
    if out is not None:
        parts = tensor.split([each.shape[dim] for each in out], dim)
        return tuple(each.copy_(part) for each, part in zip(out, parts, strict=True))
    assert devices is not None
    if chunk_sizes is None:
        parts = tensor.chunk(len(devices), dim)
    elif len(parts := tensor.split(list(chunk_sizes), dim)) != len(devices):
        raise RuntimeError(f"there are {len(devices)} devices for {len(parts)} chunk_sizes")
    return tuple(part.to(device) for part, device in zip(parts, devices, strict=False))


def gather(
    tensors: Iterable[Tensor],
    dim: int = 0,
    destination: DeviceLike = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The tensors joined along `dim`, on a device that by default is the current GPU."""
    if out is not None and destination is not None:
        raise RuntimeError("give either destination or out, and not both")
    home = _target(destination) if out is None else out.device
    joined = cat([each.to(home) for each in tensors], dim)
    return joined if out is None else out.copy_(joined)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
