"""Runs the back end for real GPUs without one.

The generated CUDA is built for the CPU, and is also compiled by NVRTC. Each call of CuPy is checked
against the installed CuPy's signature, and then done by NumPy. None of that shows how hardware, or
CuPy's own kernels, behave: `make test-gpu` does.
"""

import contextlib
import functools
import types
from unittest import mock

import cupy
import cupyx
import cupyx.scipy.special
import numpy as np
import scipy.linalg
import scipy.special
from cupy.cuda import nvrtc

from rushlight._backends.cuda import binaries, blas, driver, exchange, library
from tests.backends.cuda.emulation import arrays, cublas, device
from tests.backends.cuda.emulation.signatures import Module, checked, in_source

_PROPERTIES = {
    "name": b"Emulated GPU",
    "totalGlobalMem": device.TOTAL_BYTES,
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 2,
    "sharedMemPerBlock": 48 * 1024,
    "sharedMemPerBlockOptin": device.SHARED_BYTES,
}
_RUNTIME = Module(
    cupy.cuda.runtime,
    free=device.free,
    getDeviceCount=lambda: device.COUNT,
    getDeviceProperties=lambda index: _PROPERTIES,
    memGetInfo=lambda: (device.TOTAL_BYTES - device.MemoryPool().total_bytes(), device.TOTAL_BYTES),
    memcpyAsync=device.memcpy,
    pointerGetAttributes=device.attributes_of,
)
_CUDA = Module(
    cupy.cuda,
    Device=device.Device,
    Module=device.Module,
    Stream=device.Stream,
    alloc=device.alloc,
    driver=Module(
        cupy.cuda.driver, funcSetAttribute=device.set_attribute, launchKernel=device.launch
    ),
    get_current_stream=device.get_current_stream,
    get_elapsed_time=lambda start, end: 1000 * (end._seconds - start._seconds),
    memory=Module(cupy.cuda.memory, OutOfMemoryError=cupy.cuda.memory.OutOfMemoryError),
    runtime=_RUNTIME,
)
_NVRTC = Module(
    nvrtc,
    compileProgram=lambda program, options: None,
    createProgram=lambda source, name, headers, include_names: source,
    destroyProgram=lambda program: None,
    getCUBIN=lambda program: program.encode(),
    getSupportedArchs=nvrtc.getSupportedArchs,
    getVersion=lambda: "emulated",  # so that a real GPU never finds these in the cache
)
CUPY = Module(
    cupy,
    arrays.counterpart_in(np),
    argsort=arrays.argsort,
    asarray=arrays.asarray,
    cuda=_CUDA,
    fft=Module(cupy.fft, arrays.counterpart_in(np.fft)),
    from_dlpack=arrays.from_dlpack,
    get_default_memory_pool=lambda: device.MemoryPool(),
    linalg=Module(cupy.linalg, arrays.counterpart_in(np.linalg)),
    ndarray=arrays.Array,
    random=Module(cupy.random, RandomState=arrays.RandomState),
)


def _solve_triangular(a, b, **options):
    solve = functools.partial(scipy.linalg.solve_triangular, **options)
    return np.vectorize(solve, signature="(n,n),(n,k)->(n,k)")(a, b)


_SCIPY = {
    "special": Module(cupyx.scipy.special, arrays.counterpart_in(scipy.special)),
    "linalg": types.SimpleNamespace(
        solve_triangular=checked(
            in_source("cupyx/scipy/linalg/_solve_triangular.py", "solve_triangular"),
            arrays.on_device(_solve_triangular),
        )
    ),
}


def _poisoned(reserve_addresses):
    """So that code which reads a GPU's array as if it were the host's gets NaN."""

    def make(*arguments):
        (memory := reserve_addresses(*arguments))[:] = device.POISON
        return memory

    return make


@contextlib.contextmanager
def installed():
    with contextlib.ExitStack() as stack:
        for module in (blas, driver, exchange, library):
            stack.enter_context(mock.patch.object(module, "cupy", CUPY))
        stack.enter_context(mock.patch.object(binaries, "nvrtc", _NVRTC))
        stack.enter_context(mock.patch.object(blas, "library", lambda: cublas))
        stack.enter_context(mock.patch.object(library, "_scipy", _SCIPY.__getitem__))
        stack.enter_context(
            mock.patch.object(driver, "reserve_addresses", _poisoned(driver.reserve_addresses))
        )
        yield


def compile_new_kernels_with_nvrtc():
    """Their PTX."""
    kernels = [text for source in device.sources for text in device.kernels_in(source)]
    device.sources.clear()
    if not kernels:
        return ""
    with mock.patch.object(binaries, "nvrtc", nvrtc):
        return binaries.compiled(driver.source_of(kernels), "compute_75").decode()
