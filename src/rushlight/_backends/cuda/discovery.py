"""Looks for real GPUs, and connects the back end if there are any."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import sys
import threading

from rushlight._core import hardware, placement, simulation
from rushlight._core.switching import use_real

_searching = threading.RLock()


def discover() -> None:
    with _searching:
        if not simulation.search.is_over:
            simulation.search.obstacle = _obstacle() or connect()
            simulation.search.is_over = True


def _obstacle() -> str:
    """The checks that are quicker than importing CuPy."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        has_driver = True
    except OSError:
        has_driver = False
    lacks = [] if has_driver else ["NVIDIA's driver is not installed"]
    if importlib.util.find_spec("cupy") is None:
        lacks.append('CuPy is not installed (pip install "rushlight[cuda12]", or [cuda13])')
    return " and ".join(lacks)


def connect() -> str:
    """Gives the reason, if no GPU can be used."""
    try:
        count = importlib.import_module("rushlight._backends.cuda.driver").count()
    except (ImportError, RuntimeError) as error:
        return f"CuPy fails ({error})"
    if count:
        hardware.backend = importlib.import_module("rushlight._backends.cuda.backend")
        use_real([placement.cuda(index) for index in range(count)])
        simulation.gpus[:] = [simulation.Gpu(None) for _ in range(count)]
    return "" if count else "CuPy finds no device"
