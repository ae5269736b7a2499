"""Builds a routine: one kernel that Python calls directly, with no graph and no pool."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

from rushlight._backends.cpu import building
from rushlight._backends.cpu.loops import START, STOP, CpuKernel
from rushlight._backends.native import runtime
from rushlight._backends.native.launch import Location
from rushlight._core.generated import Routine
from rushlight._core.tensor import Array

_Kernel = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)


def built_routine(routine: Routine) -> Callable[..., None]:
    kernel = CpuKernel({}, is_parallel=False)
    pointers = [kernel.pointer(Location(at, 0), dtype) for at, dtype in enumerate(routine.dtypes)]
    routine.write(kernel, START, STOP, *pointers)
    launch = kernel.launch()
    building.build([launch.function])
    function, core = _Kernel(building.address_of(launch.function)), runtime.load()
    words = np.array(launch.arguments, np.int64).tobytes()
    table = ctypes.c_int64 * len(pointers)

    def run(start: int, stop: int, *arrays: Array) -> None:
        core.addresses(list(arrays), addresses := table())
        function(addresses, None, words, start, stop)

    return run
