"""How this copy of the library is set up."""

import numpy as np

from rushlight._core.threads import get_num_threads
from rushlight._version import __version__

__all__ = ["parallel_info", "show"]


def show() -> str:
    """The versions of Rushlight and NumPy."""
    return f"Rushlight {__version__}, on NumPy {np.__version__}\n"


def parallel_info() -> str:
    """The number of threads."""
    return f"Threads: {get_num_threads()}\n"
