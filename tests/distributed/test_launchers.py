"""The launchers that people use, and `rushlight run` in the place of `torchrun`."""

import json
import signal
import sys
from pathlib import Path

import pytest

from rushlight._tools.cli import main

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
RUSHLIGHT = ["--no-python", Path(sys.executable).with_name("rushlight"), "run"]


def assert_trained(size, *jobs):
    lines = [line for job in jobs for line in job.succeeded().split()]
    assert sorted(lines) == [f"{rank}/{size}" for rank in range(size)]


def reports(*jobs):
    lines = [line for job in jobs for line in job.succeeded().splitlines()]
    return sorted(map(json.loads, lines), key=lambda each: each["RANK"])


def static(port, node, count=1):
    return f"--nnodes=2 --node_rank={node} --master_port={port} --nproc_per_node={count}".split()


def test_under_torchrun(start):
    flags = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert_trained(2, start(*TORCHRUN, *flags, *RUSHLIGHT, "uneven.py"))


def test_two_nodes_are_told_what_torchrun_tells_them(start, run, free_port):
    def commands(*program):
        return [[*static(free_port, node, 2 - node), "--rdzv-id=7", *program] for node in range(2)]

    theirs = reports(*[start(*TORCHRUN, *each) for each in commands("reporting.py")])
    for each in theirs:
        del each["TORCHELASTIC_USE_AGENT_STORE"], each["TORCHELASTIC_ERROR_FILE"]
        each.pop("TORCHELASTIC_SIGNALS_TO_HANDLE", None)
    assert reports(*[run(*each) for each in commands("reporting.py")]) == theirs


def test_nodes_that_c10d_numbers(run, free_port):
    flags = ["--nnodes", "2:2", "--rdzv_backend", "c10d", f"--rdzv-endpoint=localhost:{free_port}"]
    assert_trained(3, *[run(*flags, "--nproc-per-node", count, "uneven.py") for count in (1, 2)])


@pytest.mark.parametrize("count", [1, 2])
def test_tasks_of_mpiexec_spawn_ranks(run, free_port, count):
    assert_trained(2 * count, run("uneven.py", count, f"tcp://127.0.0.1:{free_port}", mpiexec=2))


def test_tasks_of_mpiexec_are_nodes(run, free_port):
    assert_trained(2, run("--nnodes", 2, "--master-port", free_port, "uneven.py", mpiexec=2))


def test_a_rank_of_nproc_spawns_ranks(run, tmp_path):
    assert_trained(2, run("--nproc", 1, "uneven.py", 2, (tmp_path / "meeting").as_uri()))


def test_mpich_meets_by_itself_under_pmix(run, tmp_path):
    def task(rank, local_size):
        variables = {"PMIX_NAMESPACE": "job", "PMIX_RANK": rank, "PMIX_SERVER_TMPDIR": tmp_path}
        variables |= {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 2}
        return run("uneven.py", SLURM_STEP_TASKS_PER_NODE=local_size, **variables)

    assert_trained(2, task(0, "2"), task(1, "2"))
    assert "set MASTER_ADDR and MASTER_PORT" in task(0, "1(x2)").ended().errors


@pytest.mark.parametrize(
    ("ending", "status", "verdict"),
    [("killed", 128 + signal.SIGKILL, "was killed"), ("unready", 1, "ended with exit code 1")],
)
def test_a_rank_s_failure_ends_every_node(run, free_port, ending, status, verdict):
    for job in [run(*static(free_port, node), "failing.py", ending) for node in range(2)]:
        assert job.ended().returncode == status
        assert f"rank 1 {verdict}" in job.errors.splitlines()[-1]


@pytest.mark.parametrize("lost", [0, 1])
def test_so_does_the_loss_of_a_launcher(run, free_port, lost):
    jobs = [run(*static(free_port, node), "failing.py", "sleeps") for node in range(2)]
    assert jobs[1].stdout.readline()
    jobs.pop(lost).kill()
    assert jobs[0].ended().returncode == 1
    assert "rushlight: the job has ended" in jobs[0].errors


def test_all_nodes_start_again(run, free_port):
    program = ["--max-restarts=2", "reporting.py", "flaky"]
    found = reports(*[run(*static(free_port, node), *program) for node in range(2)])
    assert [each["TORCHELASTIC_RESTART_COUNT"] for each in found] == ["1", "1"]


def test_a_node_of_another_job_is_refused(run, free_port):
    head = run(*static(free_port, 0), "reporting.py")
    stranger = run(*static(free_port, 1), "--rdzv-id=other", "reporting.py").ended()
    assert (stranger.returncode, "another --rdzv-id" in stranger.errors) == (1, True)
    assert len(reports(run(*static(free_port, 1), "reporting.py"), head)) == 2


@pytest.mark.parametrize(("node", "words"), [(0, "nodes [1] of 2 have not"), (1, "be reached")])
def test_a_node_waits_only_so_long(capsys, monkeypatch, free_port, node, words):
    monkeypatch.setenv("RUSHLIGHT_COMPILE", "0")
    with pytest.raises(SystemExit, match="1"):
        main(["run", *static(free_port, node), "--rdzv-conf=timeout=0.1", "a.py"])
    assert words in capsys.readouterr().err


def test_output_goes_to_files_and_the_console(run, tmp_path):
    flags = "--nproc 3 --log_dir logs --tee 1 -r 0:2 --local-ranks-filter 0,1 --role w"
    job = run(*flags.split(), "reporting.py")
    assert sorted(line[:6] for line in job.succeeded().splitlines()) == ["[w0]:{", "[w1]:{"]
    assert job.errors == "errors of 1\n"
    (folder,) = (tmp_path / "logs").glob("none_*/attempt_0")
    assert (folder / "0/stderr.log").read_text() == "errors of 0\n"
    assert json.loads((folder / "2/stdout.log").read_text())["RANK"] == "2"


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (["-m", "torch.distributed.run"], ["-x"]),
        (["-m", "torch.distributed.launch"], ["--local-rank=0", "-x"]),
        (["-m", "torch.distributed.launch", "--use_env"], ["-x"]),
        (["torchrun", "--no-python", sys.executable], ["-x"]),
    ],
)
def test_pytorchs_launchers_under_the_alias(run, flags, arguments):
    (report,) = reports(run(*flags, "reporting.py", "-x", PET_RDZV_ID="inherited"))
    assert (report["arguments"], report["TORCHELASTIC_RUN_ID"]) == (arguments, "inherited")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--nproc 0", "from 1 to 256"),
        ("--nproc two", "from 1 to 256"),
        ("--nproc 2 -", "standard input"),
        ("--nnodes 1:4", "cannot grow or shrink"),
        ("--nnodes 2 --node-rank 2", "below --nnodes"),
        ("--nnodes 2 --standalone", "for one node"),
        ("--nnodes 2 --rdzv-endpoint localhost:0", "not 0"),
        ("--rdzv-endpoint localhost:port", "--rdzv-endpoint"),
        ("--rdzv-backend etcd", "use c10d"),
        ("--rdzv-conf store_type=file", "'store_type' is not implemented"),
        ("--master-port 65536", "from 0 to 65535"),
        ("--numa_binding node", "not implemented"),
        ("--tee 4", "0 to 3"),
        ("--signals-to-handle SIGKILL", "no signal"),
        ("--no-python -m", "leave out --no-python"),
        ("--no-python", "a.py is no command"),
    ],
)
def test_bad_flags(capsys, monkeypatch, flags, words):
    monkeypatch.setenv("RUSHLIGHT_COMPILE", "0")
    with pytest.raises(SystemExit, match="2"):
        main(["run", *flags.split(), "a.py"])
    assert words in capsys.readouterr().err
