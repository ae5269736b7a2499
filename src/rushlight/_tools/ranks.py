"""`rushlight run --nproc`: starts ranks on this machine, and ends them all when one fails."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rushlight._core.threads import usable_cpus
from rushlight._tools.launcher import python_command
from rushlight.distributed._coordinator import Coordinator
from rushlight.distributed._environment import COORDINATOR_VARIABLE, Ranks, cluster_ranks
from rushlight.distributed._errors import DistError
from rushlight.distributed._startup import load_mpi, needs_its_own_launcher
from rushlight.multiprocessing.spawn import ending

Process = subprocess.Popen[bytes]

_MAX_RANKS = 256
_MAX_FOLDER_BYTES = 80  # a socket's whole path may have about 100
_POLL_SECONDS = 0.02
_SECONDS_TO_NOTICE = 2.0  # in which the others raise by themselves, and so flush and clean up
_SECONDS_TO_SAVE = 30.0  # the same after a signal to the job, which a rank may be handling
_SECONDS_TO_END = 5.0
# Scripts read these, though no rank of this launcher's needs them.
_MEETING_PLACE = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def parse_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_RANKS:
        raise ValueError(f"the number of ranks must be from 1 to {_MAX_RANKS}, not {text!r}")
    return int(text)


def variables_for(ranks: Ranks) -> dict[str, str]:
    """A rank's environment. Ranks share the cores, unless the user has set their threads."""
    if "OMP_NUM_THREADS" in os.environ:
        return ranks.variables()
    return ranks.variables() | {"OMP_NUM_THREADS": str(max(usable_cpus() // ranks.local_size, 1))}


def export_cluster_ranks() -> None:
    """Under `mpiexec` or `srun`, set the variables that PyTorch's scripts read."""
    if (ranks := cluster_ranks()) is not None:
        variables = variables_for(ranks)
        if "OMP_NUM_THREADS" in variables:  # the launcher may have bound it to its share already
            share = max((os.cpu_count() or 1) // ranks.local_size, 1)
            variables["OMP_NUM_THREADS"] = str(min(share, usable_cpus()))
        os.environ.update({k: v for k, v in variables.items() if k not in os.environ})


def run_ranks(count: int, program: Sequence[str]) -> int:
    """Run the program as several ranks. Returns 0, or the status of the first that failed."""
    if cluster_ranks() is not None:
        raise DistError("mpiexec or srun has already started the ranks; leave --nproc out")
    if count > 1 and list(program[:2]) == ["--", "-"]:
        raise DistError("several ranks cannot read their program from standard input")
    command, environment = python_command(program)
    if count > 1 and (needs_its_own_launcher(load_mpi()) or os.name != "posix"):
        return _run_with_mpiexec(count, program)
    is_too_deep = len(os.fsencode(tempfile.gettempdir())) > _MAX_FOLDER_BYTES
    with (
        tempfile.TemporaryDirectory(dir="/tmp" if is_too_deep else None) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(address := str(Path(folder, "ranks")))
        listener.listen(2 * count)
        environment = _MEETING_PLACE | environment | {COORDINATOR_VARIABLE: address}
        processes: list[Process] = []
        with _forwarding_signals(processes) as received:
            try:
                for rank in range(count):
                    process = subprocess.Popen(
                        command,
                        env=environment | variables_for(Ranks(rank, count, rank, count)),
                        stdin=subprocess.DEVNULL if rank else None,
                        preexec_fn=_end_with_launcher,  # no thread has started yet
                    )
                    processes.append(process)
                return _supervise(processes, Coordinator(listener, count), received)
            finally:
                _stop(processes)


def _run_with_mpiexec(count: int, program: Sequence[str]) -> int:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if (mpiexec := shutil.which("mpiexec", path=folders)) is None:
        raise DistError("this MPI needs its mpiexec to start ranks, and there is none on PATH")
    # Open MPI would refuse more ranks than cores, and bind each to one core.
    policies = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    policies |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    policies |= {"OMPI_MCA_hwloc_base_binding_policy": "none"}
    command = [mpiexec, "-n", str(count), sys.executable, "-m", "rushlight", "run", *program]
    environment = _MEETING_PLACE | policies | dict(os.environ)
    if os.name == "posix":
        os.execve(mpiexec, command, environment)
    return subprocess.call(command, env=environment)


def _end_with_launcher() -> None:
    """Have Linux end a rank when its launcher is killed."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


@contextlib.contextmanager
def _forwarding_signals(processes: list[Process]) -> Iterator[list[int]]:
    """Pass signals on, so that ranks can save a checkpoint. A terminal sends Ctrl-C itself."""
    received: list[int] = []

    def forward(number: int, frame: Any) -> None:
        if number not in (signal.SIGUSR1, signal.SIGUSR2):
            received.append(number)
        if number != signal.SIGINT or not _is_in_foreground():
            for process in processes:
                process.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
    previous = {
        number: signal.signal(number, forward)
        for number in numbers
        if signal.getsignal(number) is not signal.SIG_IGN  # as under `nohup`
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    for stream in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _supervise(processes: list[Process], coordinator: Coordinator, received: list[int]) -> int:
    statuses: dict[int, int] = {}
    deadline = None
    while len(statuses) < len(processes) and (deadline is None or time.monotonic() < deadline):
        time.sleep(_POLL_SECONDS)
        for rank, process in enumerate(processes):
            if rank not in statuses and (status := process.poll()) is not None:
                statuses[rank] = status
                coordinator.note_exit(rank, ending(status))
        if deadline is None and any(statuses.values()):
            deadline = time.monotonic() + (_SECONDS_TO_SAVE if received else _SECONDS_TO_NOTICE)
    _stop(processes)
    # The first to leave the others is to blame, though it may not be the first to exit.
    failed = [rank for rank in (*coordinator.endings, *statuses) if statuses.get(rank)]
    if not failed:
        return 0
    status, error = statuses[failed[0]], coordinator.endings.get(failed[0])
    how = f"failed with {error}" if error and status == 1 else ending(status)
    if not received:
        print(f"rushlight: the job has ended, because rank {failed[0]} {how}", file=sys.stderr)
    return status if status > 0 else 128 - status


def _stop(processes: list[Process]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _SECONDS_TO_END
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        process.kill()
        process.wait()
