"""How many threads generated code and the larger eager kernels may use."""

from __future__ import annotations

import operator
import os

from rushlight._core.state import not_replayable, note_a_new_setting, state

MAX_THREADS = 256


def usable_cpus() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested):
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class threads:
    count = min(usable_cpus(), MAX_THREADS)
    is_in_a_recording = False


def get_num_threads() -> int:
    """How many threads compiled code, matrix products, convolutions and pooling use."""
    threads.is_in_a_recording |= state.stack.recorder is not None
    return threads.count


def set_num_threads(count: int) -> None:
    """Choose that number of threads. Compiled results do not depend on it."""
    if operator.index(count) < 1:
        raise RuntimeError(f"the number of threads must be positive, not {count}")
    not_replayable("sets the number of threads")
    if (count := min(operator.index(count), MAX_THREADS)) != threads.count:
        threads.count = count
        if threads.is_in_a_recording:
            note_a_new_setting()
