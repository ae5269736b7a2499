"""MACE's own command, as docs/libraries.md gives it, trains as it does on PyTorch."""

import re
import shutil
import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.jobs.compare_jobs import APART, apart
from tests.programs import EXAMPLES, printed


def test_the_documented_command(tmp_path):
    page = (EXAMPLES.parent / "docs" / "libraries.md").read_text(encoding="utf-8")
    options = re.search(r"rushlight run mace_run_train (.*)", page.replace("\\\n", ""))[1].split()
    script, losses = Path(sysconfig.get_path("scripts"), "mace_run_train"), []
    for name, start in {
        "ours": ["-m", "rushlight", "run", script.name],
        "theirs": [script],
    }.items():
        shutil.copytree(EXAMPLES, tmp_path / name / "examples")
        path = str(apart(APART["mace_training"]))
        output = printed(*start, *options, cwd=tmp_path / name, PYTHONPATH=path)
        losses.append([float(each) for each in re.findall(r"loss=([\d.]+)", output)])
        assert list((tmp_path / name).rglob("small.model"))
    assert losses[1][-1] < losses[1][0] / 2
    np.testing.assert_allclose(*losses, rtol=1e-6)
