"""Matrix products by cuBLAS. CuPy's own binding refuses to be captured in a CUDA graph."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from ctypes import c_int, c_int64, c_size_t, c_void_p

import cupy
import numpy as np

from rushlight._backends import tuning
from rushlight._backends.cuda import driver
from rushlight._backends.cuda.schedule import GemmCall
from rushlight._core import dtypes
from rushlight._core.devices import device
from rushlight._core.hardware import data_of

# The values of `cudaDataType` and of `cublasComputeType_t`, which never stands for TF32 here.
_TYPES = {
    dtypes.float32: (0, 68),
    dtypes.float64: (1, 70),
    dtypes.float16: (2, 68),
    dtypes.complex64: (4, 68),
    dtypes.complex128: (5, 70),
    dtypes.bfloat16: (14, 68),
}
_MATRICES = c_void_p, c_int, c_int, c_int64  # an address, a type, and two strides
_SIGNATURES = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, *[c_int] * 5, c_void_p, *_MATRICES, *_MATRICES),
        *(c_void_p, *_MATRICES, c_int, c_int, c_int),
    ],
}
_FULL_PRECISION_SUMS, _DEFAULT_ALGORITHM, _NO_MEMORY = 16, -1, 3


@functools.cache
def library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib  # as CuPy finds it

    found = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, types in _SIGNATURES.items():
        getattr(found, name).argtypes = types
    return found


class Cublas:
    """One GPU's handle. It must be made before a capture begins."""

    def __init__(self, home: device) -> None:
        self._home, self._handle, self._lock = home, c_void_p(), threading.Lock()
        self._stream: int | None = None
        self._workspace = driver.allocate(tuning.CUBLAS_WORKSPACE, home)
        with driver.on(home):
            self._call("cublasCreate_v2", ctypes.addressof(self._handle))
        self._call("cublasSetMathMode", self._handle, _FULL_PRECISION_SUMS)
        self._factors = {x: np.array([1, 0], dtypes.for_arithmetic(x)._numpy) for x in _TYPES}

    def _call(self, name: str, *arguments: object) -> None:
        if (status := getattr(library(), name)(*arguments)) == _NO_MEMORY:
            raise driver.exhaustion(self._home, f"in {name}")
        if status:
            raise RuntimeError(f"{name} failed with status {status}")

    def multiply(self, call: GemmCall, addresses: Sequence[int]) -> None:
        """cuBLAS reads matrices by columns, so it is asked for the transposed product."""
        (count, rows, columns, depth), (kind, arithmetic) = call.sizes, _TYPES[call.dtype]
        (left, *left_strides), (right, *right_strides) = call.layouts
        factors, stream = self._factors[call.dtype], cupy.cuda.get_current_stream().ptr
        one = data_of(factors)
        with self._lock:
            if stream != self._stream:  # which also resets the workspace
                self._call("cublasSetStream_v2", self._handle, stream)
                room = self._workspace.pointer.ptr, self._workspace.nbytes
                self._call("cublasSetWorkspace_v2", self._handle, *room)
                self._stream = stream
            self._call(
                "cublasGemmStridedBatchedEx",
                *(self._handle, right, left, columns, rows, depth, one),
                *(addresses[1], kind, *right_strides, addresses[0], kind, *left_strides),
                *(one + factors.itemsize, addresses[2], kind, columns, rows * columns),
                *(count, arithmetic, _DEFAULT_ALGORITHM),
            )


cublas_of = functools.cache(Cublas)
