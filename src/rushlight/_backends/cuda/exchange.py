"""Memory that is shared with CuPy, and through CuPy with other libraries."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from rushlight._backends.arrays import capsules
from rushlight._backends.cuda import driver
from rushlight._core import dtypes, geometry, placement
from rushlight._core.devices import device
from rushlight._core.hardware import address_of, memory_of
from rushlight._core.tensor import Array


def as_cupy(array: Array, home: device | None = None) -> Any:
    """`home` is for an empty array, which has no memory to say where it is."""
    memory = memory_of(array)
    if memory is None:
        with driver.on(home):  # type: ignore[arg-type]
            return cupy.empty(array.shape, array.dtype)
    pointer = memory.pointer + (address_of(array) - memory.pointer.ptr)
    return cupy.ndarray(array.shape, array.dtype, pointer, array.strides)


def from_cupy(array: Any) -> Array:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    if any(stride < 0 or stride % array.dtype.itemsize for stride in array.strides):
        raise ValueError(
            f"a tensor's strides are whole, non-negative numbers of elements, but the array's are "
            f"{array.strides} bytes; copy it first"
        )
    span = geometry.extent(array.shape, array.strides) - 1 + array.dtype.itemsize
    return np.ndarray(array.shape, array.dtype, driver.stand_in(array.data, span), 0, array.strides)


def exported(array: Array, home: device, stream: Any, max_version: tuple[int, int] | None) -> Any:
    """A DLPack capsule. CuPy makes the consumer's stream wait for the work so far."""
    is_bfloat = array.dtype == dtypes.bfloat16._numpy
    with driver.on(home):
        shown = as_cupy(array.view(np.uint16) if is_bfloat else array, home)
        capsule = shown.__dlpack__(stream=stream, max_version=max_version)
    return capsules.as_bfloat(capsule) if is_bfloat else capsule


def current_stream(home: device) -> int:
    """As DLPack and `__cuda_array_interface__` name it, with 1 for the default stream."""
    with driver.on(home):
        return cupy.cuda.get_current_stream().ptr or 1


def from_capsule(capsule: Any, home: device) -> Array:
    is_bfloat = capsules.hide_bfloat(capsule)
    with driver.on(home):
        array = from_cupy(cupy.from_dlpack(capsules.Offer(capsule)))
    return array.view(dtypes.bfloat16._numpy) if is_bfloat else array


def from_interface(owner: Any) -> tuple[Array, int]:
    """The array of an object that has `__cuda_array_interface__`, and the index of its GPU."""
    address = owner.__cuda_array_interface__["data"][0]
    index = cupy.cuda.runtime.pointerGetAttributes(address).device if address else 0
    with driver.on(placement.cuda(index)):  # or CuPy would copy it to the current one
        return from_cupy(cupy.asarray(owner)), index
