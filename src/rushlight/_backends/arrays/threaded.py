"""Shares a slow kernel that releases the GIL, such as one of SciPy's ufuncs, among threads."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable

import numpy as np

from rushlight._backends.tuning import MIN_THREADED_ELEMENTS
from rushlight._core.tensor import Array
from rushlight._core.threads import threads


def _other_cpus() -> set[int]:
    """Those that a helper may use. Linux often starts a thread on its parent's, and leaves it."""
    if sys.platform != "linux":
        return set()
    return os.sched_getaffinity(0) - {_libc().sched_getcpu()}


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def in_parts(work: Callable[[slice], object], length: int, most: int) -> None:
    """Run `work` on parts of a range, up to `most` at once. No thread outlives the call."""
    count, errors = max(min(threads.count, length, most), 1), list[BaseException]()
    first, *rest = itertools.starmap(
        slice, itertools.pairwise(length * at // count for at in range(count + 1))
    )

    cpus = _other_cpus() if rest else set()

    def helper(context: contextvars.Context, part: slice) -> None:
        if cpus and sys.platform == "linux":
            with contextlib.suppress(OSError):  # it only gains speed
                os.sched_setaffinity(0, cpus)
        try:
            context.run(work, part)  # which holds NumPy's error settings
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(None, helper, None, (contextvars.copy_context(), x)) for x in rest]
    for each in helpers:
        each.start()
    try:
        work(first)
    finally:
        for each in helpers:
            each.join()
    if errors:
        raise errors[0]


def elementwise(compute: Callable[..., Array], dtype: type | None = None) -> Callable[..., Array]:
    """The same function of arrays that broadcast. `dtype` is by default that of the first."""

    def run(*arrays: Array) -> Array:
        whole = arrays[0] if len(arrays) == 1 else np.broadcast(*arrays)
        if (most := whole.size // MIN_THREADED_ELEMENTS) < 2 or threads.count < 2:
            return compute(*arrays)
        result = np.empty(whole.shape, dtype or arrays[0].dtype)
        dim = next((at for at, size in enumerate(whole.shape) if size >= 4 * threads.count), 0)
        operands = [np.broadcast_to(x, whole.shape) if x.ndim else x for x in arrays]

        def work(part: slice) -> None:
            place = (*[slice(None)] * dim, part)
            result[place] = compute(*(x[place] if x.ndim else x for x in operands))

        in_parts(work, whole.shape[dim], most)
        return result

    return run
