"""`copy.copy`, `copy.deepcopy` and `pickle`. Tensors that shared memory still do afterwards."""

from __future__ import annotations

import copy
import copyreg
from typing import Any

import numpy as np

from rushlight.core import devices, dtypes, geometry
from rushlight.core.spec import make_spec
from rushlight.core.tensor_base import Array, Storage, Tensor, alias, storage_of, wrap
from rushlight.operators import exchange


def _rebuild_storage(memory: Array) -> Storage:
    return Storage(np.require(memory, requirements=["C", "ALIGNED", "WRITEABLE"]))


copyreg.pickle(Storage, lambda storage: (_rebuild_storage, (storage.memory,)))


def _rebuild_tensor(
    cls: type[Tensor],
    storage: Storage,
    offset: int,
    shape: geometry.Shape,
    strides: geometry.Shape,
    dtype: dtypes.dtype,
    requires_grad: bool,
) -> Tensor:
    spec = make_spec(shape, dtype, devices.CPU, strides)
    result = wrap(storage.window(spec, offset), spec, cls)
    result._storage, result._counter, result._offset = storage, [0], offset
    return result.requires_grad_(requires_grad)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    spec = tensor._spec
    return tensor._offset, spec.shape, spec.strides, spec.dtype, tensor.requires_grad


def pickled(self: Tensor) -> tuple[Any, ...]:
    """As a leaf, with its class and attributes but without its `grad` or hooks."""
    exchange.read(self, "pickling it")
    return _rebuild_tensor, (type(self), storage_of(self), *_layout(self)), vars(self) or None


def shallow_copy(self: Tensor) -> Tensor:
    """A leaf over the same memory, with the same class and attributes."""
    result = alias(self, type(self)).requires_grad_(self.requires_grad)
    vars(result).update(vars(self))
    return result


def deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """A leaf in new memory, with copies of the `grad` and the attributes."""
    if not self.is_leaf:
        raise RuntimeError(
            "deepcopy works only on leaves, and this tensor has a grad_fn; use detach().clone()"
        )
    exchange.read(self, "deepcopy()")
    storage = copy.deepcopy(storage_of(self), memo)
    result = memo[id(self)] = _rebuild_tensor(type(self), storage, *_layout(self))
    result._grad = copy.deepcopy(self._grad, memo)
    vars(result).update(copy.deepcopy(vars(self), memo))
    return result
