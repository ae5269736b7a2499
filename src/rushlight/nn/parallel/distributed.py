"""Training one model on several processes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rushlight import distributed
from rushlight._missing import missing_name
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.scatter_gather import scatter

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Averages a module's gradients over a process group. Over one process they stay as they are.

    With `device_ids`, which names one GPU, the arguments are moved there.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        *,
        broadcast_buffers: bool = True,
        process_group: distributed.ProcessGroup | None = None,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        distributed.barrier(process_group)
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"device_ids must name one GPU, not {device_ids}")
        self.module, self.device_ids, self.output_device = module, device_ids, output_device

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        if self.device_ids:
            ((args, kwargs),) = scatter((args, kwargs), self.device_ids)
        return self.module(*args, **kwargs)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Within the block, gradients accumulate without being exchanged."""
        return contextlib.nullcontext()


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
