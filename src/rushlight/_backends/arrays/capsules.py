"""DLPack capsules, through NumPy. The dtypes that it has no code for pass it as unsigned."""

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
_UINT = 1
_OTHER_CODES = {
    dtypes.bfloat16: 4, dtypes.float8_e4m3fn: 10, dtypes.float8_e4m3fnuz: 11,
    dtypes.float8_e5m2: 12, dtypes.float8_e5m2fnuz: 13, dtypes.float8_e8m0fnu: 14,
}  # fmt: skip
_OTHER_DTYPES = {code: dtype for dtype, code in _OTHER_CODES.items()}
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
    code = _OTHER_CODES.get(dtypes.from_numpy(array.dtype))
    options = {} if max_version is None else {"max_version": max_version}
    capsule = export(array.view(f"u{array.itemsize}") if code else array, **options)
    if code:
        _type_code(capsule).value = code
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
    if (dtype := _OTHER_DTYPES.get(code.value)) is None:
        return consume(Producer(capsule))
    code.value = _UINT
    return consume(Producer(capsule)).view(dtype._numpy)
