"""Looks for real GPUs, and connects the back end if there are any."""

from __future__ import annotations

import ctypes
import importlib.util
import sys
import threading

from rushlight._core import gpus, hardware, placement

_searching = threading.RLock()


def discover() -> None:
    with _searching:
        if not gpus.is_discovery_over:
            gpus.why_none_is_real = _obstacle() or connect()
            gpus.is_discovery_over = True


def _obstacle() -> str:
    """What is missing for a GPU to be used, as far as can be told without importing CuPy."""
    lacks = []
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        lacks.append("NVIDIA's driver is not installed")
    if importlib.util.find_spec("cupy") is None:
        lacks.append('CuPy is not installed (pip install "rushlight[cuda12]", or [cuda13])')
    return " and ".join(lacks)


def connect() -> str:
    """Install the back end and register the GPUs, or else give the reason why none can be used."""
    try:
        from rushlight._backends.cuda import driver

        homes = [placement.cuda(index) for index in range(driver.count())]
    except (ImportError, RuntimeError) as error:
        return f"CuPy fails ({error})"
    if not homes:
        return "CuPy finds no device"
    from rushlight._backends.cuda.backend import CudaBackend

    hardware.backend = CudaBackend()
    gpus.register([driver.CudaGpu(home) for home in homes], homes)
    return ""
