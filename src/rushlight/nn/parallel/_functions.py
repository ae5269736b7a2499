"""Differentiable copies between GPUs, spelled as `Function`s. `to` carries their gradients."""

from collections.abc import Sequence

from rushlight._core.devices import DeviceLike
from rushlight._tensor import Tensor
from rushlight.cuda import comm
from rushlight.nn.parallel.scatter_gather import device_for, gather

__all__ = ["Broadcast", "Gather", "ReduceAddCoalesced", "Scatter"]


class Broadcast:
    """Copies of all the inputs on the first GPU, then on the second, and so on."""

    @staticmethod
    def apply(target_gpus: comm.Devices, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x for copies in comm.broadcast_coalesced(inputs, target_gpus) for x in copies)


class ReduceAddCoalesced:
    """Sums corresponding tensors, of which each GPU in turn gives `num_inputs`."""

    @staticmethod
    def apply(destination: DeviceLike, num_inputs: int, *grads: Tensor) -> tuple[Tensor, ...]:
        rows = [grads[at : at + num_inputs] for at in range(0, len(grads), num_inputs)]
        return comm.reduce_add_coalesced(rows, destination)


class Gather:
    """Joins tensors on one device."""

    @staticmethod
    def apply(target_device: DeviceLike, dim: int, *inputs: Tensor) -> Tensor:
        joined: Tensor = gather(inputs, target_device, dim)
        return joined


class Scatter:
    """Deals a tensor's parts out to GPUs."""

    @staticmethod
    def apply(
        target_gpus: comm.Devices, chunk_sizes: Sequence[int] | None, dim: int, input: Tensor
    ) -> tuple[Tensor, ...]:
        return comm.scatter(input, [device_for(gpu) for gpu in target_gpus], chunk_sizes, dim)
