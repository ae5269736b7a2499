"""Training one model on several processes."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import is_grad_enabled
from rushlight.distributed import _replicas
from rushlight.distributed._groups import ProcessGroup, require_none, resolved
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.sparse import Embedding, EmbeddingBag
from rushlight.nn.parallel.scatter_gather import device_for
from rushlight.nn.parameter import UninitializedParameter

__all__ = ["DistributedDataParallel"]

_MEGABYTE = 2**20


class DistributedDataParallel(Module):
    """Gives every rank the first one's module, and averages its gradients after each backward.

    With `device_ids`, which names one GPU, the arguments are moved there. Gradients travel in
    buckets of `bucket_cap_mb`. `find_unused_parameters` lets ranks use different parameters.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        require_none(
            "DistributedDataParallel", mixed_precision=mixed_precision, device_mesh=device_mesh
        )
        self.module, self.process_group, self.dim = module, resolved(process_group), dim
        self.device_ids = [device_for(each).index for each in device_ids or ()] or None
        self.output_device, self.static_graph = output_device, static_graph
        self.find_unused_parameters, self.require_backward_grad_sync = find_unused_parameters, True
        shares_buffers = broadcast_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.broadcast_buffers = shares_buffers is None or bool(shares_buffers)
        self.bucket_bytes_cap = int(_MEGABYTE * (25 if bucket_cap_mb is None else bucket_cap_mb))
        self.parameters_to_ignore = tuple(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.device = self._checked_device()
        if init_sync:
            shared = self._shared(module.named_parameters())
            if broadcast_buffers is None or broadcast_buffers:
                shared += self._shared(module.named_buffers())
            _replicas.require_same_model(shared, self.process_group)
            self._copy_from_first(shared)
        self._watch_gradients()

    def _shared(self, named: Iterable[tuple[str, Tensor]]) -> list[tuple[str, Tensor]]:
        return [each for each in named if each[0] not in self.parameters_to_ignore]

    def _checked_device(self) -> Any:
        parameters = [each for _, each in self._shared(self.module.named_parameters())]
        if any(isinstance(each, UninitializedParameter) for each in parameters):
            raise RuntimeError("call a lazy module once before DistributedDataParallel wraps it")
        if not any(each.requires_grad for each in parameters):
            raise RuntimeError("DistributedDataParallel needs a parameter that requires grad")
        devices = sorted({str(each.device) for each in parameters})
        if self.device_ids and (len(self.device_ids) > 1 or len(devices) > 1 or "cpu" in devices):
            raise ValueError(
                f"device_ids must name the one GPU that holds the module, but it is "
                f"{self.device_ids} and the module is on {' and '.join(devices)}"
            )
        return parameters[0].device

    def _copy_from_first(self, named: list[tuple[str, Tensor]]) -> None:
        tensors = [each for _, each in named]
        _replicas.broadcast_from_first(tensors, self.process_group, self.bucket_bytes_cap)

    def _watch_gradients(self) -> None:
        named = self._shared(self.module.named_parameters())
        finds_unused = self.find_unused_parameters or self.static_graph
        tables = (x for x in self.module.modules() if isinstance(x, (Embedding, EmbeddingBag)))
        sparse = {each.weight for each in tables if each.sparse}
        averager = _replicas.GradientReducer(
            named, self.process_group, self.bucket_bytes_cap, finds_unused, sparse
        )
        self._averager = averager
        for _, parameter in named:
            if parameter.requires_grad:
                handle = parameter.register_post_accumulate_grad_hook(averager.on_gradient)
                weakref.finalize(self, handle.remove)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module. After a pass that was shared, the first rank's buffers are copied."""
        if self.broadcast_buffers and self._averager.last_was_shared:
            self._copy_from_first(self._shared(self.module.named_buffers()))
        if self.device_ids:
            args, kwargs = _moved((args, kwargs), self.device_ids[0])
        result = self.module(*args, **kwargs)
        self._averager.expect(is_grad_enabled() and self.require_backward_grad_sync)
        return result

    def no_sync(self) -> _NoSync:
        """The gradients of forward passes within the block accumulate without being averaged."""
        return _NoSync(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_averager"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch_gradients()


class _NoSync:
    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = model

    def __enter__(self) -> None:
        self._previous = self._model.require_backward_grad_sync
        self._model.require_backward_grad_sync = False

    def __exit__(self, *exception: object) -> None:
        self._model.require_backward_grad_sync = self._previous


def _moved(values: Any, gpu: int | None) -> Any:
    return pytree.tree_map(lambda x: x.cuda(gpu) if isinstance(x, Tensor) else x, values)
