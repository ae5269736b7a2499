"""A job ends with the error of the rank that failed, however its ranks were started."""

import signal
import socket
from datetime import timedelta

import pytest

import rushlight as rl


def assert_saved(folder, step):
    """Each step subtracts the mean of the two ranks' gradients, 1 and 2."""
    saved, model = rl.load(folder / "last.pt"), rl.nn.Linear(1, 1, bias=False)
    model.load_state_dict(saved["model"])
    assert (saved["step"], model.weight.item()) == (step, -1.5 * (step + 1))


@pytest.mark.parametrize(
    ("ending", "status", "verdict"),
    [
        ("killed", 128 + signal.SIGKILL, "rank 1 was killed by signal SIGKILL"),
        ("raises", 1, "rank 1 failed with ValueError: invalid literal"),
        ("fails", 3, "rank 1 ended with exit code 3"),
        ("exits", 1, "rank 1 exited without taking part"),
    ],
)
def test_a_rank_that_ends_mid_step_ends_the_job(run, tmp_path, ending, status, verdict):
    job = run("--nproc", 2, "failing.py", ending).ended()
    assert job.returncode == status
    assert verdict in job.errors.splitlines()[-1]
    assert_saved(tmp_path, 2)


def test_a_rank_that_never_arrives_ends_the_job(run):
    job = run("--nproc", 2, "failing.py", "absent").ended()
    assert job.returncode == 1
    assert "rank 1 ended with exit code 0 before it called init_process_group" in job.errors


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("killed", "signal 9"),
        ("raises", "no number"),
        ("unready", "no number"),
        ("exits", "rank 1 exited without"),
    ],
)
def test_so_it_does_under_mpiexec(run, ending, words):
    job = run("failing.py", ending, mpiexec=2).ended()
    assert job.returncode
    assert words in job.errors + job.output


def test_ranks_end_with_their_launcher(run):
    job = run("--nproc", 2, "failing.py", "sleeps")
    assert job.stdout.readline()
    job.terminate()
    assert job.ended().returncode == 128 + signal.SIGTERM  # the ranks held its pipes too


def test_a_rank_with_no_launcher_hears_of_another_s_death(run, tmp_path, free_port):
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port}
    first, second = (run("failing.py", "killed", RANK=rank, **place) for rank in range(2))
    assert (first.ended().returncode, second.ended().returncode) == (1, -signal.SIGKILL)
    assert "rank 1 died" in first.errors
    assert_saved(tmp_path, 2)


def test_spawned_ranks_train_as_if_on_two_machines(run, tmp_path, free_port):
    loopback = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
    job = run("failing.py", "spawn", "apart", f"tcp://127.0.0.1:{free_port}", **loopback)
    job.succeeded()
    assert_saved(tmp_path, 4)


def test_a_forked_rank_s_error_reaches_its_parent(run, tmp_path):
    job = run("failing.py", "fork", "raises", (tmp_path / "meeting").as_uri()).ended()
    assert "process 1 raised" in job.errors
    assert "no number" in job.errors.strip().splitlines()[-1]
    assert not (tmp_path / "meeting").exists()


def test_starting_times_out_or_finds_its_port_taken(free_port):
    start, address = rl.distributed.init_process_group, f"tcp://127.0.0.1:{free_port}"
    taken = pytest.raises(rl.distributed.DistNetworkError, match="free port")
    with socket.create_server(("127.0.0.1", free_port)), taken:
        start("gloo", address, world_size=2, rank=0)
    with pytest.raises(rl.distributed.DistStoreError, match="init_process_group timed out"):
        start("gloo", address, timedelta(seconds=0.3), world_size=2, rank=0)
