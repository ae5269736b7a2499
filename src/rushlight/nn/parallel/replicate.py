"""Copying a module to several GPUs for one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from rushlight._core.devices import DeviceLike
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.scatter_gather import device_for

__all__ = ["replicate"]

M = TypeVar("M", bound=Module)


def replicate(network: M, devices: Sequence[DeviceLike], detach: bool = False) -> list[M]:
    """A copy for each device, whose gradients flow back to `network` unless `detach`.

    On the device where the tensors already are, the copy shares them.
    """
    return [_replica(network, device_for(device), detach) for device in devices]


def _replica(network: M, device: DeviceLike, detach: bool) -> M:
    copies: dict[Any, Any] = {
        each: each._replicate_for_data_parallel() for each in network.modules()
    }
    moved: dict[Tensor, Tensor] = {}  # what is tied stays tied
    for copy in copies.values():
        for name, child in copy._modules.items():
            copy._modules[name] = copies.get(child)
        for table in (copy._parameters, copy._buffers):
            for name, tensor in table.items():
                if tensor is not None:
                    if tensor not in moved:
                        moved[tensor] = (tensor.detach() if detach else tensor).to(device)
                    table[name] = moved[tensor]
    return copies[network]
