"""What a cluster's launcher says about this process, in its environment."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

COORDINATOR_VARIABLE = "RUSHLIGHT_COORDINATOR"  # how to reach that of `rushlight run --nproc`
AGENT_VARIABLE = "TORCHELASTIC_USE_AGENT_STORE"  # "True" if `torchrun` listens at MASTER_PORT

# Open MPI, MPICH and its relatives, and Slurm. A batch script has SLURM_NTASKS, but is no step.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


class Ranks(NamedTuple):
    """A rank's place among all ranks, and among those of its machine."""

    rank: int
    size: int
    local_rank: int
    local_size: int

    def variables(self) -> dict[str, str]:
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        return dict(zip(names, map(str, self), strict=True))


def number_in(*names: str) -> int | None:
    """The value of the first of these variables that is set."""
    for name in names:
        if text := os.environ.get(name):
            if not text.isdecimal():
                raise ValueError(f"the environment variable {name} must be a number, not {text!r}")
            return int(text)
    return None


def cluster_ranks() -> Ranks | None:
    """None unless `mpiexec` or `srun` started this process as one of several."""
    size, rank = number_in(*_SIZES), number_in(*_RANKS)
    if size is None or rank is None or size < 2:
        return None
    local_size = number_in(*_LOCAL_SIZES) or _tasks_on_this_node()
    return Ranks(rank, size, number_in(*_LOCAL_RANKS) or 0, local_size)


def has_several_nodes(size: int) -> bool:
    """Whether a launcher says that the job of `size` ranks goes beyond this machine."""
    if nodes := number_in("GROUP_WORLD_SIZE"):
        return nodes > 1
    if cluster := cluster_ranks():
        return cluster.local_size < cluster.size
    return (number_in("LOCAL_WORLD_SIZE") or size) < size


@contextlib.contextmanager
def changed_variables(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables within a block, and remove those that are None."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def _tasks_on_this_node() -> int:
    """Slurm writes four tasks on each of two nodes, and three on a third, as `4(x2),3`."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    node = number_in("SLURM_NODEID") or 0
    return counts[node] if node < len(counts) else 1
