"""Arrays in host memory, with the layout that a spec asks for."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._backends.arrays.heap import keep_freed_memory
from rushlight._backends.tuning import MIN_BLOCKED_SUM, MIN_SPREAD_MATRIX
from rushlight._core import dtypes, geometry
from rushlight._core.devices import CPU
from rushlight._core.spec import Spec, make_spec
from rushlight._core.tensor import Array

keep_freed_memory()
_LINE = 64  # bytes


def allocate(spec: Spec, make: Callable[..., Array] = np.empty) -> Array:
    """New memory for a spec without gaps."""
    if spec.is_contiguous:
        return make(spec.shape, spec.numpy)
    memory = make(spec.numel, spec.dtype._numpy)
    return np.ndarray(spec.shape, memory.dtype, memory, 0, spec.byte_strides)


def with_spread_rows(matrices: Array) -> Array:
    """With contiguous rows, which in a large one start an odd number of cache lines apart.

    A product then reads whole lines, and its columns do not compete for a few sets of the cache.
    """
    if matrices.size < MIN_SPREAD_MATRIX:
        return np.ascontiguousarray(matrices)
    *outer, width = matrices.shape
    size, row_bytes = matrices.itemsize, (-(-width * matrices.itemsize // _LINE) | 1) * _LINE
    memory = np.empty(math.prod(outer) * row_bytes + _LINE, np.uint8)
    rows = memory[-memory.ctypes.data % _LINE :][: len(memory) - _LINE].view(matrices.dtype)
    spread = rows.reshape(*outer, row_bytes // size)[..., :width]
    spread[...] = matrices
    return spread


def spec_of(array: Array) -> Spec:
    strides = [stride // array.itemsize for stride in array.strides]
    return make_spec(array.shape, dtypes.from_numpy(array.dtype), CPU, strides)


def assign(target: Array, source: Array | np.generic) -> None:
    """Copy with broadcasting and casting. A real array takes a complex value's real part."""
    if source.dtype is not (dtype := target.dtype):
        if source.dtype.kind == "c" and dtype.kind not in "cb":
            source = source.real
        if dtype.itemsize == 1 and dtype != source.dtype and dtype.kind not in "biu":
            source = _within_float8(np.asarray(source, np.float32), dtype.name)
    target[...] = source


def _within_float8(values: Array, name: str) -> Array:
    """Two of these types have no infinity or no sign, and PyTorch gives them no NaN for that."""
    if name == "float8_e4m3fn":
        return np.clip(values, -448, 448)
    return np.maximum(np.abs(values), 2.0**-127) if name == "float8_e8m0fnu" else values


def copied(source: Array | np.generic, spec: Spec) -> Array:
    result = allocate(spec)
    assign(result, source)
    return result


def conformer(spec: Spec) -> Callable[[Array], Array]:
    """A function that gives a kernel's result the dtype and strides of `spec`.

    NumPy chooses its own strides and returns scalars at rank 0.
    """
    numpy_dtype = spec.dtype._numpy
    if spec.is_contiguous and spec.dtype not in dtypes.FLOAT8:
        return lambda result: np.asarray(result, numpy_dtype, "C")

    def conform(result: Array) -> Array:
        fits = geometry.same_layout(spec.shape, result.strides, spec.byte_strides)
        return result if fits and result.dtype == numpy_dtype else copied(result, spec)

    return conform


def number_array(number: complex, dtype: dtypes.dtype) -> Array:
    """A number as a 0-dim array. Integers wrap around, as they do in arithmetic."""
    if dtype in dtypes.FLOAT8:
        return copied(np.array(number, complex), make_spec((), dtype, CPU))
    if dtype._kind == "c" or (dtype._kind == "f" and not isinstance(number, complex)):
        return np.array(number, dtype._numpy)
    if type(number) is int and 0 <= number < 128:  # every dtype holds it
        return np.array(number, dtype._numpy)
    array = np.array(number)
    if array.dtype.kind == "O":
        raise OverflowError(f"{number} does not fit in a 64-bit integer")
    result = np.empty((), dtype._numpy)
    assign(result, array)
    return result


def largest(array: Array) -> float:
    """Of some elements, or NaN. On a few, `argmax` takes a fifth of the time of `max`."""
    found: float = array.item(array.argmax()) if array.size < MIN_BLOCKED_SUM else array.max()
    return found


def is_half(array: Array) -> bool:
    return array.itemsize == 2 and array.dtype.kind not in "iu"


def widened(array: Array) -> Array:
    """Half-precision values as float32; anything else as it is."""
    return array.astype(np.float32) if is_half(array) else array
