"""DLPack capsules, through NumPy. It has no code for bfloat16, which passes it as uint16."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rushlight._core import dtypes
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from typing_extensions import CapsuleType

CPU_DEVICE = (1, 0)
_UINT, _BFLOAT = 1, 4
# By a capsule's name: how far into its structure the code of the element type lies.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_DEVICE_TO_CODE = 12  # bytes

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: CapsuleType) -> ctypes.c_uint8:
    name = _name_of(capsule)
    if name not in _CODE_OFFSETS:
        raise RuntimeError("this capsule holds no tensor; a DLPack capsule can be used only once")
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])


def exported(
    array: Array,
    max_version: tuple[int, int] | None,
    export: Callable[..., CapsuleType] = np.ndarray.__dlpack__,
) -> CapsuleType:
    """A capsule over the array, which `export` makes as `__dlpack__` would."""
    is_bfloat = array.dtype.name == "bfloat16"  # without loading ml_dtypes
    options = {} if max_version is None else {"max_version": max_version}
    capsule = export(array.view(np.uint16) if is_bfloat else array, **options)
    if is_bfloat:
        _type_code(capsule).value = _BFLOAT
    return capsule


def device_of(capsule: CapsuleType) -> tuple[int, int]:
    """DLPack's code for the type of device, and its index."""
    address = ctypes.addressof(_type_code(capsule)) - _DEVICE_TO_CODE
    kind, index = (ctypes.c_int32 * 2).from_address(address)
    return kind, index


class Producer:
    """Wraps a capsule, since NumPy and CuPy take only objects that make one."""

    def __init__(self, capsule: CapsuleType) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: object) -> CapsuleType:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self.capsule)


class _Writable:
    """Shows an array as writable. Older capsules cannot say so, and NumPy assumes the worst."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _on_host(producer: Producer) -> Array:
    is_old = _name_of(producer.capsule) == b"dltensor"
    array = np.from_dlpack(producer)
    return np.asarray(_Writable(array)) if is_old else array


def imported(capsule: CapsuleType, consume: Callable[[Producer], Array] = _on_host) -> Array:
    """An array over the capsule's memory, which `consume` makes as `from_dlpack` would."""
    code = _type_code(capsule)
    if code.value != _BFLOAT:
        return consume(Producer(capsule))
    code.value = _UINT
    return consume(Producer(capsule)).view(dtypes.bfloat16._numpy)
