"""Which processes take part."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

__all__ = [
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "new_group",
]


class ProcessGroup:
    """Some of the processes."""

    def __init__(self, backend: str) -> None:
        self._backend = backend

    def rank(self) -> int:
        """This process's position in the group."""
        return 0

    def size(self) -> int:
        """How many processes it has."""
        return 1


class group:
    """`WORLD` is the group of all processes, or None before `init_process_group`."""

    WORLD: ProcessGroup | None = None


_groups = group  # a parameter of that name hides it below


def is_available() -> bool:
    """Whether several processes can work together. They cannot."""
    return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return _groups.WORLD is not None


def resolved(group: ProcessGroup | None, rank: int = 0) -> ProcessGroup:
    if _groups.WORLD is None:
        raise ValueError("there is no process group yet; call init_process_group first")
    if rank:
        raise ValueError(f"there is no rank {rank} in a group of one process")
    return group or _groups.WORLD


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Start a group of this process alone, which has nobody to meet or to wait for."""
    if is_initialized():
        raise ValueError("init_process_group has already been called")
    size = int(os.environ.get("WORLD_SIZE", "1")) if world_size < 0 else world_size
    if size != 1 or rank > 0:
        raise NotImplementedError(f"a group of {size} processes is not implemented, only of one")
    _groups.WORLD = ProcessGroup(backend or "gloo")


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """End a group, by default all."""
    if resolved(group) is _groups.WORLD:
        _groups.WORLD = None


def new_group(ranks: Sequence[int] | None = None, backend: str | None = None) -> ProcessGroup:
    """A group of some of the ranks."""
    return ProcessGroup(backend or resolved(None, max(ranks or [0]))._backend)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's position in a group."""
    return resolved(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """How many processes a group has."""
    return resolved(group).size()


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The position among all processes of one in a group."""
    return resolved(group, group_rank).rank()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was asked for by."""
    return resolved(group)._backend
