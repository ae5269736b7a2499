"""The standard `multiprocessing`, and `spawn`.

A tensor that is sent to another process moves to shared memory, so each sees the other's writes.
"""

import multiprocessing as _standard
from multiprocessing import *
from typing import TYPE_CHECKING

from rushlight._backends.arrays.shared_memory import allocator as _allocator
from rushlight._core.missing import missing_name
from rushlight._core.state import note_a_new_setting

from .spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
    start_processes,
)

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _standard.__all__

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that `set_sharing_strategy` was last given."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Choose how memory that is shared from now on is found.

    With "file_system" it takes no descriptors, and a tensor may be received after its sender has
    ended. A loader's batches are copied, whichever is chosen.
    """
    global _strategy
    note_a_new_setting()
    if new_strategy not in get_all_sharing_strategies():
        raise ValueError(f"expected 'file_descriptor' or 'file_system', not {new_strategy!r}")
    _allocator.use_names(new_strategy == "file_system")
    _strategy = new_strategy


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
