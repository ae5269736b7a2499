"""What `core.hardware.backend` is, once a GPU has been found."""

from rushlight.gpu import driver, exchange
from rushlight.gpu.driver import allocate
from rushlight.gpu.eager import GpuKernel as kernel
from rushlight.gpu.eager import writer
from rushlight.gpu.executable import GpuExecutable
from rushlight.gpu.transfers import assign, downloaded

__all__ = [
    "GpuExecutable",
    "allocate",
    "assign",
    "downloaded",
    "driver",
    "exchange",
    "kernel",
    "writer",
]
