"""Asks glibc to keep freed memory, since a training step frees what the next one needs again.

By default glibc hands large arrays back to the system, and each of their pages then costs a fault
at every step, which is as slow as the arithmetic. This is a setting of the whole process, so it is
left alone for a user who has made one: any `MALLOC_*` variable, or a `glibc.malloc` tunable.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Mapping

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the options of `mallopt`
_LARGEST_KEPT_ARRAY = 32 << 20  # the most that glibc accepts
_MOST_KEPT = 512 << 20
_SHARE_OF_MEMORY = 16


def is_tuned_by_user(environment: Mapping[str, str]) -> bool:
    has_variable = any(name.startswith("MALLOC_") for name in environment)
    return has_variable or "glibc.malloc." in environment.get("GLIBC_TUNABLES", "")


def keep_freed_memory() -> None:
    """Keep up to 512 MiB at the top of the heap, or a sixteenth of all memory if that is less."""
    if sys.platform != "linux" or sys.maxsize < 2**32 or is_tuned_by_user(os.environ):
        return
    try:
        libc = ctypes.CDLL(None)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (OSError, ValueError):
        return
    if not hasattr(libc, "gnu_get_libc_version") or memory <= 0:
        return
    if libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY):
        libc.mallopt(_TRIM_THRESHOLD, min(_MOST_KEPT, memory // _SHARE_OF_MEMORY))
