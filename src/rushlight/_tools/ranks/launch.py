"""Starts a node's ranks, and ends them all when the job ends."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from rushlight._core.threads import usable_cpus
from rushlight._tools.launcher import python_command
from rushlight._tools.ranks.flags import Job
from rushlight._tools.ranks.logs import Logs
from rushlight._tools.ranks.meeting import meet
from rushlight._tools.ranks.nodes import Node, Verdict
from rushlight.distributed._environment import (
    AGENT_VARIABLE,
    COORDINATOR_VARIABLE,
    Ranks,
    cluster_ranks,
)
from rushlight.distributed._errors import DistError
from rushlight.distributed._startup import load_mpi, needs_its_own_launcher

Process = subprocess.Popen[bytes]

_POLL_SECONDS = 0.02
_SECONDS_TO_END = 5.0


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


def run_ranks(job: Job, program: Sequence[str]) -> int:
    """Run the program as several ranks. Returns 0, or the status of the first that failed."""
    if cluster_ranks() is not None and job.nodes == 1:
        raise DistError(
            "mpiexec or srun has already started several tasks. Leave --nproc out to make each a "
            "rank, or add --nnodes to make each a node"
        )
    has_several = job.count > 1 or job.nodes > 1
    if (has_several or job.restarts) and list(program[:2]) == ["--", "-"]:
        raise DistError("only one rank can read its program from standard input, and only once")
    if not job.is_python and shutil.which(program[1]) is None:
        raise DistError(f"{program[1]} is no command that can be run")
    if has_several and (needs_its_own_launcher(load_mpi()) or os.name != "posix"):
        return _run_with_mpiexec(job, program)
    logs = Logs(job.logs, job.run_id, job.role)
    for attempt in range(job.restarts + 1):
        verdict = _attempt(job, program, attempt, logs)
        if not verdict.status or verdict.was_signalled:
            break
        what = "has ended"
        if attempt < job.restarts:
            what = f"starts again ({attempt + 1} of {job.restarts})"
        print(f"rushlight: the job {what}, because {verdict.reason}", file=sys.stderr)
    return verdict.status


def _job_variables(job: Job, node: int, master_addr: str, attempt: int) -> dict[str, str]:
    """What `torchrun` tells all the ranks of a node. Scripts read these; the ranks need none."""
    values = {
        "MASTER_ADDR": master_addr,
        "MASTER_PORT": job.endpoint[1],
        "GROUP_RANK": node,
        "GROUP_WORLD_SIZE": job.nodes,
        "ROLE_NAME": job.role,
        "TORCHELASTIC_RUN_ID": job.run_id,
        "TORCHELASTIC_RESTART_COUNT": attempt,
        "TORCHELASTIC_MAX_RESTARTS": job.restarts,
    }
    return {name: str(value) for name, value in values.items()}


def _attempt(job: Job, program: Sequence[str], attempt: int, logs: Logs) -> Verdict:
    command, environment = python_command(program)
    if not job.is_python:
        command = list(program[1:])
    # Where the program's own arguments start, and `--local-rank` goes.
    cut = len(command) - len(program[2:])
    with contextlib.ExitStack() as cleanup:
        node = meet(job, cleanup)
        place = node.place
        environment.pop(AGENT_VARIABLE, None)
        environment |= _job_variables(job, place.node, place.master_addr, attempt)
        environment[COORDINATOR_VARIABLE] = json.dumps([place.size, place.coordinator, place.token])
        if job.logs.has_files:
            environment["PYTHONUNBUFFERED"] = "1"
        processes: list[Process] = []
        received = cleanup.enter_context(_forwarding_signals(processes, job.signals))
        try:
            for local in range(job.count):
                ranks = Ranks(place.first_rank + local, place.size, local, job.count)
                role = {"ROLE_RANK": str(ranks.rank), "ROLE_WORLD_SIZE": str(ranks.size)}
                extra = [f"--local-rank={local}"] * job.passes_local_rank
                process = subprocess.Popen(
                    [*command[:cut], *extra, *command[cut:]],
                    env=environment | role | variables_for(ranks),
                    stdin=subprocess.DEVNULL if local else None,
                    stdout=logs.target(attempt, local, 1, cleanup),
                    stderr=logs.target(attempt, local, 2, cleanup),
                    preexec_fn=_ending_with_launcher(),
                )
                processes.append(process)
            verdict = _supervise(processes, node, received, logs)
            if received and not verdict.was_signalled:  # the head ended before it heard of that
                _wait(processes, job.seconds_to_save)
        finally:
            _stop(processes)
            logs.show(is_last=True)
    return verdict._replace(was_signalled=verdict.was_signalled or bool(received))


def _supervise(processes: list[Process], node: Node, received: list[int], logs: Logs) -> Verdict:
    running, signals = dict(enumerate(processes, node.place.first_rank)), 0
    while (verdict := node.verdict()) is None:
        time.sleep(_POLL_SECONDS)
        logs.show()
        ended = [rank for rank, process in running.items() if process.poll() is not None]
        if len(received) > signals:
            signals = len(received)
            node.note_signal(received[-1])
        for rank in ended:
            node.note_exit(rank, running.pop(rank).returncode)
    return verdict


def _run_with_mpiexec(job: Job, program: Sequence[str]) -> int:
    vendor = load_mpi().get_vendor()[0]
    needs = {
        "several nodes": job.nodes > 1,
        "--max-restarts": job.restarts,
        "--no-python": not job.is_python,
        "--redirects, --tee and --local-ranks-filter": job.logs.has_files or job.logs.shown,
        "--signals-to-handle": job.signals,
        "torch.distributed.launch without --use-env": job.passes_local_rank,
    }
    for feature in filter(needs.get, needs):
        raise DistError(
            f"{vendor} starts ranks only through its mpiexec, which rules out {feature}. Use "
            "`mpiexec -n N rushlight run script.py`, or MPICH (`pip install mpich`)"
        )
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if vendor == "Open MPI" and (tool := shutil.which("ompi_info", path=folders)):
        folders = os.pathsep.join([os.path.dirname(tool), folders])  # and not MPICH's mpiexec
    if (mpiexec := shutil.which("mpiexec", path=folders)) is None:
        raise DistError("this MPI needs its mpiexec to start ranks, and there is none on PATH")
    # Open MPI would refuse more ranks than cores, and bind each to one core.
    policies = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    policies |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    policies |= {"OMPI_MCA_hwloc_base_binding_policy": "none"}
    command = [mpiexec, "-n", str(job.count), sys.executable, "-m", "rushlight", "run", *program]
    environment = policies | dict(os.environ) | _job_variables(job, 0, job.endpoint[0], 0)
    if os.name == "posix":
        os.execve(mpiexec, command, environment)
    return subprocess.call(command, env=environment)


def _ending_with_launcher() -> Callable[[], object] | None:
    """A call that has Linux end a rank when its launcher is killed. It takes no lock."""
    if sys.platform != "linux":
        return None
    set_parent_death_signal = 1
    return functools.partial(ctypes.CDLL(None).prctl, set_parent_death_signal, int(signal.SIGKILL))


@contextlib.contextmanager
def _forwarding_signals(processes: list[Process], more: Sequence[int]) -> Iterator[list[int]]:
    """Pass signals on, so that ranks can save a checkpoint. A terminal sends Ctrl-C itself."""
    received: list[int] = []

    def forward(number: int, frame: FrameType | None) -> None:
        if number not in (signal.SIGUSR1, signal.SIGUSR2):
            received.append(number)
        if number != signal.SIGINT or not _is_in_foreground():
            for process in processes:
                process.send_signal(number)

    numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, *more}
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


def _wait(processes: list[Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))


def _stop(processes: list[Process]) -> None:
    for process in processes:
        process.terminate()
    _wait(processes, _SECONDS_TO_END)
    for process in processes:
        process.kill()
        process.wait()
