"""Running a module on parts of a batch, one part on each GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from rushlight import cuda
from rushlight._core.devices import DeviceLike
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.parallel_apply import parallel_apply
from rushlight.nn.parallel.replicate import replicate
from rushlight.nn.parallel.scatter_gather import device_for, gather, scatter_kwargs

__all__ = ["DataParallel", "data_parallel"]

M = TypeVar("M", bound=Module)


def _index(device: DeviceLike) -> int:
    index = device_for(device).index
    return -1 if index is None else index


def _indices(device_ids: Sequence[DeviceLike] | None) -> list[int]:
    indices = list(range(cuda.device_count()) if device_ids is None else map(_index, device_ids))
    if not indices:
        raise RuntimeError("there is no GPU to split the batch over")
    return indices


def _require_on(module: Module, index: int) -> None:
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.get_device() != index:
            raise RuntimeError(
                f"the module must be on {device_for(index)}, the first of device_ids, "
                f"but it has a tensor on device {tensor.device}"
            )


class DataParallel(Module, Generic[M]):
    """Splits a module's arguments along `dim` over GPUs, by default all, and joins its results.

    The module must be on the first of `device_ids`. Only there do changes to its buffers last, and
    changes to its attributes last nowhere. Without any GPU, this just calls the module.
    """

    def __init__(
        self,
        module: M,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids = _indices(device_ids) if cuda.is_available() else []
        if self.device_ids:
            self.output_device = (
                self.device_ids[0] if output_device is None else _index(output_device)
            )
            self.src_device_obj = device_for(self.device_ids[0])
            if len(self.device_ids) == 1:
                module.to(self.src_device_obj)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Scatter, replicate, call and gather."""
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        _require_on(self.module, self.device_ids[0])
        targets = self.device_ids if inputs or kwargs else self.device_ids[:1]
        shares, named_shares = self.scatter(inputs, kwargs, targets)
        if len(self.device_ids) == 1:
            return self.module(*shares[0], **named_shares[0])
        replicas = self.replicate(self.module, self.device_ids[: len(shares)])
        return self.gather(self.parallel_apply(replicas, shares, named_shares), self.output_device)

    def scatter(self, inputs: Any, kwargs: Any, device_ids: Sequence[DeviceLike]) -> Any:
        """The positional and the named arguments for each GPU."""
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def replicate(self, module: M, device_ids: Sequence[DeviceLike]) -> list[M]:
        """The module for each GPU."""
        return replicate(module, device_ids)

    def parallel_apply(self, replicas: Sequence[M], inputs: Any, kwargs: Any) -> list[Any]:
        """The result from each GPU."""
        return parallel_apply(replicas, inputs, kwargs, self.device_ids[: len(replicas)])

    def gather(self, outputs: Any, output_device: DeviceLike) -> Any:
        """The joined result."""
        return gather(outputs, output_device, self.dim)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[DeviceLike] | None = None,
    output_device: DeviceLike = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of a `DataParallel`, which needs a GPU and does not move the module."""
    indices = _indices(device_ids)
    _require_on(module, indices[0])
    args = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return DataParallel(module, indices, output_device, dim).forward(*args, **module_kwargs or {})
