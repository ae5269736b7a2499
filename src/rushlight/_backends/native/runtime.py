"""The libraries of kernels in c/. Each is built when first needed, and then found in the cache."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import threading

import numpy as np

from rushlight._backends import tuning
from rushlight._backends.native import cache
from rushlight._backends.native.launch import Function
from rushlight._backends.native.toolchain import C_FOLDER, BuildError, Unit

# The sources of each library, in groups that are compiled side by side. All but the core are built
# for each floating type, and have its size in their names: "matrices 4".
_SOURCES: dict[str, list[tuple[str, ...]]] = {
    "core": [("pool.c", "tiles.c", "guard.c")],
    "matrices": [("multiply.c",), ("transpose.c", "product.c")],
    "windows": [("convolution.c",), ("pooling.c",)],
}
BUILDER = "rushlight build"  # the name of a thread that builds one
_libraries: dict[str, ctypes.CDLL] = {}
_locks: dict[str, threading.Lock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)  # another thread may have been building

# In the order of `python` in c/guard.c, which so needs none of Python's headers.
_PYTHON_FUNCTIONS = (
    "Py_IncRef", "Py_DecRef", "PyErr_Clear", "PyObject_GenericGetAttr",
    "PyObject_CallFunctionObjArgs", "PyObject_RichCompareBool", "PyDict_GetItem", "PyDict_Next",
    "PyDict_Size", "PyList_Size", "PyList_GetItem", "PyList_Append", "PyTuple_Size",
    "PyTuple_GetItem", "PyFloat_AsDouble", "PyErr_Occurred", "PyErr_ExceptionMatches",
)  # fmt: skip


def address(function: ctypes._CData) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _source(files: tuple[str, ...], real_bytes: str) -> str:
    """The files as one text, after a macro for each constant of `tuning` that they name."""
    text = "".join((C_FOLDER / file).read_text() for file in files)
    macros = {name: x for name, x in vars(tuning).items() if name.isupper() and name in text}
    macros["REAL_BYTES"] = real_bytes
    return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + text


def library(name: str) -> ctypes.CDLL:
    with _locks.setdefault(name, threading.Lock()):
        if name not in _libraries:
            kind, _, size = name.partition(" ")
            sources = [_source(files, size) for files in _SOURCES[kind]]
            fuses = ["multiply.c" in each for each in _SOURCES[kind]]
            sources[0] += "int rl_vector_bytes(void) { return RL_VECTOR_BYTES; }\n"
            _libraries[name] = cache.library(list(map(Unit, sources, fuses)))
        return _libraries[name]


def prepare(*names: str) -> None:
    """Begin to build libraries, while this thread goes on. A failure shows when one is needed."""

    def build(name: str) -> None:
        with contextlib.suppress(BuildError):
            library(name)

    for name in names:
        if name not in _libraries and name not in _locks:
            _locks.setdefault(name, threading.Lock())
            with contextlib.suppress(RuntimeError):  # no thread can be started
                thread = threading.Thread(target=build, args=(name,), name=BUILDER)
                thread.start()
                thread.join(tuning.BUILD_HEAD_START)


@functools.cache
def library_address(function: Function) -> int:
    holder = library(function.library)
    # Work is planned for the core's vectors, and the compiler may have been changed since.
    if holder.rl_vector_bytes() != load().vector_bytes:
        raise BuildError("the C compiler now builds for other vectors than it did at first")
    return address(holder[function.name])


class Runtime:
    """The core: the pool of threads, its drivers and the guard check."""

    def __init__(self) -> None:
        self.library = library("core")
        self.vector_bytes: int = self.library.rl_vector_bytes()
        self.panel_bytes: int = self.vector_bytes * self.library.rl_registers() // 8
        pointer, number, anything = ctypes.c_void_p, ctypes.c_int64, ctypes.py_object
        flag = ctypes.c_int
        self.run = ctypes.CFUNCTYPE(flag, pointer, pointer, flag)(("rl_run", self.library))
        repeating = ctypes.CFUNCTYPE(flag, pointer, pointer, pointer, flag, number, flag)
        self.run_repeatedly = repeating(("rl_run_repeatedly", self.library))
        # These keep the GIL.
        self.check = ctypes.PYFUNCTYPE(number, pointer, anything, anything)(
            ("rl_check", self.library)
        )
        self.addresses = ctypes.PYFUNCTYPE(None, anything, pointer)(("rl_addresses", self.library))
        functions = [address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_FUNCTIONS]
        # Up to 3.12, every change to a dict gives it a new version, which follows its size.
        header = object.__basicsize__
        version_at = (header + 8) * (sys.version_info < (3, 13))
        table = [*functions, header, version_at, id(np.ndarray), id(Exception)]
        self.library.rl_bind((number * len(table))(*table))


@functools.cache
def load() -> Runtime:
    return Runtime()
