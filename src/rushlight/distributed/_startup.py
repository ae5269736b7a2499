"""Starts MPI, once in a process, in the way that fits how the ranks were launched."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rushlight.distributed._environment import (
    COORDINATOR_VARIABLE,
    cluster_ranks,
    has_mpi_launcher,
    number_in,
)
from rushlight.distributed._errors import DistError
from rushlight.distributed._rendezvous import Address, rendezvous
from rushlight.distributed._world import World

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
        hint = "; give srun the --mpi option that fits your MPI" * (world.size == 1)
        raise ValueError(
            f"init_process_group was asked for rank {rank} of {size}, but MPI, which starts once "
            f"in a process, has made this rank {world.rank} of {world.size}{hint}"
        )
    return world


def _line_buffer_output() -> None:
    """Buffer output by lines. Unbuffered, the pieces of the ranks' `print` calls would mix."""
    for stream in (sys.stdout, sys.stderr):
        if stream in (sys.__stdout__, sys.__stderr__) and getattr(stream, "write_through", False):
            stream.reconfigure(write_through=False, line_buffering=True)  # type: ignore[union-attr]


def _start(init_method: str, rank: int, size: int, seconds: float) -> World:
    mpi = load_mpi()
    if mpi.Is_initialized():
        if mpi.COMM_WORLD.Get_size() == 1:
            raise DistError(
                "mpi4py has already started MPI with this process alone; import mpi4py.MPI after "
                "init_process_group, or start the ranks with mpiexec"
            )
        return World(mpi, None)
    if has_mpi_launcher() and COORDINATOR_VARIABLE not in os.environ:
        with _watchdog(seconds):
            mpi.Init_thread(mpi.THREAD_SERIALIZED)
        return World(mpi, None)
    endpoint = _rendezvous_address(init_method)
    if needs_its_own_launcher(mpi) or os.name != "posix":
        raise DistError(
            f"{mpi.get_vendor()[0]} cannot join processes that it did not start, as those of "
            f"multiprocessing.spawn. Run one rank's work in the script, with {_HOW_TO_START}"
        )
    client = rendezvous(endpoint, rank, size, seconds)
    with client.as_pmi_server():
        mpi.Init_thread(mpi.THREAD_SERIALIZED)
    return World(mpi, client)


@contextlib.contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """Exit if the block takes too long. MPI waits with the GIL held, so the timer is in C."""
    faulthandler.dump_traceback_later(min(max(seconds, 1), 1e6), exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _rendezvous_address(init_method: str) -> Address | Path:
    url = urlsplit(init_method)
    if launcher := os.environ.get(COORDINATOR_VARIABLE):
        return launcher
    if url.scheme == "file":
        if url.netloc or not Path(url.path).parent.is_dir() or Path(url.path).is_dir():
            raise ValueError(f"{init_method!r} must be file:// and a full path in a shared folder")
        return Path(url.path)
    if url.scheme == "tcp":
        if not url.hostname or not url.port:
            raise ValueError(f"init_method needs rank 0's host and a port, not {init_method!r}")
        return url.hostname, url.port
    host, port = os.environ.get("MASTER_ADDR"), number_in("MASTER_PORT")
    if not host or port is None:
        srun = ", or give srun --mpi=pmi2 or --mpi=pmix" * (cluster_ranks() is not None)
        raise ValueError(
            "the ranks have nowhere to meet: set MASTER_ADDR and MASTER_PORT, "
            f"or start them with {_HOW_TO_START}{srun}"
        )
    if not 0 < port < 2**16:
        raise ValueError(f"MASTER_PORT must be from 1 to 65535, not {port}")
    return host, port
