"""The functions of cuBLAS that the back end calls, by NumPy. Matrices are stored by columns."""

import ctypes

import ml_dtypes
import numpy as np

from tests.backends.cuda.emulation import device

_DTYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: ml_dtypes.bfloat16}
_stream = {}


def cublasCreate_v2(handle):
    assert device.get_current_stream()._captured is None
    ctypes.c_void_p.from_address(handle).value = 1 + device.current.device


def cublasSetMathMode(handle, mode):
    assert mode == 16


def cublasSetStream_v2(handle, stream):
    _stream[handle.value] = stream


def cublasSetWorkspace_v2(handle, address, size):
    assert device.block_at(address, size)


def _at(address, dtype, shape, strides):
    size = np.dtype(dtype).itemsize
    span = size * (1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)))
    memory = (ctypes.c_char * span).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [size * stride for stride in strides]), span


def cublasGemmStridedBatchedEx(handle, flip_a, flip_b, m, n, k, alpha, *rest):
    a, b, beta, c, (count, arithmetic, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    assert handle.value == 1 + device.current.device
    assert _stream[handle.value] == device.get_current_stream().ptr
    wide = np.promote_types("f4" if c[1] == 14 else _DTYPES[c[1]], "f4")
    assert arithmetic == (70 if wide in ("f8", "c16") else 68)
    assert [_at(x, wide, (), ())[0] for x in (alpha, beta)] == [1, 0]

    def matrices(described, rows, columns, is_flipped):
        address, kind, leading, stride = described
        rows, columns = (columns, rows) if is_flipped else (rows, columns)
        values, span = _at(address, _DTYPES[kind], (count, rows, columns), (stride, 1, leading))
        assert leading >= rows and device.block_at(address, span)
        return values.mT if is_flipped else values

    def run():
        left, right = matrices(a, m, k, flip_a), matrices(b, k, n, flip_b)
        with np.errstate(all="ignore"):
            matrices(c, m, n, False)[...] = left.astype(wide) @ right.astype(wide)

    device.queue(run, "products")
