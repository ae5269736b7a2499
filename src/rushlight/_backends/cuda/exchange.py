"""Memory that is shared with CuPy, and through CuPy with other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cupy
import numpy as np

from rushlight._backends.arrays import capsules
from rushlight._backends.cuda import driver
from rushlight._core import geometry, placement
from rushlight._core.devices import device
from rushlight._core.hardware import HasCudaArrayInterface, address_of, memory_of
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from typing_extensions import CapsuleType


def as_cupy(array: Array, home: device) -> cupy.ndarray:
    """CuPy's view of an array. `home` is for an empty one, which has no memory to say where."""
    memory = memory_of(array)
    if memory is None:
        with driver.on(home):
            return cupy.empty(array.shape, array.dtype)
    pointer = memory.pointer + (address_of(array) - memory.pointer.ptr)
    return cupy.ndarray(array.shape, array.dtype, pointer, array.strides)


def from_cupy(array: cupy.ndarray) -> Array:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    if any(stride < 0 or stride % array.dtype.itemsize for stride in array.strides):
        raise ValueError(
            f"a tensor's strides are whole, non-negative numbers of elements, but the array's are "
            f"{array.strides} bytes; copy it first"
        )
    span = geometry.extent(array.shape, array.strides) - 1 + array.dtype.itemsize
    memory = driver.reserve_addresses(array.data, span, placement.cuda(array.data.device_id))
    return np.ndarray(array.shape, array.dtype, memory, 0, array.strides)


def exported(
    array: Array, home: device, stream: int | None, max_version: tuple[int, int] | None
) -> CapsuleType:
    """A DLPack capsule. CuPy makes the consumer's stream wait for the work so far."""
    export = lambda shown, **options: as_cupy(shown, home).__dlpack__(stream=stream, **options)
    with driver.on(home):
        return capsules.exported(array, max_version, export)


def current_stream(home: device) -> int:
    """The stream's number for DLPack and `__cuda_array_interface__`, where the default is 1."""
    with driver.on(home):
        return cupy.cuda.get_current_stream().ptr or 1


def from_capsule(capsule: CapsuleType, home: device) -> Array:
    with driver.on(home):
        return capsules.imported(capsule, lambda producer: from_cupy(cupy.from_dlpack(producer)))


def from_interface(owner: HasCudaArrayInterface) -> tuple[Array, int]:
    """The array of an object that has `__cuda_array_interface__`, and the index of its GPU."""
    address = owner.__cuda_array_interface__["data"][0]
    index = cupy.cuda.runtime.pointerGetAttributes(address).device if address else 0
    with driver.on(placement.cuda(index)):  # or CuPy would copy it to the current one
        return from_cupy(cupy.asarray(owner)), index
