"""The functions that a checkpoint calls to make its tensors. Their arguments are not trusted."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

from rushlight._core import devices, dtypes, layouts
from rushlight._core.kinds import META, is_composite
from rushlight._core.spec import MAX_DIMS, Spec, make_spec
from rushlight._core.tensor import TensorBase, storage_of
from rushlight._ops.storage_classes import TypedStorage, tensor_over
from rushlight._tensor import Tensor
from rushlight.nn.parameter import Parameter


def _expect(value: Any, kind: type, role: str) -> Any:
    if not isinstance(value, kind):
        raise UnpicklingError(f"the checkpoint gives a {type(value).__name__} for {role}")
    return value


def _spec(size: Any, stride: Any, dtype: Any, device: devices.device) -> Spec:
    for numbers in (size, stride):
        if not isinstance(numbers, (tuple, list)) or any(type(n) is not int for n in numbers):
            raise UnpicklingError("the checkpoint has a shape or strides that are not integers")
    if len(size) != len(stride):
        raise UnpicklingError(f"the checkpoint gives strides {stride} for shape {size}")
    return make_spec(size, _expect(dtype, dtypes.dtype, "a dtype"), device, stride)


def rebuild_tensor(storage: Any, storage_offset: int, size: Any, stride: Any) -> Tensor:
    return rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def rebuild_tensor_v2(
    storage: Any,
    storage_offset: int,
    size: Any,
    stride: Any,
    requires_grad: bool,
    backward_hooks: Any,
    metadata: Any = None,
) -> Tensor:
    dtype = _expect(storage, TypedStorage, "a storage").dtype
    return rebuild_tensor_v3(
        storage, storage_offset, size, stride, requires_grad, backward_hooks, dtype, metadata
    )


def rebuild_tensor_v3(
    storage: Any,
    storage_offset: int,
    size: Any,
    stride: Any,
    requires_grad: bool,
    backward_hooks: Any,
    dtype: dtypes.dtype,
    metadata: Any = None,
) -> Tensor:
    spec = _spec(size, stride, dtype, _expect(storage, TypedStorage, "a storage").device)
    result = tensor_over(storage.untyped(), spec, _expect(storage_offset, int, "an offset"))
    # A lazy conjugation or negation is saved as a flag, beside the unchanged values.
    flags = _expect(metadata or {}, dict, "a tensor's flags")
    if flags.get("neg"):
        whole = make_spec((storage.nbytes() // dtype.itemsize,), dtype, spec.device)
        negated = tensor_over(storage.untyped(), whole).neg().untyped_storage()
        result = tensor_over(negated, spec, storage_offset)
    if flags.get("conj"):
        result = result.conj().detach()
    return result.requires_grad_(requires_grad)


def rebuild_meta_tensor(dtype: Any, size: Any, stride: Any, requires_grad: bool) -> Tensor:
    return META.new(_spec(size, stride, dtype, devices.META)).requires_grad_(requires_grad)


def rebuild_wrapper_subclass(
    cls: Any,
    dtype: Any,
    size: Any,
    stride: Any,
    storage_offset: int,
    layout: Any,
    device: Any,
    requires_grad: bool,
) -> Tensor:
    spec = _spec(size, stride, dtype, devices.CPU)
    return Tensor._make_wrapper_subclass(
        cls, spec.shape, spec.strides, _expect(storage_offset, int, "an offset"), None, dtype,
        layout, device, requires_grad=requires_grad,
    )  # fmt: skip


def rebuild_sparse_tensor(layout: Any, data: Any) -> Tensor:
    from rushlight.sparse._objects import _rebuild

    count = 2 if _expect(layout, layouts.layout, "a layout") is layouts.sparse_coo else 3
    if len(_expect(data, tuple, "a sparse tensor's parts")) not in (count + 1, 4):
        raise UnpicklingError(f"the checkpoint gives {len(data)} parts for a tensor of {layout}")
    _expect(data[count - 1], Tensor, "a sparse tensor's values")
    _expect(data[count], tuple, "a shape")
    for indices in data[: count - 1]:  # checking them takes memory for each one
        if _expect(indices, Tensor, "indices").nbytes > MAX_DIMS * storage_of(indices).nbytes:
            raise UnpicklingError("the checkpoint has far more sparse indices than it stores")
    return _rebuild(layout, data)


def rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: Any) -> Tensor:
    return Parameter(data, requires_grad)


def rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, backward_hooks: Any, state: Any
) -> Tensor:
    return with_state(Parameter(data, requires_grad), state)


def rebuild_from_type(func: Callable[..., Tensor], new_type: Any, args: Any, state: Any) -> Tensor:
    if not any(func is each for each in _MAKERS):
        raise UnpicklingError("the checkpoint makes a tensor with a function that makes none")
    if not issubclass(_expect(new_type, type, "a tensor's class"), Tensor):
        raise UnpicklingError(f"the checkpoint gives {new_type.__name__} for a tensor's class")
    result = func(*_expect(args, tuple, "a tensor's fields"))
    if type(result) is not new_type and not (new_type is Tensor and is_composite(result)):
        result = Tensor._make_subclass(new_type, result, result.requires_grad)
    return with_state(result, state)


def with_state(tensor: Tensor, state: Any) -> Tensor:
    """Restore a tensor's attributes. Its own fields are out of a file's reach."""
    if hasattr(type(tensor), "__setstate__"):
        tensor.__setstate__(state)  # type: ignore[attr-defined]
        return tensor
    slots = set(copyreg._slotnames(type(tensor))) - set(TensorBase.__slots__)  # type: ignore[attr-defined]
    for part in state if isinstance(state, tuple) else [state]:
        for name, value in _expect(part or {}, dict, "a tensor's attributes").items():
            if _expect(name, str, "an attribute's name") in slots:
                object.__setattr__(tensor, name, value)
            else:
                vars(tensor)[name] = value
    return tensor


def get_layout(name: str) -> layouts.layout:
    for layout in (layouts.strided, layouts.sparse_coo, layouts.sparse_csr, layouts.sparse_csc):
        if name == repr(layout):
            return layout
    raise NotImplementedError(f"the checkpoint has layout {name}, which is not implemented")


_MAKERS = (
    rebuild_tensor, rebuild_tensor_v2, rebuild_tensor_v3, rebuild_meta_tensor,
    rebuild_sparse_tensor, rebuild_wrapper_subclass,
)  # fmt: skip

# The names that files know them by.
REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._tensor._rebuild_from_type_v2": rebuild_from_type,
    "torch._utils._rebuild_meta_tensor_no_storage": rebuild_meta_tensor,
    "torch._utils._rebuild_parameter": rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": rebuild_parameter_with_state,
    "torch._utils._rebuild_sparse_tensor": rebuild_sparse_tensor,
    "torch._utils._rebuild_tensor": rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": rebuild_tensor_v3,
    "torch._utils._rebuild_wrapper_subclass": rebuild_wrapper_subclass,
    "torch.serialization._get_layout": get_layout,
}
