"""Asks glibc to keep freed memory, since a training step frees what the next one needs again.

By default glibc hands large arrays back to the system, and each of their pages then costs a fault
at every step, which is as slow as the arithmetic. But a heap shrinks only from its top, so one that
grows freely keeps all that lies beneath a live array. So the heap gets a reserve of a fixed size,
and an array that does not fit there is mapped, and goes back as soon as it is freed.

The heap outgrows the reserve if small arrays fill it, or if steps keep finding it full. A thread
then trims it: a hook on every free would slow small calls, and an idle program makes no calls.

This is a setting of the whole process, so it is left alone for a user who has made one: any
`MALLOC_*` variable, or a `glibc.malloc` tunable.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping

from rushlight._backends import tuning

if sys.platform == "linux":
    import resource

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # the options of `mallopt`
_LARGEST_KEPT_ARRAY = 32 << 20  # the most that glibc accepts


class _Usage(ctypes.Structure):
    """What `mallinfo2` returns."""

    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("_between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("_after", ctypes.c_size_t * 2),
    )


class _Heap:
    def __init__(self, libc: ctypes.CDLL, most_kept: int) -> None:
        self._libc, self._most_kept = libc, most_kept
        self._grows, self._is_watched, self._next_review = False, False, 0.0
        self._end_of_reserve = 0
        self._watcher = ctypes.CFUNCTYPE(None, ctypes.py_object)(self._watch)
        self._overhead = 0  # what is resident and not malloc's, such as Python's own objects

    def reserve(self) -> None:
        """Grow the heap by free blocks, whose pages cost nothing until they are used.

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
        libc.mallopt(_MMAP_THRESHOLD, tuning.HEAP_MIN_MAPPED)
        libc.mallopt(_TOP_PAD, tuning.THREAD_RESERVE)  # other threads have heaps of their own

    def start_reviews(self) -> None:
        self._libc.mallinfo2.restype = _Usage
        self._end = ctypes.c_size_t.in_dll(self._libc, "__curbrk")  # what `sbrk(0)` would give
        self._end_of_reserve = self._end.value
        self._overhead = _private_resident_bytes() - self._in_use()
        gc.callbacks.append(_after_collection)
        os.register_at_fork(after_in_child=self._after_fork)

    def review(self, is_urgent: bool) -> None:
        """Let the heap grow for steps that find the reserve taken, and trim one that has grown."""
        if not self._is_watched and self._end.value > self._end_of_reserve:
            self._start_watching()
        if (now := time.monotonic()) < self._next_review and not is_urgent:
            return
        self._next_review = now + tuning.HEAP_REVIEW_SECONDS
        if not self._grows and self._keeps_faulting() and self._start_watching():
            self._grows = True
            self._libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
        if self._is_watched:
            self._trim()

    def _in_use(self) -> int:
        usage = self._libc.mallinfo2()
        return int(usage.in_use + usage.mapped)

    def _keeps_faulting(self) -> bool:
        faulted = resource.getrusage(resource.RUSAGE_SELF).ru_minflt * mmap.PAGESIZE
        beyond = faulted - tuning.HEAP_REFILLS * self._most_kept
        return beyond >= 0 and beyond >= _peak_resident_bytes()

    def _trim(self) -> None:
        """Give freed memory back, going by what is resident, since a peak of use may be missed."""
        in_use = self._in_use()
        unused = _private_resident_bytes() - in_use
        self._overhead = min(self._overhead, unused)
        if unused - self._overhead > self._most_kept:
            self._libc.malloc_trim(ctypes.c_size_t(0))
            # What another thread frees or takes meanwhile must not pass for overhead.
            self._overhead = _private_resident_bytes() - max(in_use, self._in_use())

    def _start_watching(self) -> bool:
        """Start the trimming thread, in libc: one of Python's makes replays guard against races."""
        if not self._is_watched and not sys.is_finalizing():
            self._is_watched, thread, starting = True, ctypes.c_void_p(), threading.Lock()
            starting.acquire()
            arguments = ctypes.byref(thread), None, self._watcher, ctypes.py_object(starting)
            if self._libc.pthread_create(*arguments) == 0:
                starting.acquire()  # it must not enter a Python that has exited
            else:
                self._is_watched = False
        return self._is_watched

    def _watch(self, starting: threading.Lock, sleep: Callable[[float], None] = time.sleep) -> None:
        """Trim for ever. `sleep` is bound early, since a program's tests may replace it."""
        starting.release()
        while True:
            sleep(tuning.HEAP_REVIEW_SECONDS)
            self._trim()

    def _after_fork(self) -> None:
        if self._is_watched:
            self._is_watched = False
            self._start_watching()


def _private_resident_bytes() -> int:
    """The resident memory, without files and shared memory."""
    with contextlib.suppress(OSError), io.FileIO("/proc/self/statm") as file:
        _, resident, shared, *_ = map(int, file.readall().split())
        return (resident - shared) * mmap.PAGESIZE
    return 0


def _peak_resident_bytes() -> int:
    """The most resident memory so far. `ru_maxrss` would include the parent process's."""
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
    heap = _Heap(libc, min(tuning.HEAP_RESERVE, memory // tuning.HEAP_SHARE))
    heap.reserve()
    if hasattr(libc, "mallinfo2"):  # since glibc 2.33
        heap.start_reviews()
        _reviewed = heap
