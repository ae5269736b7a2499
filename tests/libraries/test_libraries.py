"""Third-party libraries, unchanged, give PyTorch's results. Run by `make test-libraries`."""

from pathlib import Path

import pytest

from benchmarks.jobs import compare_jobs
from tests.programs import EXAMPLES, assert_same_numbers

JOBS = sorted(Path(__file__).with_name("jobs").glob("*.py"))


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem.removeprefix("with_"))
def test_job(job, tmp_path):
    assert_same_numbers(job, cwd=tmp_path, rtol=1e-3, atol=1e-5, DDE_BACKEND="pytorch")


@pytest.mark.parametrize("job", compare_jobs.JOBS, ids=lambda path: path.stem)
def test_timed_job(job):
    (theirs, _), (ours, _) = (compare_jobs.run(job, each) for each in ("PyTorch", "Rushlight"))
    assert theirs and compare_jobs.agree(ours, theirs), f"{ours} is not {theirs}"


def test_the_neural_ode_example(tmp_path):
    assert_same_numbers(EXAMPLES / "neural_ode.py", "--steps", "10", cwd=tmp_path)
