"""What optimizers use to prepare the lists for the `_foreach_*` functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rushlight._core import devices, dtypes
from rushlight._core.missing import missing_name
from rushlight._core.tensor import Tensor

__all__ = [
    "Indices",
    "TensorListList",
    "_device_has_foreach_support",
    "_get_foreach_kernels_supported_devices",
    "_group_tensors_by_device_and_dtype",
    "_has_foreach_support",
]

TensorListList = list[list[Tensor | None]]
Indices = list[int]
_Key = tuple[devices.device, dtypes.dtype]


def _get_foreach_kernels_supported_devices() -> list[str]:
    """The types of device on which an optimizer takes `foreach=None` to mean True."""
    return ["cuda"]


def _device_has_foreach_support(device: devices.device) -> bool:
    """Whether an optimizer may be given `foreach=True` on this device."""
    return device.type in ("cpu", "cuda")


def _has_foreach_support(tensors: Sequence[Tensor | None], device: devices.device) -> bool:
    """Whether the `_foreach_*` functions take these tensors on this device."""
    are_tensors = all(each is None or isinstance(each, Tensor) for each in tensors)
    return are_tensors and _device_has_foreach_support(device)


def _may_join(tensor: Tensor | None, key: _Key) -> bool:
    if tensor is None or (tensor.device, tensor.dtype) == key:
        return True
    is_step_count = tensor.dtype in (dtypes.float32, dtypes.float64)
    return is_step_count and (tensor.is_cpu or tensor.device == key[0])


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[_Key, tuple[TensorListList, Indices]]:
    """Divide parallel lists by the device and dtype of the first list's tensors.

    An empty list stays empty. With `with_indices`, each group says where its entries came from.
    """
    if not tensorlistlist or not tensorlistlist[0]:
        raise RuntimeError("there are no tensors to group")
    leaders = tensorlistlist[0]
    if any(len(tensors) not in (0, len(leaders)) for tensors in tensorlistlist):
        raise RuntimeError(f"each list must be empty or have {len(leaders)} entries, as the first")
    groups: dict[_Key, tuple[TensorListList, Indices]] = {}
    for at, leader in enumerate(leaders):
        if leader is None:
            raise RuntimeError(f"the first list decides the groups, but its entry {at} is None")
        key = leader.device, leader.dtype
        lists, indices = groups.setdefault(key, ([[] for _ in tensorlistlist], []))
        for grouped, tensors in zip(lists, tensorlistlist, strict=True):
            if tensors:
                if not _may_join(tensors[at], key):
                    raise RuntimeError(f"the tensors at index {at} differ in device or dtype")
                grouped.append(tensors[at])
        if with_indices:
            indices.append(at)
    return groups


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
