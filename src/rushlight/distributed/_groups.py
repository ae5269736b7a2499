"""Which processes take part."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import operator
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rushlight import cuda
from rushlight._core import devices
from rushlight._core.state import note_a_new_setting
from rushlight._core.warn import warn
from rushlight.distributed._environment import cluster_ranks, number_in

if TYPE_CHECKING:
    from rushlight.distributed._channel import Channel

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "default_pg_timeout",
    "destroy_process_group",
    "get_backend",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "new_group",
    "new_subgroups",
]

default_pg_timeout = timedelta(minutes=30)


class Backend(str):
    """The names that scripts ask for. MPI does the work under each."""

    GLOO, NCCL, MPI = "gloo", "nccl", "mpi"

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a backend is a name such as 'gloo', not {name!r}")
        return name.lower()


class ProcessGroup:
    """Some of the ranks, this one among them. `init_process_group` and `new_group` make them."""

    # Compiled steps compare all of its attributes, so MPI's objects are kept apart, by `_key`.
    def __init__(self, ranks: tuple[int, ...], own: int, backend: str) -> None:
        self._ranks, self._own, self._backend, self._key = ranks, own, backend, next(_keys)

    def rank(self) -> int:
        """This process's position in the group."""
        return self._ranks.index(self._own)

    def size(self) -> int:
        """How many processes it has."""
        return len(self._ranks)

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self is not GroupMember.WORLD:
            raise TypeError("no process group but that of all ranks can be pickled")
        return resolved, (None,)


class GroupMember:
    """`WORLD` is the group of all ranks, or None before `init_process_group`.

    `NON_GROUP_MEMBER` is what `new_group` gives the ranks that it leaves out.
    """

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100


group = GroupMember
Group = ProcessGroup | None
_keys = itertools.count()
_channels: dict[int, Channel | None] = {}  # of the groups that exist; one rank needs none


@functools.cache
def is_available() -> bool:
    """Whether several processes can work together, which takes mpi4py."""
    return importlib.util.find_spec("mpi4py") is not None


def is_gloo_available() -> bool:
    """Whether a script may ask for gloo."""
    return is_available()


def is_mpi_available() -> bool:
    """Whether a script may ask for MPI."""
    return is_available()


def is_nccl_available() -> bool:
    """Whether there are GPUs for a script that asks for NCCL."""
    return is_available() and cuda.is_available()


def is_torchelastic_launched() -> bool:
    """Whether `torchrun` started this process, or `rushlight run` did in its stead."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return GroupMember.WORLD is not None


def is_non_member(group: Any) -> bool:
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def resolved(group: Group) -> ProcessGroup:
    if GroupMember.WORLD is None:
        raise ValueError("there is no process group yet; call init_process_group first")
    if group is None:
        return GroupMember.WORLD
    if is_non_member(group):
        raise ValueError(f"rank {get_rank()} is not in that process group")
    if not isinstance(group, ProcessGroup):
        raise TypeError(f"group must be a ProcessGroup or None, not {type(group).__name__}")
    if group._key not in _channels:
        raise ValueError("that process group has been destroyed")
    return group


def default_group() -> ProcessGroup:
    return resolved(None)


def member_group(group: Group, caller: str) -> ProcessGroup | None:
    """The group for an operation, or None on a rank outside it, which then does nothing."""
    if is_non_member(group):
        warn(f"{caller} does nothing on rank {get_rank()}, which is not in the group")
        return None
    return resolved(group)


def channel_of(group: ProcessGroup) -> Channel | None:
    return _channels[group._key]


def group_rank_of(group: ProcessGroup, role: str, rank: int | None, position: int | None) -> int:
    """A peer's rank in the group, from `src` (among all ranks) or `group_src`, or their like."""
    if (rank is None) == (position is None):
        raise ValueError(f"give one of {role} and group_{role}")
    number = operator.index(position if rank is None else rank)  # type: ignore[arg-type]
    choices = range(group.size()) if rank is None else group._ranks
    if number not in choices:
        error = RuntimeError if group is GroupMember.WORLD else ValueError
        raise error(f"{role} is rank {number}, but the group's ranks are {list(choices)}")
    return choices.index(number)


def timeout_seconds(timeout: timedelta | None) -> float | None:
    if timeout is not None and not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {timeout!r}")
    return timeout.total_seconds() if timeout else None


def _checked_backend(backend: str) -> str:
    """One name, or one for each kind of device, as in "cpu:gloo,cuda:nccl"."""
    name = Backend(backend)
    if {each.rpartition(":")[2].strip() for each in name.split(",")} - {"gloo", "nccl", "mpi"}:
        raise ValueError(f"the backend must be 'gloo', 'nccl' or 'mpi', not {backend!r}")
    return name


def require_none(caller: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"{caller}({name}=...) is not implemented")


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Wait for all ranks, and make them the default group. A process by itself is a group of one.

    `timeout` limits this wait and every later one.
    """
    from rushlight.distributed import _channel, _startup  # which `import nn` need not load

    require_none("init_process_group", store=store, pg_options=pg_options)
    if is_initialized():
        raise ValueError("init_process_group has already been called")
    seconds = timeout_seconds(timeout) or default_pg_timeout.total_seconds()
    name, method = _checked_backend(backend or Backend.GLOO), init_method or "env://"
    rank, size = _startup.identity(method, operator.index(rank), operator.index(world_size))
    ranks, channel = tuple(range(size)), None
    if size > 1:
        world = _startup.started_world(method, rank, size, seconds)
        channel = _channel.Channel(world, ranks, seconds)
    GroupMember.WORLD = _registered(ProcessGroup(ranks, rank, name), channel)


def _registered(group: ProcessGroup, channel: Channel | None) -> ProcessGroup:
    _channels[group._key] = channel
    note_a_new_setting()
    return group


def destroy_process_group(group: Group = None) -> None:
    """End a group, by default all. It waits for nobody, so it is safe in a `finally` block."""
    if is_non_member(group):
        return
    ending = resolved(group)
    for key in list(_channels) if ending is GroupMember.WORLD else [ending._key]:
        if (channel := _channels.pop(key)) is not None:
            channel.close()
    if ending is GroupMember.WORLD:
        GroupMember.WORLD = None
    note_a_new_setting()


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> ProcessGroup:
    """A group of some of the ranks, which must all call this. Other ranks may."""
    require_none("new_group", pg_options=pg_options)
    everyone, seconds = resolved(None), timeout_seconds(timeout)
    name = _checked_backend(backend or everyone._backend)
    listed = everyone._ranks if ranks is None else tuple(map(operator.index, ranks))
    if len(set(listed)) != len(listed) or not set(listed) <= set(everyone._ranks):
        raise ValueError(f"ranks must differ and be below {everyone.size()}, not {list(listed)}")
    if everyone._own not in listed:
        return GroupMember.NON_GROUP_MEMBER
    members, parent = tuple(sorted(listed)) if sort_ranks else listed, channel_of(everyone)
    channel = None
    if parent is not None and len(members) > 1:
        channel = type(parent)(parent.world, members, seconds or parent.seconds)
    return _registered(ProcessGroup(members, everyone._own, name), channel)


def new_subgroups(
    group_size: int | None = None,
    group: Group = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
) -> tuple[ProcessGroup, list[ProcessGroup]]:
    """Cut a group into equal runs, by default of a machine's GPUs. Returns this rank's, and all."""
    ranks, size = (
        resolved(group)._ranks,
        cuda.device_count() if group_size is None else group_size,
    )
    if size < 1 or len(ranks) % size:
        raise ValueError(f"group_size must divide the {len(ranks)} ranks, but it is {size}")
    groups = [
        new_group(ranks[at : at + size], timeout, backend) for at in range(0, len(ranks), size)
    ]
    return next(each for each in groups if not is_non_member(each)), groups


def get_rank(group: Group = None) -> int:
    """This process's position in a group, or -1 if it is not in it."""
    return -1 if is_non_member(group) else resolved(group).rank()


def get_world_size(group: Group = None) -> int:
    """How many processes a group has, or -1 if this one is not in it."""
    return -1 if is_non_member(group) else resolved(group).size()


def get_process_group_ranks(group: Group) -> list[int]:
    """The rank among all processes of each one in a group."""
    return list(resolved(group)._ranks)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The rank among all processes of one in a group."""
    ranks = resolved(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The position in a group of one of all the processes."""
    ranks = resolved(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not among the group's ranks, {list(ranks)}")
    return ranks.index(global_rank)


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's position among the ranks of its machine."""
    cluster = cluster_ranks()
    for rank in (number_in("LOCAL_RANK"), cluster and cluster.local_rank, fallback_rank):
        if rank is not None:
            return rank
    raise RuntimeError("no launcher has set LOCAL_RANK; give fallback_rank")


def get_backend(group: Group = None) -> str:
    """The name that the group was asked for by."""
    return resolved(group)._backend


def get_default_backend_for_device(device: str | int | devices.device) -> str:
    """The name that scripts ask for on such a device."""
    kind = devices.device(device).type
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"ranks cannot exchange tensors on the device {kind!r}")
    return Backend.NCCL if kind == "cuda" else Backend.GLOO
