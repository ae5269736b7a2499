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

from rushlight._backends.cuda import driver, exchange, library
from tests.backends.cuda.emulation import arrays, device
from tests.backends.cuda.emulation.signatures import Module, checked, in_source

_CUPYS_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
_PROPERTIES = {
    "name": b"Emulated GPU",
    "totalGlobalMem": device.TOTAL_BYTES,
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 2,
}
_RUNTIME = Module(
    cupy.cuda.runtime,
    getDeviceCount=lambda: device.COUNT,
    getDeviceProperties=lambda index: _PROPERTIES,
    memGetInfo=lambda: (device.TOTAL_BYTES - device.MemoryPool().total_bytes(), device.TOTAL_BYTES),
    memcpyAsync=device.memcpy,
    pointerGetAttributes=device.attributes_of,
)
_CUDA = Module(
    cupy.cuda,
    Device=device.Device,
    Stream=device.Stream,
    alloc=device.alloc,
    get_current_stream=device.get_current_stream,
    get_elapsed_time=lambda start, end: 1000 * (end._seconds - start._seconds),
    memory=Module(cupy.cuda.memory, OutOfMemoryError=cupy.cuda.memory.OutOfMemoryError),
    runtime=_RUNTIME,
)
CUPY = Module(
    cupy,
    arrays.counterpart_in(np),
    RawModule=device.RawModule,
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


def _poisoned(stand_in):
    """So that code which reads a GPU's array as if it were the host's gets NaN."""

    def make(pointer, nbytes):
        (memory := stand_in(pointer, nbytes))[:] = device.POISON
        return memory

    return make


@contextlib.contextmanager
def installed():
    with contextlib.ExitStack() as stack:
        for module in (driver, exchange, library):
            stack.enter_context(mock.patch.object(module, "cupy", CUPY))
        stack.enter_context(mock.patch.object(library, "_scipy", _SCIPY.__getitem__))
        stack.enter_context(mock.patch.object(driver, "stand_in", _poisoned(driver.stand_in)))
        yield


def compile_new_kernels_with_nvrtc():
    texts = [text for source in device.sources for text in source.split("void kernel_")[1:]]
    kernels = ["(" + x.partition("(")[2].removesuffix('extern "C" __global__ ') for x in texts]
    device.sources.clear()
    if kernels:
        program = nvrtc.createProgram(driver.source_of(kernels), "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, (*driver.OPTIONS, *_CUPYS_OPTIONS, "-arch=compute_75"))
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)
