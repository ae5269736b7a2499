import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
_PATIENCE = 240  # a hang fails the test, whatever else keeps the machine busy


class Job(subprocess.Popen):
    def ended(self):
        self.output, self.errors = self.communicate(timeout=_PATIENCE)
        return self

    def succeeded(self):
        assert self.ended().returncode == 0, self.errors
        return self.output


@pytest.fixture
def start(tmp_path):
    """Start a command in the test's folder. Names of files stand for those in `programs`."""
    jobs = []

    def start(*command, **variables):
        words = [str(PROGRAMS / x) if str(x).endswith(".py") else str(x) for x in command]
        inherited = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        environment = inherited | {"PYTHONUNBUFFERED": "1"}
        environment |= {name: str(value) for name, value in variables.items()}
        jobs.append(
            Job(words, cwd=tmp_path, env=environment, text=True, start_new_session=True, **pipes)
        )
        return jobs[-1]

    yield start
    for job in jobs:
        with job:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)


@pytest.fixture
def run(start):
    """`rushlight run`, perhaps as the ranks of `mpiexec`."""

    def run(*arguments, mpiexec=0, **variables):
        launcher = [Path(sys.executable).with_name("mpiexec"), "-n", mpiexec] if mpiexec else []
        return start(*launcher, sys.executable, "-m", "rushlight", "run", *arguments, **variables)

    return run


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
