"""The fixed C runtime, built once: the thread pool, the drivers and the guard check."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from rushlight.native import cache
from rushlight.native.toolchain import C_FOLDER, Unit

# In the order of `python` in native/c/guard.c, which so needs none of Python's headers.
_PYTHON_FUNCTIONS = (
    "Py_IncRef",
    "Py_DecRef",
    "PyErr_Clear",
    "PyObject_GenericGetAttr",
    "PyObject_CallFunctionObjArgs",
    "PyObject_RichCompareBool",
    "PyDict_GetItem",
    "PyDict_Next",
    "PyDict_Size",
    "PyList_Size",
    "PyList_GetItem",
    "PyList_Append",
    "PyTuple_Size",
    "PyTuple_GetItem",
    "PyFloat_AsDouble",
    "PyErr_Occurred",
    "PyErr_ExceptionMatches",
)


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Runtime:
    def __init__(self) -> None:
        groups = (("pool.c", "tiles.c", "guard.c"), ("product.c",))
        sources = ("".join((C_FOLDER / name).read_text() for name in each) for each in groups)
        self.library = cache.library([Unit(source, True) for source in sources])
        self.vector_bytes: int = self.library.rl_vector_bytes()
        pointer, number, anything = ctypes.c_void_p, ctypes.c_int64, ctypes.py_object
        self.run = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(("rl_run", self.library))
        # These keep the GIL.
        self.check = ctypes.PYFUNCTYPE(number, pointer, anything, anything)(
            ("rl_check", self.library)
        )
        self.addresses = ctypes.PYFUNCTYPE(None, anything, pointer)(("rl_addresses", self.library))
        functions = [address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_FUNCTIONS]
        table = [*functions, object.__basicsize__, id(np.ndarray), id(Exception)]
        self.library.rl_bind((number * len(table))(*table))


@functools.cache
def load() -> Runtime:
    return Runtime()
