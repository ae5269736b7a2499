"""Asks glibc to keep freed memory, since a training step frees what the next one needs again.

By default glibc hands large arrays back to the system, and each of their pages then costs a fault
at every step, which is as slow as the arithmetic. But a heap shrinks only from its top, so one that
grows freely keeps all that lies beneath a live array. So the heap gets a reserve of a fixed size,
and an array that does not fit there is mapped, and goes back as soon as it is freed.

This is a setting of the whole process, so it is left alone for a user who has made one: any
`MALLOC_*` variable, or a `glibc.malloc` tunable.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import mmap
import os
import sys
import time
from collections.abc import Mapping

if sys.platform == "linux":
    import resource

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the options of `mallopt`
_SMALLEST_MAPPED_ARRAY = 64 << 10
_LARGEST_KEPT_ARRAY = 32 << 20  # the most that glibc accepts
_MOST_KEPT = 512 << 20
_SHARE_OF_MEMORY = 16
_REFILLS = 4  # how many times the reserve's size may be faulted in again before the heap grows
_SECONDS_BETWEEN_REVIEWS = 0.1


class _Usage(ctypes.Structure):
    """What `mallinfo2` returns."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


class _Heap:
    def __init__(self, libc: ctypes.CDLL, most_kept: int) -> None:
        self._libc, self._most_kept = libc, most_kept
        self._grows, self._peak, self._next_review = False, 0, 0.0

    def reserve(self) -> None:
        """Free stretches, whose pages cost nothing until they are used.

        A small block between them keeps larger arrays out. Their sizes differ, so that the best
        fit is the same one at every step.
        """
        libc, count = self._libc, -(-self._most_kept // _LARGEST_KEPT_ARRAY)
        libc.malloc.restype = ctypes.c_void_p
        libc.mallopt(_TRIM_THRESHOLD, self._most_kept)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
        sizes = [self._most_kept // count - (at << 16) for at in range(count, 0, -1)]
        for block in [libc.malloc(ctypes.c_size_t(size)) for size in sizes]:
            libc.realloc(ctypes.c_void_p(block), ctypes.c_size_t(1))
        libc.mallopt(_MMAP_THRESHOLD, _SMALLEST_MAPPED_ARRAY)

    def review(self, is_urgent: bool) -> None:
        """Let the heap grow for steps that find the reserve taken, and from then on trim it."""
        if (now := time.monotonic()) < self._next_review and not is_urgent:
            return
        self._next_review = now + _SECONDS_BETWEEN_REVIEWS
        if not self._grows:
            faulted = resource.getrusage(resource.RUSAGE_SELF).ru_minflt * mmap.PAGESIZE
            beyond = faulted - _REFILLS * self._most_kept
            if beyond < 0 or beyond < _peak_resident_bytes():
                return
            self._grows = True
            self._libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
        in_use = self._libc.mallinfo2().in_use
        self._peak = max(self._peak, in_use)
        if self._peak - in_use > self._most_kept:
            self._libc.malloc_trim(ctypes.c_size_t(0))
            self._peak = in_use


def _peak_resident_bytes() -> int:
    """Not `ru_maxrss`, which a process inherits from the one that started it."""
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as lines:
        return next((int(x.split()[1]) << 10 for x in lines if x.startswith(b"VmHWM")), 0)
    return 0


_reviewed: _Heap | None = None


def review(is_urgent: bool = False) -> None:
    """Fit the heap to what the program does. This is cheap enough to call at every step."""
    if _reviewed is not None:
        _reviewed.review(is_urgent)


def _after_collection(phase: str, details: Mapping[str, int]) -> None:
    if phase == "stop":
        review(is_urgent=details["generation"] == 2)


def is_tuned_by_user(environment: Mapping[str, str]) -> bool:
    has_variable = any(name.startswith("MALLOC_") for name in environment)
    return has_variable or "glibc.malloc." in environment.get("GLIBC_TUNABLES", "")


def keep_freed_memory() -> None:
    """Keep up to 512 MiB, or a sixteenth of the memory that the process may use if that is less."""
    global _reviewed
    if sys.platform != "linux" or sys.maxsize < 2**32 or is_tuned_by_user(os.environ):
        return
    try:
        libc = ctypes.CDLL(None)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (OSError, ValueError):
        return
    if not hasattr(libc, "gnu_get_libc_version") or memory <= 0:
        return
    limits = [resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    memory = min([memory, *(limit for limit in limits if limit > 0)])
    heap = _Heap(libc, min(_MOST_KEPT, memory // _SHARE_OF_MEMORY))
    heap.reserve()
    if hasattr(libc, "mallinfo2"):  # since glibc 2.33
        libc.mallinfo2.restype = _Usage
        _reviewed = heap
        gc.callbacks.append(_after_collection)
