"""Starts MPI, once in a process, in the way that fits how the ranks were launched."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import io
import json
import multiprocessing
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rushlight.distributed._boards import Board, FileBoard, StoreBoard
from rushlight.distributed._environment import (
    AGENT_VARIABLE,
    COORDINATOR_VARIABLE,
    changed_variables,
    cluster_ranks,
    number_in,
)
from rushlight.distributed._errors import DistError
from rushlight.distributed._exchange import digest
from rushlight.distributed._network import LOOPBACK, Address
from rushlight.distributed._rendezvous import Invitation, rendezvous
from rushlight.distributed._world import World

_LOOPBACK_DEVICE = "lo" if sys.platform == "linux" else "lo0"
# Ranks on one machine share memory, but UCX, libfabric and Open MPI would each listen outside too.
_LOCAL_TRANSPORTS = {
    "UCX_TLS": "self,sm",
    "UCX_NET_DEVICES": "all",
    "FI_TCP_IFACE": _LOOPBACK_DEVICE,
    "FI_SOCKETS_IFACE": _LOOPBACK_DEVICE,
    "FI_UDP_IFACE": _LOOPBACK_DEVICE,
    "OMPI_MCA_btl": "^tcp",
}
_HOW_TO_START = "`rushlight run --nproc N script.py` or `mpiexec -n N rushlight run script.py`"
_started: dict[int, World] = {}  # by process, since a fork does not inherit MPI


def load_mpi() -> Any:
    """mpi4py's `MPI`. Loading it here does not start it."""
    try:
        if "mpi4py.MPI" not in sys.modules:
            importlib.import_module("mpi4py").rc(initialize=False, finalize=False)
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise DistError(
            'several ranks need mpi4py and an MPI library: pip install "rushlight[mpi]", and '
            f"`pip install mpich` if the system has none ({str(error).splitlines()[0]})"
        ) from None


def needs_its_own_launcher(mpi: Any) -> bool:
    """Only MPICH and its relatives speak the coordinator's protocol."""
    return mpi.get_vendor()[0] not in ("MPICH", "Intel MPI", "MVAPICH")


def identity(init_method: str, rank: int, size: int) -> tuple[int, int]:
    """This process's rank and the number of ranks, from what was given or else the environment."""
    url = urlsplit(init_method)
    if url.scheme not in ("env", "tcp", "file"):
        raise RuntimeError(
            f"init_method must start with env://, tcp:// or file://: {init_method!r}"
        )
    query, cluster = dict(parse_qsl(url.query)), cluster_ranks()
    if size < 0:
        size = int(query.get("world_size", 0)) or number_in("WORLD_SIZE") or 0
        if not size and cluster is None and "PMI_PORT" in os.environ:  # each would train alone
            raise ValueError("the launcher does not say how many ranks it has; leave out -pmi-port")
        size = size or (cluster.size if cluster else 1)
    if rank < 0:
        found = int(query["rank"]) if "rank" in query else number_in("RANK")
        if found is None and cluster is None and size > 1:
            raise ValueError(f"one of {size} ranks needs `rank`, or the variable RANK")
        rank = found if found is not None else cluster.rank if cluster else 0
    if not 0 <= rank < size:
        raise ValueError(f"a world of {size} has no rank {rank}")
    return rank, size


def started_world(init_method: str, rank: int, size: int, seconds: float) -> World:
    world = _started.get(os.getpid())
    if world is None:
        if _started:
            raise DistError(
                "this process was forked from a rank, and cannot become one; "
                'use start_method="spawn"'
            )
        world = _started[os.getpid()] = _start(init_method, rank, size, seconds)
        _line_buffer_output()
    if (world.rank, world.size) != (rank, size):
        hint = "; use the mpiexec, or srun's --mpi option, that fits this MPI" * (world.size == 1)
        raise ValueError(
            f"init_process_group was asked for rank {rank} of {size}, but MPI, which starts once "
            f"in a process, has made this rank {world.rank} of {world.size}{hint}"
        )
    return world


def _line_buffer_output() -> None:
    """Unbuffered, the ranks' lines would mix. In blocks, a rank that is stopped would lose them."""
    for stream in (sys.stdout, sys.stderr):
        if stream in (sys.__stdout__, sys.__stderr__) and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(write_through=False, line_buffering=True)


def _start(init_method: str, rank: int, size: int, seconds: float) -> World:
    mpi = load_mpi()
    if mpi.Is_initialized():
        if mpi.COMM_WORLD.Get_size() == 1:
            raise DistError(
                "mpi4py has already started MPI with this process alone; import mpi4py.MPI after "
                "init_process_group, or start the ranks with mpiexec"
            )
        return World(mpi, None)
    cluster = cluster_ranks()
    if cluster is not None and cluster.size == size and _can_use_launcher(mpi):
        with _watchdog(seconds), _transports(cluster.local_size == size):
            mpi.Init_thread(mpi.THREAD_SERIALIZED)
            return World(mpi, None)
    if needs_its_own_launcher(mpi) or os.name != "posix":
        raise DistError(
            f"{mpi.get_vendor()[0]} cannot join processes that it did not start, as those of "
            "torchrun or multiprocessing.spawn. Use MPICH (`pip install mpich`), or run one "
            f"rank's work in the script, with {_HOW_TO_START}"
        )
    client = rendezvous(_meeting_place(init_method, size), rank, size, seconds)
    with client.as_pmi_server(), _transports(client.is_local):
        mpi.Init_thread(mpi.THREAD_SERIALIZED)
        return World(mpi, client)


def _can_use_launcher(mpi: Any) -> bool:
    """Whether MPI can ask `mpiexec` or `srun` for the other ranks.

    Their variables do not settle it: the processes that a task starts have those too.
    """
    if COORDINATOR_VARIABLE in os.environ or AGENT_VARIABLE in os.environ:
        return False
    if "PMI_FD" in os.environ:
        with contextlib.suppress(OSError):
            is_open = stat.S_ISSOCK(os.fstat(number_in("PMI_FD") or 0).st_mode)
            return is_open and multiprocessing.parent_process() is None
        return False
    if "PMI_RANK" in os.environ and "PMIX_RANK" not in os.environ:
        return True
    lacks_pmix = mpi.get_vendor()[0] == "MPICH" and "pmix" not in mpi.Get_library_version().lower()
    return not lacks_pmix and ("PMIX_RANK" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ)


def _transports(is_local: bool) -> contextlib.AbstractContextManager[None]:
    return changed_variables(_LOCAL_TRANSPORTS if is_local else {})


@contextlib.contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """Exit if the block takes too long. MPI waits with the GIL held, so the timer is in C."""
    faulthandler.dump_traceback_later(min(max(seconds, 1), 1e6), exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _meeting_place(init_method: str, size: int) -> Invitation | Board | Address:
    match json.loads(os.environ.get(COORDINATOR_VARIABLE, "null")):
        case [invited, address, token] if invited == size:  # and not ranks that a rank spawned
            return Invitation(address if isinstance(address, str) else tuple(address), token)
    url = urlsplit(init_method)
    if url.scheme == "file":
        if url.netloc or not Path(url.path).parent.is_dir() or Path(url.path).is_dir():
            raise ValueError(f"{init_method!r} must be file:// and a full path in a shared folder")
        return FileBoard(Path(url.path))
    host, port = os.environ.get("MASTER_ADDR"), number_in("MASTER_PORT")
    if url.scheme == "tcp":
        if not url.hostname or not url.port:
            raise ValueError(f"init_method needs rank 0's host and a port, not {init_method!r}")
        if url.port != port:
            return url.hostname, url.port
        host = url.hostname
    if not host or port is None:
        return _board_of_launcher(size)
    if not 0 < port < 2**16:
        raise ValueError(f"MASTER_PORT must be from 1 to 65535, not {port}")
    host = host.strip("[]")
    if os.environ.get(AGENT_VARIABLE) == "True":
        return StoreBoard((host, port), os.environ.get("TORCHELASTIC_RUN_ID", ""))
    is_one_agent = AGENT_VARIABLE in os.environ and number_in("GROUP_WORLD_SIZE") == 1
    return LOOPBACK if is_one_agent else host, port


def _board_of_launcher(size: int) -> Board:
    """A file in the folder that a PMIx launcher keeps for its job on this machine."""
    cluster, folder = cluster_ranks(), os.environ.get("PMIX_SERVER_TMPDIR", "")
    if cluster and cluster.local_size == cluster.size == size and os.access(folder, os.W_OK):
        return FileBoard(Path(folder, f"rushlight-{digest(os.environ.get('PMIX_NAMESPACE')):x}"))
    other_way = f"start them with {_HOW_TO_START}"
    if cluster and cluster.size == size:
        other_way = "use a launcher that this MPI can talk to: its own mpiexec, or srun --mpi=pmi2"
    raise ValueError(
        f"the ranks have nowhere to meet: set MASTER_ADDR and MASTER_PORT, or {other_way}"
    )
