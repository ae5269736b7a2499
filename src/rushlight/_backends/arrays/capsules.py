"""DLPack capsules, through NumPy. It has no code for bfloat16, which passes it as uint16."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.tensor import Array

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


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _name_of(capsule)
    if name not in _CODE_OFFSETS:
        raise RuntimeError("this capsule holds no tensor; a DLPack capsule can be used only once")
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])


def exported(array: Array, max_version: tuple[int, int] | None) -> Any:
    is_bfloat = array.dtype.name == "bfloat16"
    options: dict[str, Any] = {} if max_version is None else {"max_version": max_version}
    capsule = (array.view(np.uint16) if is_bfloat else array).__dlpack__(**options)
    return as_bfloat(capsule) if is_bfloat else capsule


def as_bfloat(capsule: Any) -> Any:
    _type_code(capsule).value = _BFLOAT
    return capsule


def hide_bfloat(capsule: Any) -> bool:
    """Whether it held bfloat16, which it now calls uint16."""
    code = _type_code(capsule)
    if is_bfloat := code.value == _BFLOAT:
        code.value = _UINT
    return is_bfloat


def device_of(capsule: Any) -> tuple[int, int]:
    """DLPack's code for the type of device, and its index."""
    address = ctypes.addressof(_type_code(capsule)) - _DEVICE_TO_CODE
    kind, index = (ctypes.c_int32 * 2).from_address(address)
    return kind, index


class Offer:
    """NumPy and CuPy take only objects that make a capsule."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._capsule)


class _Writable:
    """The older capsules cannot say that they are writable, and NumPy assumes that they are not."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def imported(capsule: Any) -> Array:
    is_bfloat, is_old = hide_bfloat(capsule), _name_of(capsule) == b"dltensor"
    array = np.from_dlpack(Offer(capsule))
    if is_old:
        array = np.asarray(_Writable(array))
    return array.view(dtypes.bfloat16._numpy) if is_bfloat else array
