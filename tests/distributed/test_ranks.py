"""Jobs that run to their end. Each launch makes many checks, since starting ranks is slow."""

import json
import os
import sys

import pytest

from rushlight._core.threads import usable_cpus


def roughly(value):
    if isinstance(value, list):
        return list(map(roughly, value))
    return pytest.approx(value, rel=1e-4, abs=1e-4) if isinstance(value, float) else value


def test_results_are_gloos(run, start, tmp_path):
    loopback = "lo" if sys.platform == "linux" else "lo0"
    for job in [
        start(
            sys.executable,
            "exchanges.py",
            "theirs",
            f"{(tmp_path / 'meeting').as_uri()}?rank={rank}&world_size=3",
            GLOO_SOCKET_IFNAME=loopback,
            OMP_NUM_THREADS=1,
        )
        for rank in range(3)
    ]:
        job.succeeded()
    run("--nproc", 3, "exchanges.py", "ours", "env://").succeeded()
    for rank in range(3):
        ours, theirs = (
            json.loads((tmp_path / f"{name}{rank}.json").read_text()) for name in ("ours", "theirs")
        )
        for part, results in theirs.items():
            for at, (own, expected) in enumerate(zip(ours[part], results, strict=True)):
                assert own == roughly(expected), (rank, part, at)


@pytest.mark.parametrize(
    ("options", "cases"),
    [
        ("--nproc 2", "eager step normalized accumulated outside inside"),
        ("--nproc 4", "eager step"),
        ("--nproc 2 --gpus 2", "normalized step"),
        ("--nproc 2 --compile", "eager"),
    ],
)
def test_losses_are_those_of_one_process(run, options, cases):
    output = run(*options.split(), "training.py", *cases.split()).succeeded()
    assert output.split() == cases.split()


def test_every_transfer_replays(run):
    assert run("--nproc", 2, "replays.py").succeeded().split() == ["done"] * 2


def test_mistakes_are_explained_on_ranks_that_mpiexec_started(run, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads = max(min(os.cpu_count() // 2, usable_cpus()), 1)
    lines = run("mistakes.py", mpiexec=2).succeeded().splitlines()
    assert sorted(lines) == [f"{rank} {rank} 2 2 {threads} 3" for rank in range(2)]


def test_every_dtype_is_reduced_and_long_messages_go_in_pieces(run):
    assert run("--nproc", 3, "transfers.py").succeeded().split() == ["done"] * 3
