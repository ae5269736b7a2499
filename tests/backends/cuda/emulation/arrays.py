"""CuPy's arrays and functions, computed by NumPy and SciPy in the emulated memory."""

import ctypes
import functools

import cupy
import numpy as np

from rushlight._backends.arrays import capsules
from tests.backends.cuda.emulation import device
from tests.backends.cuda.emulation.signatures import like

_CPU, _CUDA = 1, 2


def _set_device(capsule, kind, index):
    address = ctypes.addressof(capsules._type_code(capsule)) - capsules._DEVICE_TO_CODE
    (ctypes.c_int32 * 2).from_address(address)[:] = kind, index
    return capsule


@like(cupy.ndarray)
class Array:
    """As CuPy's, it never turns into a NumPy array by itself."""

    shape, dtype, strides, size, ndim = (
        property(lambda self, name=name: getattr(self._values, name))
        for name in ("shape", "dtype", "strides", "size", "ndim")
    )
    data = property(lambda self: self._pointer)

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        assert np.dtype(dtype).kind != "V", "not every CuPy has bfloat16"
        self._pointer = memptr or device.alloc(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        block, offset = self._pointer._block, self._pointer._offset
        memory = (ctypes.c_char * block.size).from_address(block.address)
        memory.owner = block
        self._values = np.ndarray(shape, dtype, memory, offset, strides)

    def all(self):
        return on_device(np.all)(self)

    def get(self):
        return self._values.copy()

    def __bool__(self):
        device.counts["waits"] += 1
        return bool(self._values)

    def __array__(self, *args, **kwargs):
        raise TypeError("an array on a GPU was used as one on the host")

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream is None or stream == -1 or stream > 0
        capsule = self._values.__dlpack__(max_version=max_version)
        return _set_device(capsule, _CUDA, self._pointer.device_id)

    def __dlpack_device__(self):
        return _CUDA, self._pointer.device_id

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__ | {"stream": 1}


def _over(values, owner):
    block = device.block_at(values.ctypes.data)
    pointer = device.MemoryPointer(block, values.ctypes.data - block.address)
    pointer._owner = owner
    return Array(values.shape, values.dtype, pointer, values.strides)


def from_dlpack(array):
    assert array.__dlpack_device__() == (_CUDA, device.current.device)
    values = np.from_dlpack(capsules.Producer(_set_device(array.__dlpack__(stream=1), _CPU, 0)))
    return _over(values, values) if values.size else Array(values.shape, values.dtype)


def asarray(a, dtype=None):
    if isinstance(a, Array):
        assert a.data.device_id == device.current.device, "CuPy would copy it"
        return a if dtype is None else on_device(np.asarray)(a, dtype)
    if hasattr(a, "__cuda_array_interface__"):
        shown = type("Shown", (), {"__array_interface__": a.__cuda_array_interface__})
        return _over(np.asarray(shown()), a)
    return _sent(np.asarray(a, dtype))


def _sent(values):
    if isinstance(values, tuple):
        return tuple(map(_sent, values))
    values = np.asarray(values)
    result = Array(values.shape, values.dtype)
    result._values[...] = values
    return result


def _fetched(value):
    assert not isinstance(value, np.ndarray), "CuPy takes no array from the host"
    if isinstance(value, list):
        return list(map(_fetched, value))
    if isinstance(value, Array):
        assert value.data.device_id == device.current.device
        return value._values
    return value


def on_device(function):
    def run(*args, **kwargs):
        assert device.get_current_stream()._captured is None
        device.counts[getattr(function, "__name__", "library")] += 1
        return _sent(function(*map(_fetched, args), **kwargs))

    return run


def counterpart_in(module):
    return lambda name: on_device(getattr(module, name))


argsort = on_device(functools.partial(np.argsort, kind="stable"))


@like(cupy.random.RandomState)
class RandomState:
    def __init__(self, seed=None):
        assert type(seed) is int and 0 <= seed < 2**64
        self._source = np.random.default_rng(seed)

    def binomial(self, n, p):
        return on_device(self._source.binomial)(n, p)

    def poisson(self, lam):
        return on_device(self._source.poisson)(lam)

    def standard_gamma(self, shape):
        return on_device(self._source.standard_gamma)(shape)

    def vonmises(self, mu, kappa):
        return on_device(self._source.vonmises)(mu, kappa)
