"""What `core.hardware.backend` is, once a GPU has been found."""

from rushlight._backends.cuda import driver, exchange
from rushlight._backends.cuda.driver import allocate
from rushlight._backends.cuda.eager import GpuKernel as kernel
from rushlight._backends.cuda.eager import writer
from rushlight._backends.cuda.executable import GpuExecutable
from rushlight._backends.cuda.transfers import assign, downloaded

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
