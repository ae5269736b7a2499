"""`rushlight plan` on models of transformers, against PyTorch's `MemTracker`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[2] / "benchmarks" / "plan_models.py"


@pytest.mark.parametrize("model", ["gpt+autocast", "llama+autocast+checkpointing"])
def test_the_peak_is_pytorchs(model, tmp_path):
    measure = [sys.executable, PROGRAM, "--measure", "tracked", model]
    expected = json.loads(subprocess.check_output(measure))[model]
    plan = [sys.executable, "-m", "rushlight", "plan", "--gpus=0", "--json=plan.json"]
    subprocess.run([*plan, PROGRAM, model], cwd=tmp_path, check=True)
    found = json.loads((tmp_path / "plan.json").read_text())
    assert found["devices"]["cpu"]["peak_bytes"] == pytest.approx(expected, rel=0.02)
