"""Keeps OpenBLAS on one thread, for all but large matrices.

NumPy and SciPy each bring their own. Its idle threads spin for a tenth of a second, against the
other's and against the pool of generated code. A small factorisation can then take ten times as
long.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Callable

from rushlight._backends.tuning import SERIAL_BLAS
from rushlight._core.primitive import Kernel, Plan
from rushlight._core.spec import Spec
from rushlight._core.tensor import Array

# A module of each package that is linked to its BLAS, and the endings that OpenBLAS's names have.
_LINKED = "numpy.linalg._umath_linalg", "scipy.linalg._fblas"
_NAMES = [f"{x}openblas_{{}}_num_threads{y}" for x in ("scipy_", "") for y in ("64_", "")]
Control = tuple[Callable[[], int], Callable[[int], object]]


@functools.cache
def _control(module: str) -> Control | None:
    """The functions that get and set its number of threads, if it is OpenBLAS."""
    library = ctypes.PyDLL(sys.modules[module].__file__)
    names = (name for name in _NAMES if hasattr(library, name.format("get")))
    return next(((library[x.format("get")], library[x.format("set")]) for x in names), None)


class _OneThread:
    """The setting is the whole process's, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self.lock, self._inside = threading.RLock(), 0
        self._usual: dict[str, int] = {}

    def __enter__(self) -> None:
        with self.lock:
            self._inside += 1
            self.limit()

    def limit(self) -> None:
        """Within the block, apply it to the libraries that have been loaded by now."""
        with self.lock:
            for module in _LINKED if self._inside else ():
                if (
                    module in sys.modules
                    and module not in self._usual
                    and (pair := _control(module))
                ):
                    self._usual[module] = pair[0]()
                    pair[1](1)

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self._inside -= 1
            while self._usual and not self._inside:
                module, count = self._usual.popitem()
                if pair := _control(module):
                    pair[1](count)


one_thread = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(one_thread, "lock", threading.RLock()))


def with_fitting_threads(kernel: Kernel, plan: Plan) -> Kernel:
    specs = (each for each in (plan.spec, *plan.operands) if type(each) is Spec)
    if max(math.prod(spec.shape[-2:]) for spec in specs) not in SERIAL_BLAS:
        return kernel

    def serial(*operands: object) -> Array:
        with one_thread:
            return kernel(*operands)

    return serial
